"""Where the planes lie, from a piezo scan through a sheet of beads (thesis 6.2)."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, spatial

from reconstruction.errors import ReconstructionError
from reconstruction.filters import band_pass
from reconstruction.progress import OnProgress, ignore_progress, part_of
from reconstruction.volumes.beads import Beads, Floats, find_beads
from reconstruction.volumes.planes import read_planes

_LEAST_BEADS = 6
_LEAST_UNCLIPPED = 3
_LEAST_MATCHED_SHARE = 0.35  # of the beads that two planes could have in common
_WORST_RESIDUAL_PX = 1.0
_MOST_SLICES = 61  # around a plane's focus
_REFINEMENTS = 20
_TURNS_RAD = np.radians(np.arange(-5, 6))
_SCALES = np.linspace(0.95, 1.05, 7)
_GRID_CELLS = 128  # along the image's longer side
_PADDED_CELLS = 2 * _GRID_CELLS  # so that a large shift is not taken for a small one
_BLUR_CELLS = 0.9
_LOWEST_FREQUENCY = 0.02  # per cell; below it is the outline of the field


@dataclass(frozen=True)
class PlaneFit:
    """Where one plane lies and how bright it is, relative to plane 0."""

    slices: float  # how much later in the scan it is sharp
    matrix: Floats  # takes its pixel (x, y, 1) to plane 0's
    brightness: float
    matched_xy: Floats  # the beads that it shares with its neighbour
    residuals_xy: Floats
    is_clipped: bool = False  # whether too few of those are unclipped for a true brightness

    @property
    def residual_px(self) -> float:
        """The root-mean-square distance that is left between matched beads."""
        count = max(len(self.residuals_xy), 1)
        squares = (self.residuals_xy**2).sum()
        return float(np.sqrt(squares / count))


def sharpness(image: NDArray[Any]) -> float:
    """The variance of an image's fine detail, which peaks at focus."""
    detail = band_pass(image, sigma_px=1.2)
    return float(detail.var())


def beads_in_focus(
    read: Callable[[int], NDArray[Any]], curve: Floats, on_progress: OnProgress = ignore_progress
) -> Beads:
    """The beads of one plane. `read(z)` gives its slices, and `curve` their `sharpness`."""
    slices = _around_focus(curve)
    stack = read_planes(read, slices, part_of(on_progress, 0, 0.3))
    beads = find_beads(stack, part_of(on_progress, 0.3, 1))
    count = len(beads.place)
    if count >= _LEAST_BEADS:
        first_voxel = np.array([slices.start, 0, 0])
        return replace(beads, place=beads.place + first_voxel)
    has_a_focus = curve.max() > 2 * curve.min()
    at_the_ends = max(curve[0], curve[-1])
    if has_a_focus and at_the_ends > curve.max() / 4:
        raise ReconstructionError("is sharpest at the end of the scan, which must go further")
    raise ReconstructionError(f"shows {count} beads, and at least {_LEAST_BEADS} are needed")


def fit_planes(
    beads: Sequence[Beads], shape: tuple[int, ...], on_progress: OnProgress = ignore_progress
) -> list[PlaneFit]:
    """Place each plane, given its beads and the images' shape (y, x).

    Each is fitted to its neighbour in depth, with which it shares most of the field.
    """
    depths = [np.median(each.z) for each in beads]
    order = np.argsort(depths).tolist()
    start = order.index(0)
    no_beads = np.zeros((0, 2))
    reference = PlaneFit(
        slices=0.0,
        matrix=np.eye(3),
        brightness=1.0,
        matched_xy=no_beads,
        residuals_xy=no_beads,
    )
    fits = {0: reference}
    deeper = itertools.pairwise(order[start:])
    shallower = itertools.pairwise(order[start::-1])
    for known, plane in itertools.chain(deeper, shallower):
        on_progress(len(fits) / len(beads))
        step = _fit_pair(beads[plane], beads[known], shape)
        if step is None:
            raise ReconstructionError(
                f"planes {known} and {plane} show no pattern of beads in common"
            )
        before = fits[known]
        fits[plane] = replace(
            step,
            slices=before.slices + step.slices,
            matrix=before.matrix @ step.matrix,
            brightness=before.brightness * step.brightness,
        )
    return [fits[plane] for plane in range(len(beads))]


def _around_focus(curve: Floats) -> range:
    """The slices around the peak of a sharpness curve, out to well beyond its foot."""
    peak = int(curve.argmax())
    above = curve - curve.min()
    width = int(np.count_nonzero(above > above[peak] / 10))
    reach = min(width + 2, _MOST_SLICES // 2)
    first = max(peak - reach, 0)
    stop = min(peak + reach + 1, len(curve))
    return range(first, stop)


def _fit_pair(moving: Beads, fixed: Beads, shape: tuple[int, ...]) -> PlaneFit | None:
    """Pair each bead with the nearest, fit an affine, and repeat. None if it is not convincing."""
    height, width = shape
    cell_px = max(shape) / _GRID_CELLS
    affine = _correlate(moving.xy, fixed.xy, cell_px)
    ours = np.column_stack([moving.xy, np.ones(len(moving.xy))])
    tree = spatial.KDTree(fixed.xy)
    limit_px = 2 * cell_px + 1
    for _ in range(_REFINEMENTS):
        distances_px, nearest = tree.query(ours @ affine.T)
        matched = distances_px < limit_px
        partners = nearest[matched]
        if len(partners) < _LEAST_BEADS:
            return None
        theirs = fixed.xy[partners]
        solution, *_ = np.linalg.lstsq(ours[matched], theirs)
        affine = solution.T
        residuals = ours[matched] @ solution - theirs
        limit_px = _tightened(limit_px, residuals)

    delays = moving.z[matched] - fixed.z[partners]
    ratios = moving.height[matched] / fixed.height[partners]
    # Clipping keeps a bead's centre, but makes all beads equally high.
    unclipped = ~(moving.is_clipped[matched] | fixed.is_clipped[partners])
    is_clipped = np.count_nonzero(unclipped) < _LEAST_UNCLIPPED
    if not is_clipped:
        ratios = ratios[unclipped]
    fit = PlaneFit(
        slices=float(np.median(delays)),
        matrix=np.vstack([affine, [0, 0, 1]]),
        brightness=float(np.median(ratios)),
        matched_xy=moving.xy[matched],
        residuals_xy=residuals,
        is_clipped=bool(is_clipped),
    )
    moved = ours @ affine.T
    inside = (moved > 0) & (moved < (width, height))
    could_match = min(inside.all(axis=1).sum(), len(fixed.xy))
    enough = len(partners) > _LEAST_MATCHED_SHARE * could_match
    if enough and fit.residual_px < _WORST_RESIDUAL_PX:
        return fit
    return None


def _tightened(limit_px: float, residuals_xy: Floats) -> float:
    """How near a partner must be in the next round. It closes in on the residuals gradually."""
    usual_px = np.median(np.hypot(*residuals_xy.T))
    wanted_px = min(limit_px, 3 * usual_px)
    return max(wanted_px, 0.7 * limit_px, 0.1)


def _correlate(ours: Floats, theirs: Floats, cell_px: float) -> Floats:
    """A first 2 x 3 affine between two sets of points (x, y).

    Its shift is by phase correlation, at whichever small turn and scale gives the highest peak.
    """
    fx = fft.fftfreq(_PADDED_CELLS)[:, None]
    fy = fft.rfftfreq(_PADDED_CELLS)
    frequency = np.hypot(fx, fy)
    band = np.exp(-2 * (np.pi * _BLUR_CELLS * frequency) ** 2)
    band[frequency <= _LOWEST_FREQUENCY] = 0
    target = _spectrum(theirs, cell_px)
    highest = -np.inf
    affine = np.eye(2, 3)
    for turn_rad, scale in itertools.product(_TURNS_RAD, _SCALES):
        linear = scale * _rotation(turn_rad)
        cross = target * _spectrum(ours @ linear.T, cell_px).conj()
        magnitude = abs(cross)
        surface = fft.irfft2(cross * band / (magnitude + magnitude.mean()))
        if surface.max() > highest:
            highest = surface.max()
            affine = np.column_stack([linear, _peak_cells(surface) * cell_px])
    return affine


def _rotation(turn_rad: float) -> Floats:
    cos = np.cos(turn_rad)
    sin = np.sin(turn_rad)
    return np.array([[cos, -sin], [sin, cos]])


def _spectrum(points: Floats, cell_px: float) -> NDArray[np.complex64]:
    """The spectrum of a grid (x, y) that is 1 in each cell with a point."""
    cells = np.rint(points / cell_px).astype(int)
    x, y = cells.T % _PADDED_CELLS
    grid = np.zeros((_PADDED_CELLS, _PADDED_CELLS), np.float32)
    grid[x, y] = 1
    return fft.rfft2(grid)


def _peak_cells(surface: Floats) -> NDArray[np.intp]:
    """The place of a circular correlation's peak, as a shift of either sign."""
    peak = np.array(np.unravel_index(surface.argmax(), surface.shape))
    half = _PADDED_CELLS // 2
    return (peak + half) % _PADDED_CELLS - half
