"""The black or NaN borders that another program leaves when it registers a movie.

Zeros are a border if they reach in from an edge, run along it for far longer than any zeros in the
middle of the field, and end where the picture is lit as usual. Photon counts do not do that.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reconstruction.filters import Image, blur

Mask = NDArray[np.bool_]

RIM_PX = 2  # beside a black border, which cubic interpolation has mixed with it
_DEEPEST_SHARE = 0.25  # of a side
_LEAST_RUN_PX = 4
_OVER_CHANCE = 2.0  # times the longest run of zeros in the middle of a usual frame
_LEAST_LIT_SHARE = 0.4  # of the middle's share of lit pixels, which those beside a border have
_LEAST_BORDERED_FRAMES = 2  # of a sample
_LEAST_SURPRISE = 25.0  # minus the log of the chance that a run of zeros is noise
_LEAST_DIMMING = 0.15  # of the next line's light
_DIMMED_SIGMAS = 8.0
_MIDDLE_LINES = 48
_CONTINUED_PX = 2.0


@dataclass(frozen=True)
class BlackBorders:
    """How the zeros of a border are told from those of the picture, in one movie."""

    run_px: int  # the least length of a border along its edge
    lit_share: float  # of the pixels in the middle of a usual frame, that are not zero
    are_usual: bool  # if not, a frame is searched only if one of its corners is black

    def unseen(self, frame: NDArray[Any]) -> Mask | None:
        """The border (y, x) with its rim, or None if the frame has none."""
        if not self.are_usual and frame[0, 0] and frame[0, -1] and frame[-1, 0] and frame[-1, -1]:
            return None
        border = self.black(frame)
        if not (self.are_usual or border.any()):
            return None
        # A shift of under a pixel dims the edge and leaves no zero, so every edge has a rim.
        return _widened(border, RIM_PX, from_edges=True)

    def black(self, frame: NDArray[Any]) -> Mask:
        """The zeros of its border, if it has one."""
        is_zero = frame == 0
        border = np.zeros(frame.shape, bool)
        for zeros, found in zip(_from_each_edge(is_zero), _from_each_edge(border), strict=True):
            depth_px = int(_DEEPEST_SHARE * len(zeros))
            if zeros[0].any():
                reaching_in = np.logical_and.accumulate(np.ascontiguousarray(zeros[:depth_px]))
                found[:depth_px] |= _long_runs(reaching_in, min(self.run_px, zeros.shape[1]))
        beside = _widened(border, RIM_PX + 1) & ~border
        lit_px = np.count_nonzero(beside & ~is_zero)
        if lit_px < _LEAST_LIT_SHARE * self.lit_share * np.count_nonzero(beside):
            border[:] = False
        return border


class _Edge(NamedTuple):
    """The outermost line on one side of a frame."""

    step: float  # how much darker it is than the next
    least_step: float  # that neither noise nor the picture explains


class BorderSample:
    """Learns from some frames of a movie whether it has black borders that change."""

    def __init__(self) -> None:
        self._runs_px: list[float] = []
        self._lit_shares: list[float] = []
        self._edges: list[list[_Edge]] = []  # (frame, side)
        self._black_edged_frames = 0
        self._zero_counts: Any = np.uint16(0)  # (y, x), in those frames

    def add(self, frame: NDArray[Any]) -> None:
        height, width = frame.shape
        middle = frame[height // 4 : height - height // 4, width // 4 : width - width // 4]
        zeros = [lines[:: len(lines) // _MIDDLE_LINES + 1] == 0 for lines in (middle, middle.T)]
        self._runs_px.append(max(map(_longest_run_px, zeros)))
        self._lit_shares.append(1 - float(zeros[0].mean()))
        sides = _from_each_edge(frame)
        self._edges.append([_edge_of(side) for side in sides])
        if not all(side[0].all() for side in sides):
            self._black_edged_frames += 1
            self._zero_counts = self._zero_counts + (frame == 0)

    def borders(self, frames: Callable[[], Iterable[NDArray[Any]]]) -> BlackBorders | None:
        """None if its zeros are those of the picture. `frames` gives the sample once more."""
        by_chance_px = np.median(self._runs_px)
        if np.isinf(by_chance_px):
            return None
        run_px = max(round(_OVER_CHANCE * by_chance_px), _LEAST_RUN_PX)
        usual = BlackBorders(run_px, float(np.median(self._lit_shares)), are_usual=True)
        if self._has_dimmed_edges() or self._has_changing_borders(usual, frames()):
            return usual
        # Where nothing else is zero, a rare border is plain to see when it comes.
        has_zeros = by_chance_px or 2 * self._black_edged_frames > len(self._runs_px)
        return None if has_zeros else replace(usual, are_usual=False)

    def _has_dimmed_edges(self) -> bool:
        """An edge that is as dim in every frame is the detector's own."""
        steps, least_steps = np.moveaxis(np.array(self._edges), -1, 0)
        is_dimmed = steps - np.quantile(steps, 0.25, axis=0).clip(min=0) > least_steps
        return bool(is_dimmed.any(axis=1).sum() >= _LEAST_BORDERED_FRAMES)

    def _has_changing_borders(self, borders: BlackBorders, frames: Iterable[NDArray[Any]]) -> bool:
        """Whether they cover pixels that are lit in other frames, unlike a dark surround."""
        if self._black_edged_frames < _LEAST_BORDERED_FRAMES:
            return False
        zero_shares = (self._zero_counts / len(self._runs_px)).astype(np.float32)
        is_lit = 1 - zero_shares > _LEAST_LIT_SHARE * borders.lit_share
        surprises = -np.log(zero_shares.clip(min=1 / len(self._runs_px))) * is_lit
        found = 0
        for frame in frames:
            border = borders.black(frame)
            most = max(_heaviest_run(border, surprises), _heaviest_run(border.T, surprises.T))
            found += most > _LEAST_SURPRISE
            if found >= _LEAST_BORDERED_FRAMES:
                return True
        return False


def nan_border(frame: NDArray[Any]) -> Mask | None:
    """Its NaNs, if all hang together with an edge and most of the frame is left. Else None."""
    is_nan = np.isnan(frame)
    if np.isinf(frame).any() or 2 * np.count_nonzero(is_nan) > frame.size:
        return None
    framed = np.pad(is_nan, 1, constant_values=True).view(np.uint8)
    parts_with_background, _ = cv2.connectedComponents(framed)
    return is_nan if parts_with_background == 2 else None


def seen_window(is_unseen: Mask, most_share: float) -> tuple[slice, slice]:
    """What is left (y, x) once no outermost line has more than that share unseen."""
    height, width = is_unseen.shape
    most_px = _DEEPEST_SHARE * np.array([height, height, width, width]) + RIM_PX
    most_px = np.minimum(most_px, np.array([height, height, width, width]) // 2 - 2)
    lost_px = np.zeros(4, int)
    while True:
        top, bottom, left, right = lost_px.tolist()
        window = slice(top, height - bottom), slice(left, width - right)
        shares = np.array([side[0].mean() for side in _from_each_edge(is_unseen[window])])
        shares[lost_px >= most_px] = 0
        if shares.max() <= most_share:
            return window
        lost_px[shares.argmax()] += 1


def mean_of_seen(frames: Iterable[tuple[NDArray[Any], Mask | None]]) -> Image:
    """Of frames with their unseen pixels. Where none has seen, it is continued smoothly."""
    total: Any = np.float32(0)
    counts: Any = np.float32(0)
    for frame, is_unseen in frames:
        is_seen = np.ones(frame.shape, bool) if is_unseen is None else ~is_unseen
        total = total + np.where(is_seen, frame, 0).astype(np.float32)
        counts = counts + is_seen.astype(np.float32)
    level = total.sum() / max(counts.sum(), 1)
    far = np.float32(0.01)  # the weight of that level, which counts only far from all that is seen
    around = (blur(total, _CONTINUED_PX) + far * level) / (blur(counts, _CONTINUED_PX) + far)
    return np.where(counts, total / counts.clip(min=1), around).astype(np.float32)


def filled(
    frame: NDArray[Any], is_unseen: Mask | None, mean: Image, shift_px: NDArray[Any] | None = None
) -> NDArray[Any]:
    """With the mean image where it is unseen. `shift_px` is the frame's own from that image."""
    if is_unseen is None:
        return frame
    if shift_px is not None and np.rint(shift_px).any():
        down, right = np.rint(shift_px)
        matrix = np.array([[1, 0, right], [0, 1, down]], float)
        flags, edge = cv2.INTER_NEAREST, cv2.BORDER_REPLICATE
        mean = np.asarray(cv2.warpAffine(mean, matrix, mean.shape[::-1], None, flags, edge))
    result = frame.astype(np.float32)
    np.copyto(result, mean, where=is_unseen)
    return result


def without_rim(is_unseen: Mask) -> Mask:
    return ~_widened(~is_unseen, RIM_PX)


def _from_each_edge(image: NDArray[Any]) -> list[NDArray[Any]]:
    """Views (depth, along) from the top, the bottom, the left and the right."""
    return [image, image[::-1], image.T, image.T[::-1]]


def _widened(mask: Mask, by_px: int, from_edges: bool = False) -> Mask:
    square = np.ones((2 * by_px + 1,) * 2, np.uint8)
    wider = cv2.dilate(mask.view(np.uint8), square, borderValue=(int(from_edges),))
    return np.asarray(wider).view(bool)


def _long_runs(lines: Mask, least_px: int) -> Mask:
    """Those runs along the lines that are at least so long."""
    found = np.zeros_like(lines)
    may_have = np.count_nonzero(lines, axis=1) >= least_px
    whole = ndimage.minimum_filter1d(lines[may_have], least_px, mode="constant")
    found[may_have] = ndimage.maximum_filter1d(whole, least_px, origin=least_px % 2 - 1)
    return found


def _longest_run_px(lines: Mask) -> float:
    """It is infinite if a whole line is one run."""
    if not lines.any():
        return 0
    ends = np.flatnonzero(np.diff(lines, prepend=False, append=False))
    longest_px = int((ends[1::2] - ends[::2]).max())
    return np.inf if longest_px == lines.shape[1] else longest_px


def _heaviest_run(lines: Mask, weights: Image) -> float:
    """The largest sum of the weights in one run along a line."""
    chosen = lines.any(axis=1)
    if not chosen.any():
        return 0.0
    sums = np.cumsum(weights[chosen], axis=1)
    before_run = np.maximum.accumulate(np.where(lines[chosen], 0, sums), axis=1)
    return float((sums - before_run).max())


def _edge_of(side: NDArray[Any]) -> _Edge:
    outer, second, third = side[:3].astype(np.float32)
    steps = second - outer
    if np.isnan(steps).any():
        return _Edge(0.0, np.inf)
    of_light = _LEAST_DIMMING * second.mean()
    of_noise = _DIMMED_SIGMAS * steps.std() / len(steps) ** 0.5
    of_picture = 3 * abs(third.mean() - second.mean())
    return _Edge(steps.mean(), max(of_light, of_noise, of_picture))
