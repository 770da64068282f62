"""From the lines of ISM scans, as they arrive, to the picture that the window shows."""

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import psutil

from acquisition.preview import Piece
from app.analysis import Stride
from app.jobs.ism.made_live import Keeper, LiveSetUp
from app.kinds.ism.analysis import ScanOptions, ScanPicture
from app.kinds.ism.held_scans import HeldScans
from app.kinds.ism.line_decays import LARGEST_PICTURE_PX, DecayLayout
from app.kinds.ism.live_methods import (
    LiveMethods,
    SetUp,
    describe_assumed_optics,
    detail_in,
    geometry_of,
)
from app.kinds.ism.preview import ScanLines
from app.kinds.ism.strips import ScanInStrips, Strip
from app.wording import describe_calibration
from reconstruction.binning import binned, binning_to_fit
from reconstruction.errors import ReconstructionError
from reconstruction.filters import Image

if TYPE_CHECKING:
    from app.kinds.ism.live_lifetimes import FieldLifetimes, StripLifetimes

_SHARE_OF_FREE_MEMORY = 1 / 6  # for the lines that wait; those in work may take as much again
_ALIKE_WITHIN = 0.02  # of a picture's norm
_RECENT_FRAMES = 10  # over which it is said to be behind


class LiveScans:
    """Reconstructs one run's scans: a small one at once, and a large one strip by strip.

    A scan that it has begun is finished, and it then goes on to the newest.
    """

    def __init__(self, options: ScanOptions, previous: "LiveScans | None") -> None:
        self._options = options
        learnt = previous._methods.learnt if previous else None
        self._methods: LiveMethods = LiveMethods(options, learnt)
        self._held: HeldScans | None = None
        self._keeper: Keeper | None = None
        self._work: ScanInStrips | None = None
        self._done_number = -1
        self._followed_number = -1  # the last frame in which the alignment was looked at
        self._skipped: deque[int] = deque(maxlen=_RECENT_FRAMES)  # before each frame
        self._unjudged: Strip | None = None  # the last new one, which may give a better set-up
        self._image: Image = np.zeros((0, 0), np.float32)
        self._frames_summed = 0  # in the image
        self._strip_lifetimes: StripLifetimes | None = None  # of the last one reconstructed
        self._field: FieldLifetimes | None = None
        self._lifetime_remark = ""

    def take(self, piece: Piece) -> None:
        assert isinstance(piece, ScanLines)
        if self._held is None:
            # The laser's pulse may move between lifetime scans, so their decays do not add up.
            depth = 1 if piece.decays else self._options.sum_frames
            self._held = HeldScans(depth, _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available)
            if piece.keep_in:
                self._keeper = Keeper(piece.keep_in)
                self._methods.learnt = None  # a saved result rests only on its own recording
        if not geometry_of(piece.plan).parked:
            self._held.take(piece)

    def held(self) -> list[Piece]:
        return [*self._held.pieces()] if self._held else []

    def advance(self) -> Stride | None:
        scans = self._held.next_after(self._done_number) if self._held else []
        work = self._work or (ScanInStrips(scans) if scans else None)
        if work is None:
            return None
        try:
            return self._advance(work)
        except Exception:
            self._leave(work)
            raise

    def _advance(self, work: ScanInStrips) -> Stride | None:
        current = self._methods.of(work.scan.plan)
        if current and self._unjudged:
            return self._look_for_better(work, current, self._unjudged)
        margin_px = current.method.margin_px if current else 0
        strip = work.next_strip(margin_px, current.key if current else None)
        if strip:
            return self._make(work, strip, current)
        if work.awaits_lines:
            return None
        is_begun = work is self._work
        self._leave(work)
        if current and is_begun and work.has_lost_lines:  # its last picture may not have said so
            return Stride(work.scan.newest, self._picture(work, current))
        if current is None or not work.is_all_made_with(current.key):
            return Stride(work.scan.newest)
        self._keep(work, current)
        return Stride(work.scan.newest, finishes_frame=True)

    def _keep(self, work: ScanInStrips, chosen: SetUp) -> None:
        """For a result, which holds each frame whole and by itself."""
        last = work.scan.newest
        if self._keeper and len(work.scans) == 1 and not last.decays:
            made_with = LiveSetUp(
                key=chosen.key,
                method=self._options.method,
                excluded=frozenset(self._options.exclude),
                findings=chosen.method.parameters,
                calibration=chosen.method.calibration,
                flaws=chosen.method.flaws,
                is_trusted=chosen.is_trusted,
            )
            colour = last.plan.point.colour
            self._keeper.keep(self._image, last.time_s, colour, made_with)

    def _make(self, work: ScanInStrips, strip: Strip, current: SetUp | None) -> Stride:
        plan = work.scan.plan
        counts = self._of_kept(work, work.counts(strip))
        if current is None:
            current = self._methods.first(
                plan, counts, len(work.scans), is_hurried=work.is_one_piece
            )
            self._methods.use(plan, current)
            if not work.is_one_piece:  # only now is it known how far the strips must overlap
                return Stride(work.scan.newest)
        elif work.is_new(strip):
            work.note_detail(strip, detail_in(counts[strip.within], plan))
            self._unjudged = strip
        if self._work is None:
            self._begin(work)
        return self._show(work, strip, current, self._reconstruct(work, strip, current, counts))

    def _look_for_better(self, work: ScanInStrips, current: SetUp, strip: Strip) -> Stride:
        """If the strip gives a set-up that changes the picture, all before it is made again."""
        self._unjudged = None
        plan = work.scan.plan
        detail = work.detail_of_example(strip)
        better = self._methods.better(
            plan, detail, lambda: self._of_kept(work, work.example(strip)), len(work.scans)
        )
        if better is None:
            return self._follow_alignment(work, current, strip, detail)
        image = self._reconstruct(work, strip, better, self._of_kept(work, work.counts(strip)))
        is_as_trusted = current.is_trusted == better.is_trusted
        if is_as_trusted and _are_alike(image[strip.within], self._image[strip.kept]):
            self._methods.use(plan, replace(better, method=current.method, key=current.key))
            return Stride(work.scan.newest)
        return self._change_to(work, current, better, strip, image)

    def _follow_alignment(
        self, work: ScanInStrips, current: SetUp, strip: Strip, detail: float
    ) -> Stride:
        """At most once a frame, and not for a saved result, whose frames are all made alike."""
        plan, number = work.scan.plan, work.scan.number
        is_due = number != self._followed_number and self._methods.may_look(plan, detail)
        if self._keeper or not is_due:
            return Stride(work.scan.newest)
        self._followed_number = number
        example = self._of_kept(work, work.example(strip))
        realigned = self._methods.realigned(plan, example, len(work.scans))
        if realigned:
            counts = self._of_kept(work, work.counts(strip))
            image = self._reconstruct(work, strip, realigned, counts)
            return self._change_to(work, current, realigned, strip, image)
        return Stride(work.scan.newest)

    def _change_to(
        self, work: ScanInStrips, current: SetUp, better: SetUp, strip: Strip, image: Image
    ) -> Stride:
        """With the strip's `image`, which the better set-up has made."""
        self._methods.use(work.scan.plan, better)
        if better.method.margin_px > current.method.margin_px:  # so this strip had too little
            return Stride(work.scan.newest)
        return self._show(work, strip, better, image)

    def _begin(self, work: ScanInStrips) -> None:
        self._work = work
        summed = len(work.scans)
        if self._image.shape != work.scan.shape:
            self._image = np.zeros(work.scan.shape, np.float32)
        else:
            self._image *= summed / self._frames_summed  # as bright as the lines to come
            self._skipped.append(work.scan.number - self._done_number - 1)
        self._frames_summed = summed

    def _leave(self, work: ScanInStrips) -> None:
        self._work = None
        self._unjudged = None
        self._done_number = work.scan.number

    def _kept(self, work: ScanInStrips) -> list[int]:
        elements = geometry_of(work.scan.plan).elements
        return sorted(set(range(elements)) - set(self._options.exclude))

    def _of_kept(self, work: ScanInStrips, counts: Image) -> Image:
        return counts[..., self._kept(work)] if self._options.exclude else counts

    def _reconstruct(self, work: ScanInStrips, strip: Strip, chosen: SetUp, counts: Image) -> Image:
        self._strip_lifetimes = None
        self._lifetime_remark = ""
        if work.scan.newest.decays:
            try:
                self._strip_lifetimes = self._find_lifetimes(work, strip, chosen, counts)
                return self._strip_lifetimes.intensity
            except ReconstructionError as error:
                self._lifetime_remark = f"No lifetimes: {error}."
        return chosen.method(counts, exposure=len(work.scans))

    def _find_lifetimes(
        self, work: ScanInStrips, strip: Strip, chosen: SetUp, counts: Image
    ) -> "StripLifetimes":
        from app.kinds.ism.live_lifetimes import lifetimes_in  # phasorpy is slow to import

        plan = work.scan.plan
        lines = DecayLayout(geometry_of(plan)).pulses.lines
        methods = [self._methods.for_phasors(plan, chosen, line, counts) for line in lines]
        found = lifetimes_in(work.scan, strip.read, self._kept(work), methods)
        if found.is_overwhelmed:
            self._lifetime_remark = (
                "The brightest places pile up beyond correction, so their lifetimes are wrong: "
                "lower the power."
            )
        return found

    def _show(self, work: ScanInStrips, strip: Strip, chosen: SetUp, image: Image) -> Stride:
        self._image[strip.kept] = image[strip.within]
        self._take_lifetimes(work, strip)
        work.note_made(strip, chosen.key)
        return Stride(work.scan.newest, self._picture(work, chosen))

    def _take_lifetimes(self, work: ScanInStrips, strip: Strip) -> None:
        found = self._strip_lifetimes
        if found is None:
            self._field = None
            return
        from app.kinds.ism.live_lifetimes import FieldLifetimes

        if self._field is None or not self._field.goes_with(work.scan.plan, found):
            self._field = FieldLifetimes(work.scan.plan, found)
        self._field.take(strip, found)

    def _picture(self, work: ScanInStrips, chosen: SetUp) -> ScanPicture:
        geometry = geometry_of(work.scan.plan)
        binning = binning_to_fit(self._image.shape, LARGEST_PICTURE_PX)
        y_um, x_um = geometry.pixel_size_um
        calibration = chosen.method.calibration
        return ScanPicture(
            method=self._options.method,
            image=binned(self._image, binning).copy(),
            share_made=work.share_made,
            frames_summed=self._frames_summed,
            pixel_size_um=(y_um * binning, x_um * binning),
            centre_um=geometry.centre_um,
            remarks=self._remarks(work, chosen),
            alignment=self._methods.alignment,
            trusted_pose=calibration.pose if calibration and calibration.trusted else None,
            lifetimes=self._field.by_pulse() if self._field else (),
        )

    def _remarks(self, work: ScanInStrips, chosen: SetUp) -> str:
        said = [self._lifetime_remark, describe_assumed_optics(work.scan.plan)]
        wanted = self._options.sum_frames
        if wanted > 1 and work.scan.newest.decays:
            said.append("Lifetime scans are not summed.")
        elif wanted > 1:
            said.append(f"The sum holds {self._frames_summed} of {wanted} frames.")
        if skipped := sum(self._skipped):
            recent = skipped + len(self._skipped)
            said.append(f"Behind the scan: it skipped {skipped} of the last {recent} frames.")
        if work.has_lost_lines:
            said.append("Some lines did not reach the live view, so their strips may be old.")
        said.append(describe_calibration(chosen.method.parameters))
        return " ".join(filter(None, said))


def _are_alike(first: Image, second: Image) -> bool:
    return bool(np.linalg.norm(first - second) <= _ALIKE_WITHIN * np.linalg.norm(second))
