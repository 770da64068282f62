"""Which results can be shown of a file, judged without reading an image."""

from typing import NamedTuple

from acquisition.errors import AcquisitionError
from acquisition.files.series import Series
from app.jobs.ism.offers import reconstruct_fit
from app.jobs.offers import Fit
from reconstruction.ism.detectors import ELEMENT_COUNTS


class Preview(NamedTuple):
    """A way to show a file, and the name of the job that computes it."""

    title: str
    job: str


RECONSTRUCTED = Preview("Reconstructed", "reconstruct")
LIFETIMES = Preview("Lifetimes", "lifetime")
FILLED_IN = Preview("Filled in", "densify")
DESTRIPED = Preview("Destriped", "destripe")


def previews_for(series: Series) -> list[Preview]:
    """Those that suit it, the most useful first."""
    facts, shape = series.provenance, series.shape
    if not shape.t or not series.holds_only_intensities:
        return []
    previews = [LIFETIMES] if _gives_lifetimes(series) else []
    if facts.detector or shape.channel in ELEMENT_COUNTS:
        return [*previews, RECONSTRUCTED]
    if not facts.staggered and reconstruct_fit(series) >= Fit.LIKELY:
        previews.append(RECONSTRUCTED)  # its slices may be a detector's elements
    if shape.z > 1 and not facts.inferred_planes:
        previews.append(FILLED_IN)
    is_destriped = any(step.job == DESTRIPED.job for step in facts.steps)
    if not (facts.staggered or series.decays or is_destriped):
        previews.append(DESTRIPED)
    return previews


def _gives_lifetimes(series: Series) -> bool:
    """Whether the file holds its laser's frequency, and enough bins for a decay."""
    if series.decays is None:
        return False
    from app.jobs.ism.response import TimedScans  # only such a file is worth the imports

    try:
        TimedScans.of(series, laser_mhz=None)
    except AcquisitionError:
        return False
    return True
