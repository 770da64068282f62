"""Changes of the imaging that pass for activity: of the focus, of the light, and of shadows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from reconstruction.filters import band_pass
from reconstruction.neurons.sources.factors import Factors
from reconstruction.neurons.sources.fluctuations import Courses, signal_correlations
from reconstruction.neurons.sources.patches import Patches
from reconstruction.neurons.sources.seeds import DIAMETER_PER_SIGMA

_FAINTEST_SPOT = 0.15  # of the brightest
_MOST_SPOTS = 80
_IN_STEP = 0.7
_LEAST_SPOTS = 2  # that the focus brightens, and that it dims
_LEAST_SHARE = 0.06  # of all spots, likewise
_CHANCE_BINS = 10  # over the bins, it is the share that a short movie needs
_FOLLOWING_SHARE = 0.8  # of the spots that change much, and without transients
_FLICKERING_SHARE = 0.6
# Standard deviations of a spot's light, over its contrast.
_LEAST_DEFOCUS = 0.03
_MOST_DEFOCUS = 0.18  # cells that take turns change more
_MOST_FLICKER = 0.15
_POWERS = 3  # a cell that passes through the focus brightens and dims again
_LEAST_SKEW = 1.2
_LEAST_STEP_SKEW = 0.6
_LINE_PX = 32  # that are sampled
_LINE_QUANTILE = 0.3  # cells that are in step may fill half of it


def have_transients(courses: Courses) -> NDArray[np.bool_]:
    """Whether each goes further or faster one way than the other, as calcium mostly does."""
    # Noise drops out of the products of different bins.
    pairs = courses[:, 1:] * courses[:, :-1]
    triples = pairs[:, 1:] * courses[:, :-2]
    is_skewed = abs(triples.mean(axis=1)) > _LEAST_SKEW * pairs.mean(axis=1).clip(0) ** 1.5
    steps = courses[:, 2:] - courses[:, :-2]
    squares = steps * steps
    rises_fast = (squares * steps).mean(axis=1) > _LEAST_STEP_SKEW * squares.mean(axis=1) ** 1.5
    return np.asarray(is_skewed | rises_fast)


def changes_of_lines(factors: Factors, sources: NDArray[np.intp]) -> NDArray[np.floating]:
    """How much most of each one's row or column changes with it: 1 in a light sheet's shadow."""
    movie = factors.movie
    values = movie.values.reshape(*movie.shape, -1)
    courses = factors.free[sources]
    # With shot noise, a change in units of the noise, over the noise, is a relative one.
    weights = factors.footprints[sources]
    own = (weights / movie.noise.ravel()) @ movie.values / weights.sum(axis=1)[:, None]
    down, across = (slice(None, None, side // _LINE_PX + 1) for side in movie.shape)
    of_lines = np.empty(len(sources))
    for number, (y, x) in enumerate(factors.centres_px[sources].round().astype(int)):
        of_lines[number] = max(
            np.quantile(values[line] @ courses[number] / movie.noise[line], _LINE_QUANTILE)
            for line in ((y, across), (down, x))
        )
    return np.asarray(of_lines / (own * courses).sum(axis=1).clip(1e-12))


class Unsteadiness(NamedTuple):
    """What the bright spots of a movie show of its focus and its light."""

    courses: Courses  # (course, bin), orthonormal. A steady movie has none
    focus_moves: bool


def unsteadiness_of(factors: Factors, still: bool) -> Unsteadiness:
    """A `still` sample keeps its focus."""
    changes = _changes_of_spots(factors)
    if len(changes) <= _LEAST_SPOTS:
        return Unsteadiness(changes[:0], False)
    focus = changes[:0] if still else _focus(changes)
    courses = np.vstack([focus, _flicker(changes)])
    courses -= factors.movie.drift_of(courses)
    return Unsteadiness(linalg.orth(courses.T).T, len(focus) > 0)


def _focus(changes: Courses) -> Courses:
    """Motion along z brightens some spots just as it dims others."""
    sizes = changes.std(axis=1)
    alike = signal_correlations(changes, changes)
    signs = np.sign(alike) * (abs(alike) > _IN_STEP) * (sizes > _LEAST_DEFOCUS)
    mirrored = np.minimum((signs > 0).sum(axis=1), (signs < 0).sum(axis=1))
    least_share = max(_LEAST_SHARE, _CHANCE_BINS / changes.shape[1])
    if mirrored.max() < max(_LEAST_SPOTS, least_share * len(changes)):
        return changes[:0]
    sign = signs[mirrored.argmax()]
    # Slow cells mirror each other by chance, but then most others go their own ways.
    is_slow = (sizes > np.median(sizes[sign != 0])) & ~have_transients(changes)
    if np.count_nonzero(sign[is_slow]) < _FOLLOWING_SHARE * is_slow.sum():
        return changes[:0]
    standard = changes / sizes[:, None].clip(1e-12)
    depth = np.median(standard[sign > 0], axis=0) - np.median(standard[sign < 0], axis=0)
    powers = np.stack([(depth / depth.std()) ** power for power in range(1, _POWERS + 1)])
    is_slight = np.median(sizes[sign != 0]) < _MOST_DEFOCUS
    return powers if is_slight or _pass_through_focus(changes[sign == 0], powers) else changes[:0]


def _pass_through_focus(changes: Courses, powers: Courses) -> bool:
    """Whether some spots dim in both directions, which cells that take turns do not."""
    depth, square = powers[:2] - powers[:2].mean(axis=1, keepdims=True)
    bend = square - depth * (square @ depth) / (depth @ depth)
    alike = signal_correlations(changes, bend[None])
    return bool(np.count_nonzero(alike < -_IN_STEP) >= _LEAST_SPOTS)


def _flicker(changes: Courses) -> Courses:
    """A wavering light changes most spots a little, both up and down."""
    shared = np.median(changes, axis=0, keepdims=True)
    shared -= shared.mean()
    is_shared = np.mean(signal_correlations(changes, shared) > _IN_STEP) > _FLICKERING_SHARE
    is_flicker = is_shared and shared.std() < _MOST_FLICKER and not have_transients(shared)[0]
    return shared / shared.std() if is_flicker else changes[:0]


def _changes_of_spots(factors: Factors) -> Courses:
    """Of the mean image's bright spots (spot, bin), without the neuropil, over their contrast."""
    movie, neuropil = factors.movie, factors.neuropil
    spots = band_pass(movie.mean, factors.diameter_px / DIAMETER_PER_SIGMA)
    is_peak = spots == ndimage.maximum_filter(spots, round(factors.diameter_px))
    is_peak &= spots > _FAINTEST_SPOT * max(spots.max(), 1e-12)
    centres_px = np.argwhere(is_peak)[np.argsort(-spots[is_peak])[:_MOST_SPOTS]]
    if not len(centres_px):
        return movie.values[:0]
    patches = Patches(centres_px.astype(float), movie.shape, factors.diameter_px)
    views = patches.as_footprints(np.float32(1) * (patches.distances < 0.5))
    changes = views @ movie.values - (views @ neuropil.splines) @ factors.waves
    changes -= (views @ neuropil.shared_patterns) @ neuropil.shared_courses
    resting = (movie.mean - np.quantile(movie.mean, 0.1)) / movie.noise
    return np.asarray(changes / (views @ resting.ravel())[:, None].clip(1e-12))
