"""The process that reconstructs the newest frame, away from both the writer and the window."""

import time
from dataclasses import dataclass

from acquisition.preview import CameraFrames, RawScan, ScanFrame
from app.errors import describe
from app.live.choices import LiveChoices
from app.live.mailbox import Mailbox
from app.live.processes import parent_is_alive, start_child, yield_to_recording

_POLL_S = 0.01
_IDLE_POLL_S = 0.1


@dataclass(frozen=True)
class WorkerReady:
    device: str


@dataclass(frozen=True)
class PreviewFailed:
    message: str


@dataclass(frozen=True)
class LiveMail:
    """The mailboxes of a live view. Called with a run's newest data, it posts them on."""

    raw: Mailbox  # run to window
    frames: Mailbox  # run to worker
    pictures: Mailbox  # worker to window
    ready: Mailbox  # worker to window
    choices: Mailbox  # window to worker

    def __call__(self, newest: RawScan | ScanFrame | CameraFrames) -> None:
        (self.raw if isinstance(newest, RawScan) else self.frames).put(newest)


class Worker:
    def __init__(self, *, load_pytorch: bool) -> None:
        """Loading PyTorch ahead saves the first s²ISM picture some seconds."""
        self.mail = LiveMail(*map(Mailbox, (8_000_000, 192_000_000, 64_000_000, 4096, 4096)))
        self._process = start_child("reconstruction", _serve, self.mail, load_pytorch)

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def close(self) -> None:
        self._process.kill()  # it holds nothing that needs closing
        self._process.join()
        self._process.close()
        for mailbox in vars(self.mail).values():
            mailbox.remove()


def _serve(mail: LiveMail, load_pytorch: bool) -> None:
    from app.live.scans import LiveScans
    from app.live.volumes import LiveVolumes

    yield_to_recording()
    device = "CPU"
    if load_pytorch:
        from reconstruction.compute import describe_device, leave_one_core

        leave_one_core()
        device = describe_device()
    mail.ready.put(WorkerReady(device))
    scans, volumes, choices, frame = LiveScans(), LiveVolumes(), LiveChoices(), None
    busy_s = 0.0
    while parent_is_alive():
        fresh, chosen = mail.frames.take(), mail.choices.take()
        frame, choices = fresh or frame, chosen or choices
        if not (frame and (fresh or chosen)):
            time.sleep(_POLL_S if time.monotonic() - busy_s < 1 else _IDLE_POLL_S)
            continue
        busy_s = time.monotonic()
        try:
            if not frame.plan.settings.get("parked"):
                picture = (
                    scans(frame, choices)
                    if isinstance(frame, ScanFrame)
                    else volumes(frame, choices)
                )
                mail.pictures.put(picture)
        except Exception as error:
            mail.pictures.put(PreviewFailed(describe(error)))
