"""The jobs that the window offers for some files, and the part of them that can be chosen."""

from collections.abc import Mapping

from acquisition.accounting import Status
from acquisition.files.series import Series
from app.jobs.job import Job
from app.jobs.offers import Fit, Offer
from app.jobs.process import RECOVER
from reconstruction.ism.detectors import DETECTORS


def jobs_for(
    jobs: Mapping[str, Job], series: Series | None, files: int, *, is_batch: bool = False
) -> list[str]:
    """The names of those that may work, with the likeliest first. `series` is the first file's."""
    count = 1 if is_batch else files
    fits = {name: _fit(job, series, count) for name, job in jobs.items()}
    if count <= 1 and not is_batch:
        fits[RECOVER] = _recover_fit(series)
    return sorted((name for name in fits if fits[name]), key=lambda name: -fits[name])


def part_offer(job: Job, series: Series | None, own: Offer | None = None) -> Offer:
    """Of the options of `Part`. `own` is the job's offer of its other options."""
    own = own or Offer()
    idle = set(own.idle_parts)
    if series is None:
        return Offer(idle=idle, hints=own.hints)
    facts = series.provenance
    shape = own.shape or series.shape
    detector = DETECTORS.get(facts.detector or "")
    if facts.positions == 1:
        idle.add("position")
    if shape.channel <= (detector.elements if detector else 1):
        idle.add("channel")
    if shape.t <= 1:
        idle.update(("times", "sum_frames"))
    needed = {"position"} if job.positions == "one" else ()
    return Offer(idle=idle, needed=needed, shape=shape, hints=own.hints)


def _fit(job: Job, series: Series | None, files: int) -> Fit:
    if files and files not in job.inputs:
        return Fit.NO
    if series is None:
        return Fit.POSSIBLE
    return job.fit(series) if series.shape.t else Fit.NO


def _recover_fit(series: Series | None) -> Fit:
    if series is None:
        return Fit.POSSIBLE
    facts = series.provenance
    if facts.steps:  # a result only inherits its recording's status
        return Fit.NO
    if facts.status in (Status.INTERRUPTED, Status.FAILED) or series.extras.get("unfinished_lines"):
        return Fit.USUAL
    return Fit.NO
