"""The demo for a computer with no display: both microscopes, from recording to picture."""

import itertools
from collections.abc import Callable
from pathlib import Path

from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from app.jobs.catalogue import JOBS
from app.live.record import record
from reconstruction.progress import OnProgress

_STIMULI = "output=stimulus start_s=0.8 duration_s=0.1 every_s=1.2"


def run_demo(parent: Path, begin_step: Callable[[str], OnProgress]) -> Path:
    """Fill a new folder under `parent`, and return it."""
    names = itertools.chain(
        ["photonloom-demo"], (f"photonloom-demo-{n}" for n in itertools.count(2))
    )
    folder = next(parent / name for name in names if not (parent / name).exists())
    folder.mkdir()

    def take(rig: str, name: str, frames: int, **settings: object) -> None:
        report = begin_step(f"Recording on {rig}")
        outcome = record(
            rig,
            folder / name,
            frames=frames,
            settings=settings,
            on_progress=lambda run: report(run.frames / frames),
        )
        if outcome.status is not Status.COMPLETE:
            raise AcquisitionError(f"the recording on {rig} is {outcome.status}: {outcome.reason}")

    take("sim-ism", "ism.h5", 1)
    take("sim-transim", "transim.h5", 25)
    for source, name, method, look in (
        ("ism.h5", "ism-detector-sum", "sum", {"colour_maps": "magma"}),
        ("ism.h5", "ism-s2ism", "s2ism", {"colour_maps": "magma"}),
        ("transim.h5", "transim-volume", None, {"project": "depth"}),
    ):
        result = folder / f"{name}.ome.tif"
        report = begin_step(f"Reconstructing {name}")
        JOBS["reconstruct"](folder / source, result, method=method, on_progress=report)
        JOBS["figure"](result, folder / f"{name}.png", **look)

    take("sim-transim", "trials.h5", 240, rows=256, rate_hz=20, stimuli=_STIMULI)
    report = begin_step("Finding the neurons that respond")
    JOBS["traces"](folder / "trials.h5", folder / "neurons.h5", on_progress=report)
    return folder
