"""Changes to a run that is under way: pauses, and its focus, stage and power."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

from acquisition.accessories import NO_SHIFT, SHIFTED, Positions, Shift
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.files.events import BY_EARLIER, BY_HOLDING, BY_USER
from acquisition.points import Point
from acquisition.settings import Settings
from acquisition.validation import suggestion, validated
from drivers.errors import DeviceError

POWERS = ("laser_mw", "colour_mw")
STEERABLE = (*SHIFTED, *POWERS)


class Note(Protocol):
    """Records the new value of a setting, at one position or at all, and who changed it."""

    def __call__(
        self, setting: str, value: float, position: int | None, cause: str, step_um: float = 0.0
    ) -> None: ...


class _Request(NamedTuple):
    values: dict[str, object]
    position: int | None
    answer: Future[None]


class Steering:
    """Any thread may ask. The run's own thread obeys, while nothing is being taken."""

    def __init__(self, experiment: Experiment, note: Note) -> None:
        self._experiment = experiment
        self._note = note
        self._requests: deque[_Request] = deque()
        self._has_ended = False
        self._asking = threading.Lock()
        self._of_all = NO_SHIFT
        self._own: defaultdict[int, Shift] = defaultdict(Shift)  # by position
        self._held: defaultdict[int, Shift] = defaultdict(Shift)  # the part of that from holding
        self._moved: set[str] = set()  # the settings that were ever steered
        self._limit_warning = ""
        self.is_paused = False
        for position, shift in experiment.first_shifts.items():
            self._move(shift, position, BY_EARLIER)

    @property
    def has_requests(self) -> bool:
        return bool(self._requests)

    @property
    def is_wanted(self) -> bool:
        """Whether the user waits for the frames to stop."""
        return self.is_paused or self.has_requests

    @property
    def warnings(self) -> list[str]:
        return list(filter(None, [self._limit_warning]))

    def ask(self, changes: Mapping[str, object], position: int | None) -> Future[None]:
        """What the devices refuse is raised by the answer. Cancelling that withdraws the wish."""
        request = _Request(self._checked(changes, position), position, Future())
        with self._asking:
            if self._has_ended:
                raise AcquisitionError("nothing was changed, since the run has ended")
            self._requests.append(request)
        return request.answer

    def obey(self, on_move: Callable[[int | None, Shift], None]) -> None:
        """`on_move` is told of each position that has moved, or None for all, and how far."""
        while self._requests:
            values, position, answer = self._requests[0]
            if answer.set_running_or_notify_cancel():
                try:
                    step = self._change(values, position)
                except (SettingsError, DeviceError) as refusal:
                    answer.set_exception(refusal)
                else:
                    if step != NO_SHIFT:
                        on_move(position, step)
                    answer.set_result(None)
            self._requests.popleft()

    def end(self) -> None:
        with self._asking:
            self._has_ended = True
        while self._requests:
            too_late = AcquisitionError("nothing was changed, since the run ended first")
            with suppress(InvalidStateError):  # it was withdrawn
                self._requests.popleft().answer.set_exception(too_late)

    def shift_of(self, position: int | None) -> Shift:
        """With None, that of the settings' own place, which a lone position shares."""
        if position is None and len(self._experiment.sites) > 1:
            return self._of_all
        return self._of_all.plus(self._own.get(position or 0, NO_SHIFT))

    def steered(self, point: Point) -> Point:
        """A device that was ever steered is sent to every point, also to one with no shift."""
        experiment = self._experiment
        usual = {name: getattr(experiment.home, name) for name in self._moved}
        targets = point.targets.laid_over(Positions.of(usual))
        shift = self.shift_of(point.index.position)
        return replace(point, targets=experiment.shifted(targets, shift))

    def centre_of(self, position: int | None) -> Positions:
        """Where that position's stack is centred by now, or with None the settings' own place."""
        experiment = self._experiment
        place = experiment.home
        if position is not None or len(experiment.sites) == 1:
            place = experiment.sites[position or 0].targets.laid_over(place)
        return experiment.shifted(place, self.shift_of(position))

    def correct(self, position: int, step: Shift) -> None:
        """Make a holder's step, as far as `hold_range_um` and the devices' travel allow."""
        if step == NO_SHIFT:
            return
        range_um = self._experiment.settings.hold_range_um
        before = self._held[position]
        wanted = before.plus(step)
        held = wanted.within(range_um)
        if held != wanted:
            self._warn_of_limit(f"it reached hold_range_um, {range_um:g} µm")
        step = held.minus(before)
        try:
            self._experiment.check_reach(position, self.shift_of(position).plus(step))
        except SettingsError as refusal:
            self._warn_of_limit(str(refusal))
            return
        self._held[position] = held
        self._move(step, position, BY_HOLDING)

    def follow_hand(self, position: int, place: Positions) -> Shift:
        """Devices were moved there while at that position. Every position moves by as much."""
        self._held.clear()
        step = self.centre_of(position).shift_to(place)
        self._move(step, None, BY_USER)
        return step

    def _warn_of_limit(self, cause: str) -> None:
        sentence = f"The sample was not always held, since {cause}."
        self._limit_warning = self._limit_warning or sentence

    def _checked(self, changes: Mapping[str, object], position: int | None) -> dict[str, object]:
        for name in changes.keys() - set(STEERABLE):
            hint = suggestion(name, STEERABLE)
            raise SettingsError(f"'{name}' cannot be changed during a run; {hint}")
        count = len(self._experiment.sites)
        if position is not None and position not in range(count):
            raise SettingsError(f"there is no position {position}: the run has {count}, from 0")
        if position is not None and changes.keys() & set(POWERS):
            raise SettingsError("a power holds for every position, so give it without one")
        typed = self._with(changes)
        return {name: getattr(typed, name) for name in changes if getattr(typed, name) is not None}

    def _with(self, changes: Mapping[str, object]) -> Settings:
        settings = self._experiment.settings
        return validated(type(settings), {**dict(settings), **changes}, "settings")

    def _change(self, values: dict[str, object], position: int | None) -> Shift:
        experiment = self._experiment
        goal = Positions.model_validate({name: values.get(name) for name in SHIFTED})
        experiment.check_targets(goal)
        step = self.centre_of(position).shift_to(goal)
        moved = range(len(experiment.sites)) if position is None else [position]
        if step != NO_SHIFT:
            for each in moved:
                experiment.check_reach(each, self.shift_of(each).plus(step))
        if powers := {name: values[name] for name in POWERS if name in values}:
            self._change_powers(powers)
        if step != NO_SHIFT:  # `hold_range_um` counts from the new place
            for each in moved:
                self._held.pop(each, None)
        self._moved |= goal.given().keys()
        self._move(step, position, BY_USER)
        return step

    def _change_powers(self, powers: dict[str, object]) -> None:
        settings = self._with(powers)
        if settings.colour_mw and "colour_mw" not in powers:
            if settings.laser_mw:
                raise SettingsError("this run has a power for each colour, so change colour_mw")
            settings = self._with({"laser_mw": 0, "colour_mw": (0,) * len(settings.colour_mw)})
        self._experiment.change_powers(settings)
        for number, power_mw in enumerate(settings.colour_mw):
            self._note(f"colour_mw[{number}]", power_mw, None, BY_USER)
        if not settings.colour_mw:
            self._note("laser_mw", settings.laser_mw, None, BY_USER)

    def _move(self, step: Shift, position: int | None, cause: str) -> None:
        if position is None:
            self._of_all = self._of_all.plus(step)
        else:
            self._own[position] = self._own[position].plus(step)
        centre = self.centre_of(position)
        for name, step_um in zip(SHIFTED, step, strict=True):
            if step_um:
                self._moved.add(name)
                self._note(name, getattr(centre, name), position, cause, step_um)
