"""What the window says of the run under way, and of how it ended."""

from acquisition.accounting import Status
from acquisition.progress import Light, Progress, State
from app.gui.live.health import Health
from app.gui.live.time_line import TimeLine
from app.gui.rig_link import NO_RIG_TEXT
from app.gui.widgets import LaserLamp, MessageLabel, plain_label
from app.live import messages
from app.live.workers import PictureLost
from app.progress_wording import describe_state
from app.wording import describe_recording


class RunStatus:
    """The labels of the status bar. It asks nothing of the microscope."""

    def __init__(self, lamp: LaserLamp, message: MessageLabel) -> None:
        self._lamp = lamp
        self._message = message
        self.label = plain_label(NO_RIG_TEXT)
        self.device = plain_label()
        self.health = Health()
        self.time_line = TimeLine()
        self._said_of_holding: tuple[str, ...] = ()

    def begin(self, started: messages.Started) -> None:
        self.health.begin()
        self._said_of_holding = ()
        if warnings := started.plan.signals.warnings:
            self._message.say(" ".join(warnings), warn=True)

    def show(self, progress: Progress, started: messages.Started) -> None:
        command = started.command
        doing = "Snap" if command.frames else "Live"
        if command.path:
            doing = f"Recording {command.path.name}"
        if progress.state is not State.RUNNING:
            doing = describe_state(progress)
        doing = command.title or doing
        planned = f" of {progress.planned_frames}" if progress.planned_frames else ""
        self.label.setText(f"{doing}: {progress.frames}{planned} frames. {progress.warning}")
        if progress.holding_warnings != self._said_of_holding:
            self._said_of_holding = progress.holding_warnings
            self._message.say(" ".join(progress.holding_warnings), warn=True)
        if command.path:
            self.time_line.show_progress(progress)
        if command.path or not command.frames:
            self.health.show(progress, started.plan)
        else:
            self.health.label.clear()  # a snap has no rates

    def tell_ending(self, ended: messages.Ended, *, was_snap: bool) -> None:
        outcome = ended.outcome
        if ended.path:
            warn = outcome.status is Status.FAILED or bool(outcome.reason or outcome.warnings)
            self._message.say(describe_recording(ended.path, outcome), warn=warn)
        elif was_snap and outcome.status not in (Status.COMPLETE, Status.STOPPED):
            self._message.say(f"The snap failed: {outcome.reason}", warn=True)
        elif outcome.status is Status.FAILED:
            self._message.say(f"The live view failed: {outcome.reason}", warn=True)

    def tell_of_silence(self) -> None:
        self._lamp.show_light(Light.UNKNOWN)
        self.health.label.clear()
        self.label.setText("The microscope is not answering. Stop replaces its process.")

    def tell_of_lost_picture(self, lost: PictureLost) -> None:
        if lost.is_replaced:
            self.device.setText("Restarting the reconstruction…")
        else:
            self.device.setText("No reconstruction")
            self._message.say("The live reconstruction keeps ending unexpectedly.", warn=True)
