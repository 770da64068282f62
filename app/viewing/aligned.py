"""TranSIM's staggered planes on one grid."""

from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.calibrations import Alignment
from acquisition.files.provenance import DarkCounts, StaggeredPlanes, Step, as_dark_counts
from acquisition.files.series import Series
from reconstruction.volumes.planes import PlaneAligner

_ON_BEADS = "aligned_on_beads"


def aligner_for(alignment: Alignment, summed_frames: int = 1) -> PlaneAligner:
    planes = alignment.planes
    matrices = np.array([plane.matrix for plane in planes])
    darks = [summed_frames * np.array(plane.dark) for plane in planes]
    brightness = [plane.brightness for plane in planes]
    return PlaneAligner(matrices, alignment.plane_shape, darks, brightness)


def on_one_grid(series: Series, staggered: StaggeredPlanes) -> Series:
    """With the planes of all slices in order of depth, and zero where a plane saw nothing."""
    aligner = aligner_for(staggered.alignment, series.provenance.summed_frames)
    _, height, width = aligner.shape

    @lru_cache(maxsize=1)
    def read(time: int, z: int) -> NDArray[Any]:
        images = series.finite(time, z)
        moved = np.zeros((len(images), height, width), images.dtype)
        for image, canvas in zip(images, moved, strict=True):
            aligner.one(z % staggered.count, image, canvas)
        return moved

    dark_counts = _levelled(series.provenance.dark_counts, staggered.alignment)
    result = series.with_images(read, size=(height, width))
    result = result.with_facts(depths_um=staggered.depths_um, dark_counts=dark_counts)
    return result.choose_planes(np.argsort(staggered.depths_um, kind="stable").tolist())


def _levelled(dark_counts: DarkCounts, alignment: Alignment) -> DarkCounts:
    """What the aligner makes of each plane's dark level."""
    planes = alignment.planes
    pedestal = np.mean(planes[0].dark)
    levelled = [
        (np.array(counts, float) - np.mean(plane.dark)) / plane.brightness + pedestal
        for counts, plane in zip(dark_counts, cycle(planes))
    ]
    return as_dark_counts(np.round(levelled, 2))


def as_volume(series: Series) -> Series:
    """Fit to be projected or cut, which staggered planes are only once they are aligned."""
    staggered = series.provenance.staggered
    if staggered is None:
        return series
    return marked_as_aligned(on_one_grid(series, staggered), on_beads=staggered.measured)


def marked_as_aligned(series: Series, *, on_beads: bool) -> Series:
    """As the result of `reconstruct` is."""
    step = Step(job="reconstruct", source=series.path.name, found={_ON_BEADS: on_beads})
    return series.with_facts(steps=(*series.provenance.steps, step))


def aligned_on_beads(series: Series) -> bool | None:
    """None if its planes were never aligned."""
    steps = [step for step in series.provenance.steps if _ON_BEADS in step.found]
    return bool(steps[-1].found[_ON_BEADS]) if steps else None


def is_padded(series: Series) -> bool:
    """Whether a zero stands for a place that its plane did not see."""
    return aligned_on_beads(series) is not None
