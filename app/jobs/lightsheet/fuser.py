"""The cuts between views at each time point, and the slices that are joined along them."""

from collections.abc import Callable
from functools import lru_cache

from acquisition.files.series import Series
from app.jobs.gaps import liveliest_time
from app.jobs.lightsheet.back_camera import BackCamera
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.views import Views
from app.jobs.request import Request
from reconstruction.filters import Image
from reconstruction.lightsheet.cuts import DEPTHS, SIDES, opposite
from reconstruction.lightsheet.fusion import Fusion, Search, fuse_four, fuse_two
from reconstruction.lightsheet.stacks import Stack
from reconstruction.progress import Progress

ESTIMATING_SHARE = 0.6  # of the work on one time point; the rest is joining its slices
_REGISTERING_SHARE = 0.5  # of the first estimate


class Fuser:
    """The fused slices of all time points. The sides and registration of the first serve all."""

    def __init__(
        self, request: Request[FuseOptions], views: Views, back: BackCamera, progress: Progress
    ) -> None:
        self._request = request
        self._back = back
        self.views = views
        self.first_time = liveliest_time(views.template)
        if back.needs_registering:
            back.register(self.first_time, progress.part(0, _REGISTERING_SHARE))
            progress = progress.part(_REGISTERING_SHARE, 1)
        self.first = self._fused(self.first_time, None, progress)

    @property
    def light_from(self) -> str | None:
        """The side from which the first view is lit, if the views differ in that."""
        side = self.first.cut.side
        return side if side in SIDES else None

    @property
    def found(self) -> dict[str, object]:
        found: dict[str, object] = {}
        if self.light_from:
            found["light_from"] = self.light_from
        if self.first.back_side:
            found["back_light_from"] = self._back.as_seen(self.first.back_side)
        if self._back.registration:
            found["registration"] = self._back.registration
        if self._request.options.sparse:
            found["sparse"] = True
        return found

    def lit_sides(self) -> list[str | None]:
        """From where each view is lit, in its own images, as far as that is known."""
        side = self.light_from or self._request.options.light_from
        if len(self.views.front) == 1:
            return [side, side and self._back.as_seen(side)]
        assert side
        sides: list[str | None] = [side, opposite(side)]
        if self.first.back_side:
            back_side = self._back.as_seen(self.first.back_side)
            sides += [back_side, opposite(back_side)]
        return sides

    def joining(self, views: list[Series]) -> Callable[[int, int], Image]:
        """Reads fused slices (colour, y, x) of all the views, or of cleaner copies of them."""

        @lru_cache(1)
        def at(time: int) -> tuple[Fusion, list[Stack]]:
            return self._fusion_at(time), self._stacks(views, time)

        def read(time: int, z: int) -> Image:
            fusion, stacks = at(time)
            return fusion.joined(stacks, z)

        return read

    def _fusion_at(self, time: int) -> Fusion:
        if time == self.first_time:
            return self.first
        estimating = self._request.stack_progress.part(0, ESTIMATING_SHARE)
        return self._fused(time, self.first, estimating)

    def _stacks(self, views: list[Series], time: int) -> list[Stack]:
        """All views on the front's grid."""
        fronts = len(self.views.front)
        back = self._back.stacks(views[fronts:], time, only_cancelling(self._request))
        return [*self.views.stacks(views[:fronts], time), *back]

    def _fused(self, time: int, earlier: Fusion | None, progress: Progress) -> Fusion:
        options = self._request.options
        stacks = self._stacks(self.views.all, time)
        sides: tuple[str, ...] = SIDES
        if len(self.views.front) == 1:
            sides = DEPTHS
        elif options.light_from:
            sides = (options.light_from,)
        search = Search(sides, options.reduce, options.sparse)
        fuse_views = fuse_four if len(stacks) == 4 else fuse_two
        return fuse_views(stacks, search, earlier, progress)


def only_cancelling(request: Request[FuseOptions]) -> Progress:
    """For work that is done whenever a slice is read, and so has no share of its own."""
    return Progress(lambda _: request.progress.heartbeat())
