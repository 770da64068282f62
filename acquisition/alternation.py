"""Two colours that take turns within a point: even triggers light the first, odd the second."""

from collections.abc import Sequence

import numpy as np

from acquisition.errors import SettingsError
from acquisition.plan import ALTERNATING_COLOURS, Illumination, Plan
from acquisition.rig import Rig
from acquisition.settings import Settings
from drivers.daq import Waveforms


def check_lasers(rig: Rig, settings: Settings) -> None:
    """Refuse colours that the DAQ cannot light one at a time. No rig has two lasers on one gate."""
    names = settings.colours
    if len(names) != ALTERNATING_COLOURS:
        raise SettingsError(f"alternate_colours needs exactly two colours, not {len(names)}")
    lasers = [rig.laser_for(turn) for turn in settings.turns()]
    for name, laser in zip(names, lasers, strict=True):
        if laser not in rig.gate_lines:
            raise SettingsError(f"alternate_colours needs a laser with a gate_line for '{name}'")
        if key := rig.lasers[laser].ungated_by:
            raise SettingsError(
                f"alternate_colours needs gated lasers, but by its `{key}` no gate "
                f"blocks the laser of '{name}'"
            )
    if len(set(lasers)) == 1:
        raise SettingsError(
            f"alternate_colours needs a laser and a gate for each colour, "
            f"but '{names[0]}' and '{names[1]}' share theirs"
        )


def alternating_waveforms(period: Waveforms, rig: Rig, settings: Settings) -> Waveforms:
    """A period for each colour, from one that opens both gates. Each keeps only its own open."""
    analog_v = {name: np.tile(each, ALTERNATING_COLOURS) for name, each in period.analog_v.items()}
    digital = {line: np.tile(each, ALTERNATING_COLOURS) for line, each in period.digital.items()}
    colour_of_sample = np.repeat(np.arange(ALTERNATING_COLOURS), period.samples)
    for colour, turn in enumerate(settings.turns()):
        digital[rig.gate_lines[rig.laser_for(turn)]] &= colour_of_sample == colour
    return Waveforms(period.sample_rate_hz, analog_v, digital)


def alternating_plan(first: Plan, rig: Rig, settings: Settings, powers_mw: Sequence[float]) -> Plan:
    """The plan of one point, from its first colour's and the powers that the lasers accepted."""
    colours = tuple(
        Illumination(name=name, optics=rig.optics_for(rig.colours[name]), laser_mw=power_mw)
        for name, power_mw in zip(settings.colours, powers_mw, strict=True)
    )
    point = first.point.model_copy(update={"light": any(powers_mw)})
    return first.model_copy(update={"alternates": True, "colours": colours, "point": point})
