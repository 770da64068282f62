"""Playing the sweeps of a tuning or of autofocus without a window."""

from typing import TYPE_CHECKING

from acquisition.accounting import Status
from acquisition.run import Run
from app.errors import Cancelled
from app.live.running import POLL_S
from reconstruction.progress import OnProgress

if TYPE_CHECKING:
    from app.live.open_rig import OpenRig


def play_sweep(
    opened: "OpenRig", on_progress: OnProgress, run: Run, sweep: int, sweeps: int
) -> None:
    """Given its first two arguments, it is a `Play`."""
    on_progress(sweep / sweeps)  # the last chance to cancel in the dark
    with opened._playing(run):
        outcome = None
        while outcome is None:
            outcome = run.wait(POLL_S)
            done = run.progress().frames / (run.plan.frames or 1)
            on_progress((sweep + done) / sweeps)
    if outcome.status is Status.STOPPED:
        raise Cancelled
