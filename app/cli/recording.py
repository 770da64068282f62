"""The `record` command's progress, preview and ending."""

import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from acquisition.ism.rig import IsmRig
from acquisition.progress import Progress
from app.cli.terminal import progress_bars
from app.jobs.record import record
from app.live.worker import PreviewFailed, Worker
from app.rigs.files import load_rig, plain_key
from app.signals import stop_requests
from app.wording import describe_recording


def record_in_terminal(
    rig: str,
    out: Path,
    frames: int | None,
    settings: dict[str, Any],
    faults: dict[str, int],
    preview: bool,
) -> None:
    delays_s: list[float] = []
    warned: set[str] = set()
    with stop_requests() as stop, progress_bars() as bars, ExitStack() as cleanup:
        worker = cleanup.enter_context(closing(_ready_worker(rig))) if preview else None
        task = bars.add_task("Starting", total=frames)

        def warn(kind: str, message: str) -> None:
            if kind not in warned:
                warned.add(kind)
                print(f"Warning: {message}", file=sys.stderr)

        def show(progress: Progress) -> None:
            text = f"{progress.state.capitalize()}: {progress.frames} frames, "
            text += f"laser {progress.light}. {progress.warning}"
            bars.update(
                task, completed=progress.frames, total=progress.planned_frames, description=text
            )
            if progress.falling_behind:
                warn("disk", progress.warning)
            picture = worker and worker.mail.pictures.take()
            if isinstance(picture, PreviewFailed):
                warn("preview", f"the preview failed: {picture.message}")
            elif picture:
                delays_s.append(time.time() - picture.gathered_s)

        outcome = record(
            rig,
            out,
            frames=frames,
            settings={plain_key(key): value for key, value in settings.items()},
            faults=faults,
            preview=worker.mail if worker else None,
            on_progress=show,
            should_stop=lambda: stop.requested,
        )
    if delays_s:
        print(f"Preview: {len(delays_s)} pictures, at most {max(delays_s):.2f} s behind")
    if outcome.status not in (Status.COMPLETE, Status.STOPPED):
        raise AcquisitionError(describe_recording(out, outcome))
    print(describe_recording(out, outcome))


def _ready_worker(rig: str) -> Worker:
    """Its start-up takes a core for a second or two, which must not be during the recording."""
    worker = Worker(load_pytorch=isinstance(load_rig(rig).rig, IsmRig))
    deadline_s = time.monotonic() + 60
    while not worker.mail.ready.take():
        if not worker.is_alive() or time.monotonic() > deadline_s:
            worker.close()
            raise AcquisitionError("the preview process did not start")
        time.sleep(0.02)
    return worker
