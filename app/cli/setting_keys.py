"""The keys of `--set`, each with its value, unit and meaning, from the models of the settings."""

from collections.abc import Collection

from acquisition.quantities import number_text, unit_of
from acquisition.rig import Rig
from acquisition.settings import Settings
from acquisition.signals.stimuli import Stimulus
from acquisition.signals.typed import TypedTable
from app.cli.help import Sections
from app.kind import KINDS
from app.rigs.signal_wording import describe_input, describe_output


def keys_of_kinds() -> Sections:
    """Those that all kinds of microscope share, and then each one's own, with their defaults."""
    sections = {"Settings of every microscope": _meanings(Settings())}
    for name, kind in KINDS.working().items():
        defaults = kind.rig.model_fields["settings"].default
        if own := _meanings(defaults, without=Settings.model_fields):
            sections[f"Settings of {name}"] = own
    return sections


def keys_of_rig(rig: Rig) -> Sections:
    """Only those that can do something on it, with the values of its file."""
    idle = set(rig.idle_settings)
    if not rig.has_focus:
        idle.add("focus_um")
    if not rig.stage:
        idle |= {"stage_x_um", "stage_y_um"}
    if not rig.filter_wheel:
        idle.add("filter_slot")
    sections = {f"Settings of {rig.name}": _meanings(rig.settings, without=idle)}
    if rig.colours:
        sections["Its colours"] = {
            name: f"It is excited at {colour.excitation_nm:g} nm "
            f"and seen at {colour.emission_nm:g} nm."
            for name, colour in rig.colours.items()
        }
    if rig.outputs:
        sections["Its outputs"] = {
            name: describe_output(each) for name, each in rig.outputs.items()
        }
    if rig.inputs:
        sections["Its inputs"] = {name: describe_input(each) for name, each in rig.inputs.items()}
    if "stimuli" not in idle:
        sections["A train of stimuli"] = {
            _term(key, None): field.description or ""
            for key, field in Stimulus.model_fields.items()
        }
    return sections


def example_of_stimuli(rig: Rig) -> str:
    """On one line, so that it can be copied. It is empty if no output is timed."""
    name = next((name for name, output in rig.outputs.items() if output.counter), None)
    if name is None:
        return ""
    train = f"output={name},start_s=2,duration_s=0.5,every_s=10,count=3"
    if rig.outputs[name].is_analog:
        train += f",volts={rig.outputs[name].safe_v:g}"
    return f'Example, to which ; would add another train:\n  --set "stimuli={train}"'


def _meanings(settings: Settings, without: Collection[str] = ()) -> dict[str, str]:
    return {
        _term(name, getattr(settings, name)): field.description or field.title or ""
        for name, field in type(settings).model_fields.items()
        if name not in without
    }


def _term(name: str, value: object) -> str:
    """Such as `pixel_nm=40 (nm)`."""
    term = f"{name}={text}" if (text := _as_typed(value)) else name
    unit = unit_of(name)
    return f"{term} ({unit.symbol})" if unit else term


def _as_typed(value: object) -> str:
    """Empty for a value that is not set, and for a table, which cannot be typed."""
    if value is None or isinstance(value, dict):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, tuple):
        separator = "; " if value and isinstance(value[0], TypedTable) else ","
        return separator.join(map(_as_typed, value))
    return str(value)
