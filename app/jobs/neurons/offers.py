"""Which files `traces` fits, and what they supply."""

from typing import TYPE_CHECKING

import numpy as np

from app.jobs.neurons.dark import dark_levels
from app.jobs.offers import Fit, Offer, Values, known, lone_axis, stated

if TYPE_CHECKING:
    from acquisition.files.series import Series

LEAST_FRAMES = 20
_HINTS = {"channel": "the most active"}
_RARE = {"min_snr", "offset", "ratio_offset", "marker", "before_s", "after_s", "corrected"}


def traces_fit(series: "Series") -> Fit:
    if series.provenance.detector or max(series.shape.t, lone_axis(series)) < LEAST_FRAMES:
        return Fit.NO
    if series.provenance.staggered:
        return Fit.LIKELY
    if series.shape.t >= LEAST_FRAMES:
        return Fit.USUAL
    return Fit.FAR_FETCHED if series.provenance.depths_um else Fit.POSSIBLE


def traces_offer(series: "Series | None", values: Values) -> Offer:
    if series is None:
        return Offer(hints=_HINTS)
    offsets = [_offset(series, channel) for channel in range(series.shape.channel)]
    supplied = {"rate_hz": stated([_rate_hz(series)], "Hz"), "offset": stated(offsets)}
    shape = None
    if frames := lone_axis(series):
        shape = series.shape._replace(t=frames, z=1, channel=1)
    idle = set()
    if (shape or series.shape).channel == 1:
        idle |= {"ratio_channel", "ratio_offset"}
    if values.get("ratio_channel") is None:
        idle.add("ratio_offset")
    if values.get("cells"):
        idle |= {"diameter_px", "min_snr"}
    if not (series.provenance.markers or series.provenance.stimuli or values.get("events")):
        idle.add("marker")
    return Offer(idle=idle, rare=_RARE, supplied=known(supplied), shape=shape, hints=_HINTS)


def _offset(series: "Series", channel: int) -> float | None:
    """Of one frame, if it was measured."""
    return next((float(counts.mean()) for counts in dark_levels(series, channel).values()), None)


def _rate_hz(series: "Series") -> float | None:
    times_s = series.provenance.times_s
    if times_s is None or len(times_s) < 2:
        return None
    # The first ones tell it, and a recording may have millions.
    starts_s = np.fmin.reduce(times_s[:1000], axis=(1, 2))
    period_s = float(np.median(np.diff(starts_s)))
    return 1 / period_s if period_s > 0 else None
