"""The run that the microscope's process has under way, and what it reports of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from acquisition.accessories import Positions
from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.preview import Onlooker
from acquisition.progress import State
from acquisition.run import Run
from app.kind import Kind
from app.live import messages
from app.live.mail import LiveMail
from app.live.neurons.relay import Relay
from app.live.observing import observers_of


@dataclass(frozen=True)
class HostedRun:
    """A run that has not been seen to its end yet, and the command that started it."""

    run: Run
    command: messages.Start
    number: int = 0
    relay: Relay | None = None  # a sweep has none

    @classmethod
    def watched(
        cls,
        kind: Kind,
        experiment: Experiment,
        command: messages.Start,
        number: int,
        mail: LiveMail,
    ) -> Self:
        """One whose pictures and cells go to the window. It is not started yet."""
        mail.begin_run(experiment.plan)
        post = partial(mail.post, number, keep_in=command.keep_in)
        preview = kind.preview_into(Onlooker(post, mail.wants_every_frame))
        relay = Relay(number, experiment, command.keep_cells_as)
        observers = observers_of(kind, experiment)
        run = Run(experiment, command.path, preview, relay.cells, relay.hear, observers)
        return cls(run, command, number, relay)

    @property
    def is_under_way(self) -> bool:
        """A recording counts until its file is closed, a live view until it is told to stop."""
        return self.run.active or self.command.path is not None

    @property
    def leaves_devices_still(self) -> bool:
        return not self.command.path and self.run.progress().state is State.RUNNING

    def resumed(self) -> messages.Start:
        """The live view as it was before something broke it off, such as a refused change."""
        # Its moves were made already, and a hand may have moved things since.
        settings = self.command.settings | Positions().model_dump()
        # Its stimuli would start anew, and a refused change may have been to end them or the rules.
        settings |= {"stimuli": (), "rules": ()}
        if self.relay and self.relay.cells and self.relay.cells.found_in:
            settings["live_cells"] = str(self.relay.cells.found_in)
        return replace(self.command, settings=settings)

    def reports(self, last_obeyed: int) -> Iterator[messages.Event]:
        yield self.run.progress()
        yield from self.news(is_last=False)
        if self.relay and self.run.plan.signals.outputs:
            yield messages.OutputLevels(last_obeyed, self.run.output_levels())

    def news(self, *, is_last: bool) -> Iterator[messages.Event]:
        if self.relay:
            frames = self.run.progress().frames
            yield from self.relay.news(frames, is_running=self.run.active, is_last=is_last)


def set_output(current: HostedRun | None, command: messages.SetOutput) -> None:
    is_under_way = current and current.number == command.run and current.run.active
    if not (current and current.relay and is_under_way):
        raise AcquisitionError(f"'{command.name}' was not set, since its run had ended")
    if not current.run.set_output(command.name, command.level):
        raise AcquisitionError(f"'{command.name}' was not set, since no frame was being taken")
