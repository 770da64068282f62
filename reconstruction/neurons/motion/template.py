"""What a plane looks like when it is still, from a sample of its frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.fitting import Fit, Fitter
from reconstruction.neurons.motion.grid import Grid, Shrunken, dot, mean_of_known, without_nan
from reconstruction.neurons.motion.rough import best_aligned, has_few_cells
from reconstruction.neurons.motion.turns import only_take_turns
from reconstruction.progress import OnProgress, ignore_progress, part_of

_SAMPLE_FRAMES = 64
_LEAST_USED_FRAMES = 24
_BENDING_ROUNDS = 2
_RESTING_QUANTILE = 0.2
_PLAIN_SHIFT = 0.4
_LOW_QUANTILE = 0.35
_LEAST_RESTING_SHARE = 0.45  # of the mean image's detail
_LEAST_AGREEMENT = 6.0  # between two halves of the sample, in standard deviations of noise
_BEND_EVIDENCE = 4.0


@dataclass(frozen=True, kw_only=True)
class Template:
    """Its images are shrunken."""

    grid: Grid
    pattern: Image
    weights: Image  # less where the cells' activity changes the pattern
    light: Image
    resting_light: Image  # which activity only adds to
    used: NDArray[np.bool_]  # for each frame of the sample
    shifts_px: Image  # of those that were used, in their own pixels
    knots_px: Image
    power: float  # of a usual good frame's detail
    likeness: float = 0.0  # of a usual good frame, or 0 if there is no pattern to follow
    is_steady: bool = False  # most frames show the pattern, so a few cells suffice to follow it
    rests_dark: bool = False  # each frame shows other cells, which would pass for bends
    trusts_near: bool = False  # as in `PeakFinder`
    bends: bool = True  # a cell or two in a small field cannot tell a bend from their activity
    shift_evidence: float = 0.0  # these two are of a usual frame
    bend_evidence: float = 0.0


def sampled_template(
    read: Callable[[int], NDArray[Any]],
    times: NDArray[np.intp],
    still: bool,
    on_progress: OnProgress,
) -> tuple[Template, list[int]]:
    """The template of a whole movie, whose frames have those times, and the times that it used."""
    grid = Grid(read(int(times[0])).shape)

    def made_of(places: NDArray[np.intp], is_even: bool, report: OnProgress) -> Template:
        frames = []
        for number, time in enumerate(times[places].tolist()):
            report(0.3 * number / len(places))
            frames.append(grid.shrink(read(time)))
        building = part_of(report, 0.3, 1)
        return template_of(grid, frames, still=still, is_even=is_even, on_progress=building)

    places = _spread_over(np.arange(len(times)))
    template = made_of(places, True, part_of(on_progress, 0, 0.7))
    if template.used.sum() < _LEAST_USED_FRAMES and len(places) < len(times):
        # Most of the movie is dark or spoilt, so more frames are taken from around the good ones.
        reach = len(times) // len(places)
        around = places[template.used, None] + np.arange(-reach, reach + 1)
        places = _spread_over(np.unique(around.clip(0, len(times) - 1)))
        template = made_of(places, False, part_of(on_progress, 0.7, 1))
    return template, times[places[template.used]].tolist()


def _spread_over(places: NDArray[np.intp]) -> NDArray[np.intp]:
    """One from each of equal parts, and not at even steps, which could beat with the trials."""
    parts = np.array_split(places, min(_SAMPLE_FRAMES, len(places)))
    generator = np.random.default_rng(0)
    return np.array([generator.choice(part) for part in parts])


def template_of(
    grid: Grid,
    frames: Sequence[Shrunken],
    *,
    still: bool = False,
    is_even: bool = True,
    on_progress: OnProgress = ignore_progress,
) -> Template:
    """The mean of those frames that are alike, once they lie on each other.

    `is_even` says that the frames were taken evenly from the movie, and not picked.
    """
    patterns = np.array([frame.pattern for frame in frames])
    finding = part_of(on_progress, 0, 0.5)
    rough = best_aligned(grid, patterns, is_even, finding)
    has_matches = rough.is_found.sum() > 1
    used = rough.is_found if has_matches else np.ones(len(frames), bool)
    is_sparse = grid.is_small and has_few_cells(grid, patterns, rough)
    take_turns = is_sparse and has_matches and only_take_turns(grid, frames, used, rough.shifts)
    believed_shifts = rough.shifts * used[:, None] * (not take_turns)
    rests_dark = has_matches and _rests_dark(grid, frames, used, believed_shifts)
    moves_plainly = rough.is_steady and bool(np.median(abs(rough.shifts[used])) > _PLAIN_SHIFT)
    # Cells that are dark at rest are followed only where they plainly move.
    if take_turns or (rests_dark and not moves_plainly):
        has_matches, still = False, True
        used = np.ones(len(frames), bool)

    chosen: list[int] = np.flatnonzero(used).tolist()
    shifts = np.zeros((len(chosen), 2)) if still else rough.shifts[used]
    moved = np.array(list(map(grid.moved_back, patterns[used], shifts)))
    knots = np.zeros((len(chosen), 2, *grid.knots), np.float32)
    usual_likeness = np.median(rough.likeness[rough.is_found]) if has_matches else 0.0
    has_pattern = has_matches and (rough.trusts_near or _halves_agree(moved))
    least_evidence = np.inf if rests_dark else _BEND_EVIDENCE
    fits: list[Fit] = []
    for number in range(_BENDING_ROUNDS if has_pattern and not still else 0):
        fitter = Fitter(grid, mean_of_known(moved), _weights(grid, moved), bends=not is_sparse)
        fits = []
        for place, frame in enumerate(chosen):
            on_progress(0.5 + 0.5 * (number + place / len(chosen)) / _BENDING_ROUNDS)
            fits.append(fitter.fit(patterns[frame], shifts[place], knots[place]))
        usual_likeness = max(usual_likeness, _likeness_to_others(fits))
        shifts = np.array([fit.shift for fit in fits])
        knots = np.array([fit.knots * (fit.bend_evidence > least_evidence) for fit in fits])
        # The template keeps the usual place and shape.
        shifts -= np.median(shifts, axis=0)
        knots -= np.median(knots, axis=0)
        moved = np.array(list(map(grid.moved_back, patterns[used], shifts, knots)))

    lights = np.array(list(map(grid.moved_back, (frames[n].light for n in chosen), shifts, knots)))
    light = mean_of_known(lights, otherwise=frames[chosen[0]].light)
    lights = np.where(np.isnan(lights), light, lights)
    # Each frame's own level is taken out, so that the neuropil does not choose among the frames.
    lights -= lights.mean(axis=(1, 2), keepdims=True)
    return Template(
        grid=grid,
        pattern=mean_of_known(moved),
        weights=_weights(grid, moved),
        light=light,
        resting_light=np.sort(lights, axis=0)[int(_RESTING_QUANTILE * len(lights))],
        used=used,
        power=float(np.median([frames[number].power for number in chosen])),
        shifts_px=grid.zoom * shifts.astype(np.float32),
        knots_px=grid.zoom * knots,
        likeness=float(usual_likeness) if has_pattern else 0.0,
        # A small field never has the many places that an unsteady movie needs to be followed.
        is_steady=rough.is_steady and (grid.is_small or not rests_dark),
        rests_dark=rests_dark,
        trusts_near=rough.trusts_near,
        bends=not is_sparse,
        shift_evidence=float(np.median([fit.shift_evidence for fit in fits] or 0)),
        bend_evidence=float(np.median([fit.bend_evidence for fit in fits] or 0)),
    )


def _rests_dark(
    grid: Grid, frames: Sequence[Shrunken], used: NDArray[np.bool_], shifts: NDArray[np.float64]
) -> bool:
    """Whether the cells of the `used` frames are missing from many others that are as bright."""
    powers = np.array([frame.power for frame in frames])
    levels = np.array([frame.light.mean() for frame in frames])
    is_as_bright = levels >= levels[used].min() - np.ptp(levels[used])
    is_compared = used | (is_as_bright & (powers > 0.5 * powers[used].min()))
    details = np.array(
        [
            without_nan(grid.moved_back(grid.detail(frames[number].light), shifts[number]))
            for number in np.flatnonzero(is_compared).tolist()
        ]
    )
    mean = details[used[is_compared]].mean(axis=0)
    # Where the mean is brightest, how much of that do most frames have?
    peaks = np.where(mean > 0.3 * mean.max(), mean, 0)
    low = np.sort(details, axis=0)[int(_LOW_QUANTILE * len(details))]
    noise = low[abs(mean) <= np.median(abs(mean))].mean()
    return dot(low - noise, peaks) < _LEAST_RESTING_SHARE * dot(mean, peaks)


def _likeness_to_others(fits: list[Fit]) -> float:
    """Of a usual frame, without the part that it has in the template itself."""
    squared = np.median([fit.likeness for fit in fits]) ** 2
    return float(max(squared - 1 / len(fits), 0) ** 0.5)


def _weights(grid: Grid, moved: Image) -> Image:
    variance = grid.local_mean(mean_of_known((moved - mean_of_known(moved)) ** 2))
    usual = variance.mean() + np.float32(1e-12)
    seen = (~np.isnan(moved)).mean(axis=0, dtype=np.float32)
    return np.asarray(seen * 2 * usual / (variance + usual))


def _halves_agree(moved: Image) -> bool:
    products = without_nan(mean_of_known(moved[::2]) * mean_of_known(moved[1::2]))
    return float(products.sum()) > _LEAST_AGREEMENT * dot(products, products) ** 0.5
