"""Where a series lies and how it is shown, in the simple terms that viewers have for that."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series

# Time points count as evenly spaced if each is within this share of a step of its even place.
_EVEN_WITHIN = 0.1
_SAMPLED_PIXELS = 20_000
_BRIGHTEST_PERCENTILE = 99.9  # so that a hot pixel does not darken all else


def corner(series: Series) -> tuple[float, float]:
    """The (y, x) of the first plane's first pixel, on the stage in µm.

    It is in pixels if their size is unknown.
    """
    facts = series.provenance
    if series.pixel_size_um is None:
        return facts.crop.origin_px if facts.crop else (0, 0)
    stage_y_um, stage_x_um = facts.stage_um or (0.0, 0.0)
    if facts.moves_um is not None:
        _, down_um, across_um = facts.moves_um[0, 0, 0].tolist()
        stage_y_um, stage_x_um = stage_y_um + down_um, stage_x_um + across_um
    y_um, x_um = crop_offset_um(series)
    return stage_y_um + y_um, stage_x_um + x_um


def plane_places_um(series: Series) -> NDArray[np.float64]:
    """Where focus and stage were for each plane, as (t, z, channel, [z, y, x]). NaN is unknown."""
    facts = series.provenance
    first_um = np.full((series.shape.z, 1, 3), np.nan)
    if facts.depths_um:
        first_um[:, 0, 0] = facts.depths_um
    if facts.stage_um:
        first_um[..., 1:] = facts.stage_um
    return first_um + series.moves_um


def crop_offset_um(series: Series) -> tuple[float, float]:
    """How far (y, x) the first pixel lies from that of the images that it was cut from."""
    crop = series.provenance.crop
    if crop is None or series.pixel_size_um is None:
        return 0.0, 0.0
    y_um, x_um = np.multiply(crop.origin_px, series.pixel_size_um).tolist()
    return y_um, x_um


def even_times_s(series: Series) -> tuple[float, float] | None:
    """The first time point's time and the step, or None if no one step describes them."""
    starts_s = series.provenance.start_times_s
    if starts_s is None:
        return None
    (timed,) = np.nonzero(np.isfinite(starts_s))  # a blank time point has no time
    if len(timed) < 2:
        return None
    step_s = (starts_s[timed[-1]] - starts_s[timed[0]]) / (timed[-1] - timed[0])
    first_s = starts_s[timed[0]] - timed[0] * step_s
    if abs(first_s + timed * step_s - starts_s[timed]).max() >= _EVEN_WITHIN * step_s:
        return None
    return round(float(first_s), 12), round(float(step_s), 12)


def shown_range(images: NDArray[Any]) -> tuple[float, float] | None:
    """The values to show as black and white, from a sample. None if none of that is a number."""
    count = min(images.size, _SAMPLED_PIXELS)
    # Steps of the golden ratio fall on all rows and columns alike, whatever the width.
    places = (np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * images.size).astype(np.intp)
    sample = images.ravel() if count == images.size else images.flat[places]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return None
    darkest = float(sample.min())
    bright = float(np.percentile(sample, _BRIGHTEST_PERCENTILE))
    return darkest, bright if bright > darkest else float(sample.max())
