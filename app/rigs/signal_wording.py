"""A rig's outputs and inputs, in words."""

from acquisition.signals.tables import Input, Output


def describe_output(output: Output) -> str:
    text = f"digital on {output.terminal}"
    if output.is_analog:
        limits = f"{output.min_v:g} to {output.max_v:g} V"
        text = f"analog on {output.terminal}, {limits}, safe at {output.safe_v:g} V"
    if output.counter:
        return f"{text}; timed by {output.counter}, or on demand"
    return f"{text}; on demand only"


def describe_input(described: Input) -> str:
    sampling = f"within {described.range_v:g} V of 0, at {described.rate_hz:g} Hz"
    return f"analog on {described.channel}, {described.wiring}, {sampling}"
