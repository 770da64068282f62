"""What a picture says of itself: its depth, its time, and whether it was measured."""

import math

from acquisition.files.series import Series
from app.viewing.aligned import aligned_on_beads
from app.viewing.lifetimes import Estimate
from app.viewing.still import Still
from app.viewing.view import Mode, View

_SIGMAS_IN_95 = 1.96
BLANK = "Blank: nothing was recorded here"
_PROJECTIONS = {Mode.MAX: "Maximum", Mode.MEAN: "Mean", Mode.DEPTH: "Depth colours"}


def time_text(time_s: float) -> str:
    """To the millisecond. From a minute on, as hours, minutes and seconds."""
    minutes, seconds = divmod(round(abs(time_s), 3), 60)
    sign = "−" if time_s < 0 else ""
    if not minutes:
        return f"{sign}{seconds:.3f} s"
    hours, minutes = divmod(int(minutes), 60)
    return f"{sign}{hours}:{minutes:02}:{seconds:06.3f}"


def depth_text(depth_um: float) -> str:
    return f"{round(depth_um, 3 if abs(depth_um) < 10 else 2) + 0:.7g} µm"


def time_of(series: Series, time: int, z: int | None = None) -> float | None:
    """When that time point began, or that plane of it. None if nobody knows."""
    times_s = series.provenance.times_s
    if times_s is None:
        return None
    planes_s = times_s[time] if z is None else times_s[time, z]
    known_s = [time_s for time_s in planes_s.ravel().tolist() if not math.isnan(time_s)]
    return min(known_s, default=None)


def plane_name(series: Series, z: int) -> str:
    """Nothing, for the only plane of a series that gives it no depth."""
    facts = series.provenance
    if facts.depths_um and (series.shape.z > 1 or facts.depths_um[z]):
        name = f"z = {depth_text(facts.depths_um[z])}"
    else:
        name = f"plane {z}" if series.shape.z > 1 else ""
    return joined(name, inferred_remark(series) if z in facts.inferred_planes else "")


def inferred_remark(series: Series) -> str:
    """How its inferred planes came about."""
    is_denoised = any(step.job == "denoised" for step in series.provenance.steps)
    return "inferred from its neurons" if is_denoised else "inferred by a network"


def volume_remarks(series: Series) -> str:
    """What went into a picture that is made of all planes."""
    alignments = {None: "", True: "aligned on beads", False: "stagger removed"}
    inferred = "with inferred planes" if series.provenance.inferred_planes else ""
    return joined(alignments[aligned_on_beads(series)], inferred)


def projection_name(series: Series, view: View) -> str:
    missing = int(series.blank[view.time].any(axis=1).sum())
    lacking = f"{missing} of {series.shape.z} planes missing" if missing else ""
    return joined(_PROJECTIONS[view.mode], volume_remarks(series), lacking)


def mean_remark(view: View) -> str:
    count = min(view.mean_of, view.time + 1)
    return f"mean of {count} frames" if count > 1 else ""


def lifetimes_at(still: Still, pixel: tuple[int, int]) -> list[str]:
    """A line for the lifetime that is shown, and one for the fit, which alone has an error."""
    lines = {}
    if still.hues:
        shown_ns = float(still.hues.values[pixel])
        lines[still.hues.label] = f"{shown_ns:.2f}" if math.isfinite(shown_ns) else "none"
    lifetimes = still.lifetimes
    if lifetimes and lifetimes.fit_error_ns is not None and Estimate.FIT in lifetimes.images_ns:
        fitted_ns = float(lifetimes.images_ns[Estimate.FIT][pixel])
        margin_ns = _SIGMAS_IN_95 * float(lifetimes.fit_error_ns[pixel])
        if math.isfinite(fitted_ns + margin_ns):
            lines[Estimate.FIT.label] = f"{with_margin(fitted_ns, margin_ns)} (95 %)"
    return [f"{label}: {text}" for label, text in lines.items()]


def with_margin(value: float, margin: float) -> str:
    """With two decimals, or three where the margin needs them."""
    decimals = 3 if margin < 0.01 else 2
    return f"{value:.{decimals}f} ± {max(margin, 0.001):.{decimals}f}"


def cautions_in(title: str) -> list[str]:
    """Those of its parts that nobody must miss."""
    return [part for part in title.split(", ") if "inferred" in part or part.endswith("missing")]


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))
