"""Two or four views joined where one stops being the sharper, a slice at a time.

Views are stacks of one shape whose slices are (colour, y, x). All colours share each cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reconstruction.filters import Image
from reconstruction.lightsheet.cuts import (
    DEPTHS,
    Cut,
    clearest_side,
    cut_for,
    far_clearer_side,
    opposite,
)
from reconstruction.lightsheet.evidence import Evidence, Survey, chosen, compared, filled, surveyed
from reconstruction.lightsheet.misfits import Misfit, misfit_of
from reconstruction.lightsheet.stacks import Shape, Stack, reduced_shape
from reconstruction.progress import OnProgress, nth_of, part_of

_USUAL_REDUCTION = 4
_MOST_VOXELS = 2e6  # in the reduced copies
_SURVEYING_SHARE = 0.9  # of the work


@dataclass(frozen=True)
class Search:
    """How to look for the cuts."""

    sides: tuple[str, ...]  # the first view is the sharper on whichever of these fits best
    reduce: int | None = None  # slices are at least so many times smaller each way for the search
    sparse: bool = False  # whether to take nothing for a ghost


@dataclass(frozen=True)
class Fusion:
    """Where views are joined."""

    shape: Shape  # (z, y, x)
    cut: Cut  # between two views, or between the two sides of the light for four
    depth_cuts: tuple[Cut, ...] = ()  # for four views, between the cameras on each of those sides
    back_side: str | None = None  # for four views, from where the first back view is lit
    # These are sought only if no earlier time point is given.
    misfits: tuple[Misfit, ...] = ()  # of each pair of views that was joined
    likelier_side: str | None = None  # if the views contradict the one that was searched

    @property
    def side(self) -> str:
        """Where the first view, or the front camera of four views, is the sharper."""
        return self.depth_cuts[0].side if self.depth_cuts else self.cut.side

    def joined(self, views: Sequence[Stack], z: int) -> Image:
        """One slice of these views, which are those that it was found in, or cleaner copies."""
        if not self.depth_cuts:
            first, second = (view.read(z) for view in views)
            return self.cut.joined(first, second, z)
        pairs = _lit_alike(self.cut.side, self.back_side)
        first, second = (
            depth_cut.joined(views[front].read(z), views[back].read(z), z)
            for depth_cut, (front, back) in zip(self.depth_cuts, pairs, strict=True)
        )
        return self.cut.joined(first, second, z)

    def boundary(self) -> Image:
        """The `Cut.boundary` on that side's axis. Of two depth cuts, it is the one in use."""
        if not self.depth_cuts:
            return self.cut.boundary
        first, second = self.depth_cuts
        takes_first = self.cut.takes_first()
        depth, height, width = self.shape
        reduced_depth, reduced_height, reduced_width = takes_first.shape
        middle = (first.boundary + second.boundary + 1) / 2
        z = (middle * reduced_depth / depth).astype(np.intp).clip(0, reduced_depth - 1)
        y = np.arange(height)[:, None] * reduced_height // height
        x = np.arange(width) * reduced_width // width
        return np.where(takes_first[z, y, x], first.boundary, second.boundary)


def fuse_two(
    views: Sequence[Stack], search: Search, earlier: Fusion | None, on_progress: OnProgress
) -> Fusion:
    """Join two views. NaN marks what the second lacks.

    The fusion of an `earlier` time point settles the side, and steadies the cut.
    """
    evidence = compared(*_surveys(views, search, on_progress))
    on_progress(0.95)
    earlier_cut = earlier.cut if earlier else None
    side = earlier.side if earlier else clearest_side([evidence], search.sides)
    cut = cut_for(evidence, side, views[0].shape, sparse=search.sparse, earlier=earlier_cut)
    fusion = Fusion(views[0].shape, cut)
    return fusion if earlier else _checked(fusion, search, [evidence])


def fuse_four(
    views: Sequence[Stack], search: Search, earlier: Fusion | None, on_progress: OnProgress
) -> Fusion:
    """As `fuse_two`, for the front camera's pair and then the back's, in either order.

    The cameras are joined for each side of the light, and then the two sides. Each voxel so has
    exactly one view, and nothing is left to settle between surfaces that disagree.
    """
    shape = views[0].shape
    surveys = _surveys(views, search, on_progress)
    side, back_side = _lit_sides(surveys, search, earlier)
    pairs = _lit_alike(side, back_side)

    on_progress(0.92)
    by_side = [compared(surveys[front], surveys[back]) for front, back in pairs]
    depth_side = earlier.side if earlier else clearest_side(by_side, DEPTHS)
    depth_cuts = []
    sides = []
    for number, (front, back) in enumerate(pairs):
        on_progress(0.94 + 0.02 * number)
        earlier_cut = earlier.depth_cuts[number] if earlier else None
        cut = cut_for(by_side[number], depth_side, shape, sparse=search.sparse, earlier=earlier_cut)
        depth_cuts.append(cut)
        from_behind = filled(surveys[back], surveys[front])
        sides.append(chosen(cut.takes_first(), surveys[front], from_behind))
    misfits = () if earlier else _misfits(by_side, shape)
    del surveys, by_side  # they are large

    on_progress(0.98)
    earlier_cut = earlier.cut if earlier else None
    evidence = compared(*sides)
    cut = cut_for(evidence, side, shape, sparse=search.sparse, earlier=earlier_cut)
    fusion = Fusion(shape, cut, tuple(depth_cuts), back_side, misfits)
    return fusion if earlier else _checked(fusion, search, [evidence])


def _checked(fusion: Fusion, search: Search, evidence: list[Evidence]) -> Fusion:
    """With the doubts that the evidence for its cut raises."""
    misfits = fusion.misfits + _misfits(evidence, fusion.shape)
    if len(search.sides) > 1:
        return replace(fusion, misfits=misfits)
    likelier_side = far_clearer_side(evidence, fusion.cut.side)
    return replace(fusion, misfits=misfits, likelier_side=likelier_side)


def _misfits(evidence: list[Evidence], shape: Shape) -> tuple[Misfit, ...]:
    return tuple(misfit_of(each.first_light, each.second_light, shape) for each in evidence)


def _lit_alike(side: str, back_side: str | None) -> list[tuple[int, int]]:
    """For each side of the light, which of four views are the front's and the back's."""
    return [(0, 2), (1, 3)] if back_side == side else [(0, 3), (1, 2)]


def _surveys(views: Sequence[Stack], search: Search, on_progress: OnProgress) -> list[Survey]:
    shape = reduced_shape(views[0].shape, search.reduce or _USUAL_REDUCTION, _MOST_VOXELS)
    surveying = part_of(on_progress, 0, _SURVEYING_SHARE)
    return [
        surveyed(view, shape, nth_of(surveying, number, len(views)))
        for number, view in enumerate(views)
    ]


def _lit_sides(surveys: list[Survey], search: Search, earlier: Fusion | None) -> tuple[str, str]:
    """From where the first front view and the first back view are lit."""
    if earlier and earlier.back_side:
        return earlier.cut.side, earlier.back_side
    first, second, third, fourth = surveys
    side = clearest_side([compared(first, second)], search.sides)
    # What the back camera does not see is the same in both its views, and favours neither.
    of_back = compared(filled(third, first), filled(fourth, first))
    return side, clearest_side([of_back], (side, opposite(side)))
