"""Passing the window's pauses and changes on to a recording, without waiting for it."""

from collections.abc import Iterator
from concurrent.futures import Future

from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.run import Run
from app.errors import describe
from app.live.messages import Aim, Event, InForce, Pause, Refused, Steer, SteeringCommand


class HostedSteering:
    """Of one recording. It outlasts that, to answer the commands that come too late."""

    def __init__(self, run: Run, experiment: Experiment) -> None:
        self._run = run
        self._experiment = experiment
        self._position: int | None = None  # whose place is reported
        self._last_number = 0
        self._asked: list[tuple[Steer, Future[None]]] = []

    def obey(self, number: int, command: SteeringCommand) -> None:
        self._last_number = number
        match command:
            case Aim():
                self._position = command.position
            case Pause(is_paused=True):
                self._run.pause()
            case Pause():
                self._run.resume()
            case Steer():
                self._ask(command)

    def reports(self) -> Iterator[Event]:
        """The refusals since the last call, and then what holds."""
        for command, answer in [each for each in self._asked if each[1].done()]:
            self._asked.remove((command, answer))
            if not answer.cancelled() and isinstance(refusal := answer.exception(), Exception):
                yield Refused(command, describe(refusal))
        settings = self._experiment.settings
        yield InForce(
            number=self._last_number,
            is_paused=self._run.progress().is_pausing,
            is_changing=bool(self._asked),
            may_break=self._experiment.may_break,
            place=self._run.place_of(self._position),
            laser_mw=settings.laser_mw,
            colour_mw=settings.colour_mw,
        )

    def _ask(self, command: Steer) -> None:
        if not self._run.active:
            raise AcquisitionError("nothing was changed, since the recording has ended")
        for earlier, answer in self._asked:
            if command.replaces(earlier):
                answer.cancel()  # unless it is being made
        self._asked.append((command, self._run.steer(command.changes, command.position)))
