"""From trains of pulses to the samples at which each output changes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import SettingsError
from acquisition.signals.stimuli import MOST_PULSES, Stimulus
from acquisition.signals.tables import Output, name_of_output
from drivers.signals import LEAST_SAMPLES_APART, Changes

_MOST_SAMPLES_APART = 2**32 - 1  # that a counter can count


class Timetable(NamedTuple):
    """What the timed outputs do in one point."""

    changes: dict[str, Changes]
    warnings: tuple[str, ...]


def timetable_of(
    stimuli: Sequence[Stimulus], outputs: Mapping[str, Output], rate_hz: float, point_s: float
) -> Timetable:
    """`rate_hz` is that of the clock, and `point_s` is infinite for a run that lasts until Stop."""
    trains: dict[str, list[Changes]] = {}
    warnings = []
    for number, stimulus in enumerate(stimuli, start=1):
        try:
            name = name_of_output(stimulus.output, outputs)
            train = _train(stimulus, name, outputs[name], rate_hz, point_s)
        except SettingsError as error:
            raise SettingsError(f"stimuli.{number}: {error}") from None
        if len(train.samples):
            trains.setdefault(name, []).append(train)
        warnings += _shortfall(stimulus, name, len(train.samples) // 2, point_s)
    changes = {name: _joined(name, own, rate_hz) for name, own in trains.items()}
    return Timetable(changes, tuple(warnings))


def _train(
    stimulus: Stimulus, name: str, output: Output, rate_hz: float, point_s: float
) -> Changes:
    if not output.counter:
        raise SettingsError(f"the output '{name}' has no counter, so it cannot be timed")
    level = output.pulse_level(name, stimulus.volts)
    onsets_s = _onsets_s(stimulus, point_s)
    # Each edge is rounded by itself, so that a long train does not drift.
    edges = np.rint(np.column_stack([onsets_s, onsets_s + stimulus.duration_s]) * rate_hz)
    return Changes(edges.ravel().astype(np.int64), np.tile([level, output.safe_v], len(edges)))


def _onsets_s(stimulus: Stimulus, point_s: float) -> NDArray[np.float64]:
    """Those within the point."""
    every_s = stimulus.every_s or 0.0
    count = stimulus.count or (MOST_PULSES if every_s else 1)
    if not stimulus.count and every_s and stimulus.start_s + count * every_s < point_s < math.inf:
        raise SettingsError(f"an output can give at most {MOST_PULSES} pulses in one point")
    onsets_s = stimulus.start_s + every_s * np.arange(count)
    return onsets_s[onsets_s < point_s - 1e-9]


def _shortfall(stimulus: Stimulus, name: str, pulses: int, point_s: float) -> list[str]:
    """A warning if the point is too short for what was asked."""
    last_end_s = stimulus.start_s + (pulses - 1) * (stimulus.every_s or 0) + stimulus.duration_s
    asked = stimulus.count or 1
    if pulses < asked:
        return [f"A point lasts {point_s:g} s, so '{name}' gives {pulses} of its {asked} pulses."]
    if last_end_s > point_s + 1e-9:
        return [f"A point lasts {point_s:g} s, which cuts the last pulse of '{name}' short."]
    return []


def _joined(name: str, trains: Sequence[Changes], rate_hz: float) -> Changes:
    """All the trains of one output. One pulse may begin just as another ends."""
    edges = np.concatenate([train.samples for train in trains]).reshape(-1, 2)
    levels = np.concatenate([train.levels for train in trains]).reshape(-1, 2)
    if len(edges) > MOST_PULSES:
        raise SettingsError(f"stimuli: '{name}' can give at most {MOST_PULSES} pulses: give counts")
    order = np.argsort(edges[:, 0], kind="stable")
    edges, levels = edges[order], levels[order]
    gaps = edges[1:, 0] - edges[:-1, 1]
    if (gaps < 0).any():
        at_s = edges[1:, 0][gaps < 0][0] / rate_hz
        raise SettingsError(f"stimuli: two pulses of '{name}' overlap at {at_s:g} s")

    is_kept = np.ones(edges.shape, bool)
    is_kept[:-1, 1] = gaps > 0
    is_kept[1:, 0] = (gaps > 0) | (levels[1:, 0] != levels[:-1, 0])
    samples = edges[is_kept]
    if np.diff(samples).min() < LEAST_SAMPLES_APART:
        raise SettingsError(
            f"stimuli: the pulses of '{name}' and the gaps between them must last at least "
            f"{1e6 * LEAST_SAMPLES_APART / rate_hz:g} µs"
        )
    if np.diff(samples, prepend=0).max() > _MOST_SAMPLES_APART:
        raise SettingsError(
            f"stimuli: '{name}' can wait at most {_MOST_SAMPLES_APART / rate_hz:.0f} s "
            "between two changes"
        )
    return Changes(samples, levels[is_kept])
