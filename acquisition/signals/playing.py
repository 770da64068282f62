"""The outputs and inputs of a run, from point to point."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, cast

import numpy as np

from acquisition.errors import AcquisitionError, SettingsError
from acquisition.files.hdf5 import Rows
from acquisition.files.signals import action_row, input_rows, output_rows, start_row
from acquisition.plan import Plan, PlannedOutput, SignalPlan
from acquisition.rig import Rig
from acquisition.settings import Settings
from acquisition.signals.loop import Cause, Loop
from acquisition.signals.tables import name_of_output
from acquisition.signals.timing import timetable_of
from drivers.daq import WaveformOutput
from drivers.signals import SignalCard

_AFTERMATH_S = 0.1  # for which the inputs go on after the last change

BY_HAND = Cause("by hand")

Keep = Callable[[Rows], None]


class Card(WaveformOutput, SignalCard, Protocol):
    """A DAQ with outputs and inputs."""


class Clock(NamedTuple):
    """The card that triggers a microscope's cameras, and the rate that it accepted."""

    card: WaveformOutput
    rate_hz: float


class PointStart(NamedTuple):
    """Where a point lies in its recording."""

    segment: int
    first_frame: int
    time_s: float


@dataclass
class _Playing:
    """How far one point has come."""

    start: PointStart
    keep: Keep
    zero_s: float  # when its first sample was played, by the computer's clock
    played: int = 0  # samples
    input_samples: int = 0
    stopped_s: float = math.inf
    noted: dict[str, int] = field(default_factory=dict)  # how many changes of each timed output
    levels: dict[str, float] = field(default_factory=dict)  # of those that have changed
    lapses_s: dict[str, float] = field(default_factory=dict)  # by the computer's clock


class Signals:
    """Settings, checked against a rig's outputs. Only `set_output` is for other threads."""

    def __init__(self, clock: Clock, rig: Rig, settings: Settings, point: Plan) -> None:
        """`point` is the plan of one point."""
        self._card = _as_card(clock.card)
        self._rate_hz = clock.rate_hz
        self._outputs = rig.outputs
        self._frame_samples = round(point.frame_period_s * clock.rate_hz)
        self._point_samples = (point.frames or math.inf) * self._frame_samples
        point_s = self._point_samples / clock.rate_hz
        self._changes, warnings = timetable_of(
            settings.stimuli, rig.outputs, clock.rate_hz, point_s
        )
        timed = {name_of_output(stimulus.output, rig.outputs) for stimulus in settings.stimuli}
        self.loop = Loop(settings.rules, rig, timed, self._pulse)
        asked_hz = next((each.rate_hz for each in rig.inputs.values()), None)
        self.plan = SignalPlan(
            outputs={
                name: PlannedOutput(
                    is_analog=output.is_analog, safe_level=output.safe_v, is_timed=name in timed
                )
                for name, output in rig.outputs.items()
            },
            inputs=tuple(rig.inputs),
            input_rate_hz=self._card.accepted_input_rate_hz(asked_hz) if asked_hz else 0.0,
            warnings=warnings,
        )
        self.input_samples = 0  # of all points so far
        self._playing: _Playing | None = None
        self._setting = threading.Lock()

    def load(self) -> None:
        """Once the point's waveforms are loaded."""
        self._card.load_signals(self._changes, self.plan.input_rate_hz)

    def begin(self, start: PointStart, keep: Keep, edge_s: float | None = None) -> None:
        """The clock has just started, or did at that edge. `keep` is given what is to be stored."""
        if self.plan.inputs:
            keep(start_row(start.segment, self.input_samples, start.time_s))
        self.loop.begin_point()
        self._playing = _Playing(start, keep, edge_s or time.perf_counter())

    def follow(self) -> None:
        """Take the inputs' new samples, and note the changes that have been played."""
        if playing := self._playing:
            playing.played = played = self._card.samples_played()
            if played < self._point_samples:  # or else the clock has stopped by itself
                playing.zero_s = time.perf_counter() - played / self._rate_hz
            self._note_changes(playing, played)
            self._take_inputs(playing)
            self._let_lapse(playing)

    @property
    def is_pending(self) -> bool:
        """Whether the point has a change still to come, as it may after its last exposure."""
        last = max((changes.samples[-1] for changes in self._changes.values()), default=-math.inf)
        due = min(last + _AFTERMATH_S * self._rate_hz, self._point_samples)
        return self._playing is not None and bool(self._playing.played < due)

    def set_output(self, typed: str, level: float, duration_s: float | None, cause: Cause) -> bool:
        """For that long, or else for its `longest_s`. It is False unless a point is being taken."""
        name = name_of_output(typed, self._outputs)
        if self.plan.outputs[name].is_timed:
            raise SettingsError(f"the output '{name}' is timed by this run's stimuli")
        self._outputs[name].check_level(name, level)
        if duration_s is None:
            duration_s = self._outputs[name].longest_s
        if not duration_s > 0:
            raise SettingsError(f"duration_s must be above 0, and not {duration_s:g}")
        with self._setting:
            if not (playing := self._under_way()):
                return False
            if self._set(playing, name, level):
                self._note_action(playing, name, level, cause)
            playing.lapses_s[name] = time.perf_counter() + duration_s
        return True

    def _pulse(self, name: str, level: float, duration_s: float, cause: Cause) -> bool:
        """For a rule, which never shortens a pulse of the same level that is still on."""
        with self._setting:
            if not (playing := self._under_way()):
                return False
            held_s = -math.inf if self._set(playing, name, level) else playing.lapses_s.get(name, 0)
            self._note_action(playing, name, level, cause)
            playing.lapses_s[name] = max(held_s, time.perf_counter() + duration_s)
        return True

    def _under_way(self) -> _Playing | None:
        playing = self._playing
        return playing if playing and playing.stopped_s == math.inf else None

    def _note_action(self, playing: _Playing, name: str, level: float, cause: Cause) -> None:
        delay_s = time.perf_counter() - cause.known_s
        time_s = playing.start.time_s + self._sample_now(playing) / self._rate_hz
        playing.keep(action_row(time_s, name, level, cause.text, cause.value, delay_s))

    def levels_on_demand(self) -> dict[str, float]:
        levels = playing.levels.copy() if (playing := self._playing) else {}
        return {name: level for name, level in levels.items() if name not in self._changes}

    @property
    def has_output_on(self) -> bool:
        levels = self.levels_on_demand()
        return any(level != self.plan.outputs[name].safe_level for name, level in levels.items())

    def stopping(self) -> None:
        """The clock is about to stop. It waits for nothing, since the light goes off next."""
        if playing := self._playing:
            playing.stopped_s = min(playing.stopped_s, time.perf_counter())

    def end(self) -> None:
        """The clock has stopped. Safe to repeat."""
        with self._setting:
            playing, self._playing = self._playing, None
        if playing is None:
            return
        last = self._sample_now(playing)
        self._note_changes(playing, last)
        for name, level in playing.levels.copy().items():
            safe_level = self.plan.outputs[name].safe_level
            if level != safe_level:
                if not self.plan.outputs[name].is_timed:  # it may have been set after the stop
                    self._card.set_output(name, safe_level)
                self._note(playing, name, [last], [safe_level])
        self._take_inputs(playing)
        self.loop.end_point(time.perf_counter())

    def _set(self, playing: _Playing, name: str, level: float) -> bool:
        """Returns whether that changed it."""
        if level == playing.levels.get(name, self.plan.outputs[name].safe_level):
            return False
        self._card.set_output(name, level)
        self._note(playing, name, [self._sample_now(playing)], [level])
        return True

    def _let_lapse(self, playing: _Playing) -> None:
        with self._setting:
            for name, lapse_s in playing.lapses_s.items():
                if time.perf_counter() >= lapse_s:
                    self._set(playing, name, self.plan.outputs[name].safe_level)

    def _sample_now(self, playing: _Playing) -> int:
        elapsed_s = min(time.perf_counter(), playing.stopped_s) - playing.zero_s
        return round(elapsed_s * self._rate_hz)

    def _note_changes(self, playing: _Playing, played: int) -> None:
        for name, changes in self._changes.items():
            until = int(np.searchsorted(changes.samples, min(played, self._point_samples)))
            new = slice(playing.noted.get(name, 0), until)
            if new.start < until:
                self._note(
                    playing, name, changes.samples[new].tolist(), changes.levels[new].tolist()
                )
                playing.noted[name] = until

    def _note(self, playing: _Playing, name: str, samples: list[int], levels: list[float]) -> None:
        times_s = playing.start.time_s + np.divide(samples, self._rate_hz)
        frames = np.minimum(samples, self._point_samples - 1) // self._frame_samples
        playing.keep(output_rows(name, times_s, levels, playing.start.first_frame + frames))
        playing.levels[name] = levels[-1]

    def _take_inputs(self, playing: _Playing) -> None:
        if not self.plan.inputs:
            return
        volts = self._card.read_inputs()
        samples = playing.input_samples + np.arange(volts.shape[1])
        taken_s = playing.zero_s + samples / self.plan.input_rate_hz
        playing.input_samples += volts.shape[1]
        for name, own in zip(self.plan.inputs, volts, strict=True):
            self.loop.take_input(name, own, taken_s)
            playing.keep(input_rows(name, own))
        self.input_samples += volts.shape[1]


def signals_of(clock: Clock | None, rig: Rig, settings: Settings, point: Plan) -> Signals | None:
    """None on a rig that has neither outputs nor inputs."""
    if clock and (rig.outputs or rig.inputs):
        return Signals(clock, rig, settings, point)
    for name in ("stimuli", "rules"):
        if getattr(settings, name):
            raise SettingsError(f"{name} are set, but this rig has no [outputs]")
    return None


def _as_card(card: WaveformOutput) -> Card:
    if not hasattr(card, "load_signals"):
        raise AcquisitionError("the driver of this rig's [daq] serves no [outputs] or [inputs]")
    return cast(Card, card)
