"""The `[outputs]` and `[inputs]` of a rig file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from acquisition.errors import SettingsError
from acquisition.validation import Checked, Keyword, OneOf, suggestion
from drivers.signals import InputWiring, OutputWiring

_NAME = re.compile(r"\w[\w-]{0,63}")  # it names a dataset in recordings
_ANALOG = re.compile(r"(\w+/)?ao\d+")


class Output(Checked):
    """A digital line, which is safe when low, or an analog channel."""

    terminal: Keyword
    counter: Keyword | None = None  # of the DAQ. An output needs its own to be timed
    min_v: float | None = Field(None, ge=-10)
    max_v: float | None = Field(None, le=10)
    safe_v: float = 0.0
    longest_s: float = Field(2.0, gt=0)  # for which a script's level holds, in case it hangs

    @property
    def is_analog(self) -> bool:
        return _ANALOG.fullmatch(self.terminal) is not None

    @property
    def wired(self) -> OutputWiring:
        return OutputWiring(self.terminal, self.is_analog, self.safe_v, self.counter)

    def pulse_level(self, name: str, volts: float | None) -> float:
        """Of a pulse that states those volts, or none."""
        if self.is_analog != (volts is not None):
            kind = "analog, so it needs" if self.is_analog else "digital, so it takes no"
            raise SettingsError(f"the output '{name}' is {kind} volts")
        level = 1.0 if volts is None else volts
        self.check_level(name, level)
        if level == self.safe_v:
            raise SettingsError(f"{level:g} V is the safe level of '{name}', so it makes no pulse")
        return level

    def check_level(self, name: str, level: float) -> None:
        if self.min_v is None or self.max_v is None:
            if level not in (0, 1):
                raise SettingsError(f"the output '{name}' is digital: give 0 or 1, not {level:g}")
        elif not self.min_v <= level <= self.max_v:
            raise SettingsError(
                f"{level:g} V is outside the limits of the output '{name}', "
                f"which are {self.min_v:g} to {self.max_v:g} V"
            )

    @model_validator(mode="after")
    def _has_the_limits_of_its_kind(self) -> Self:
        if not self.is_analog:
            if self.min_v is not None or self.max_v is not None or self.safe_v:
                raise ValueError(f"'{self.terminal}' is digital, so it takes no voltages")
        elif self.min_v is None or self.max_v is None:
            raise ValueError("an analog output needs its min_v and max_v")
        elif not self.min_v <= self.safe_v <= self.max_v:
            raise ValueError("safe_v must lie between min_v and max_v")
        return self


class Input(Checked):
    """An analog input. A digital signal is wired to one too."""

    channel: Keyword
    rate_hz: float = Field(10_000.0, ge=10, le=100_000)
    range_v: float = Field(10.0, gt=0, le=10)
    wiring: Annotated[str, OneOf(("differential", "rse", "nrse"))] = "differential"

    @property
    def wired(self) -> InputWiring:
        return InputWiring(self.channel, self.range_v, self.wiring)


def name_of_output(typed: str, outputs: Mapping[str, Output]) -> str:
    """As the rig spells it."""
    return _name_among(typed, outputs, "output")


def name_of_input(typed: str, inputs: Mapping[str, Input]) -> str:
    return _name_among(typed, inputs, "input")


def _name_among(typed: str, names: Collection[str], kind: str) -> str:
    for name in names:
        if name.casefold() == typed.strip().casefold():
            return name
    hint = suggestion(typed, names) if names else f"it has no [{kind}s]"
    raise SettingsError(f"the rig has no {kind} '{typed}'; {hint}")


def check_tables(
    outputs: Mapping[str, Output], inputs: Mapping[str, Input], in_use: Iterable[str]
) -> None:
    """`in_use` are the terminals and counters that the rig's other devices have."""
    for name in (*outputs, *inputs):
        if not _NAME.fullmatch(name):
            raise ValueError(f"the name '{name:.70}' may have only 64 letters, digits, _ and -")
    own = [output.terminal for output in outputs.values()]
    own += [output.counter for output in outputs.values() if output.counter]
    own += [each.channel for each in inputs.values()]
    own += [name.casefold() for name in (*outputs, *inputs)]
    uses = Counter([*own, *in_use])
    if twice := [each for each in own if uses[each] > 1]:
        raise ValueError(f"'{twice[0]}' is used twice")
    if len({each.rate_hz for each in inputs.values()}) > 1:
        raise ValueError("the inputs share one clock, so they need the same rate_hz")
