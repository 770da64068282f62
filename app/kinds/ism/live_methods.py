"""Setting the live method up on the first lines that there are, and again on better ones."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import psutil

from acquisition.calibrations import DetectorCalibration
from acquisition.kinds.ism.geometry import ScanGeometry
from acquisition.plan import Plan
from app.kinds.ism.analysis import ScanOptions
from app.wording import describe_alignment
from reconstruction.ism.calibration import Calibration
from reconstruction.ism.detail import fine_detail
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.methods import Counts, Instrument, Method, calibrated, set_up
from reconstruction.ism.optics import Optics
from reconstruction.ism.recipe import Recipe
from reconstruction.progress import Progress

if TYPE_CHECKING:
    from reconstruction.lifetime.few_sums import PhasorMethod

_TUNING_PX = 128
_SHARE_OF_FREE_MEMORY = 1 / 4
_SHARE_OF_TIME_FOR_LOOKS = 0.2  # at the alignment
_LEAST_DETAIL_FOR_A_LOOK = 0.02  # of what it was set up on; a misalignment takes much of it
# So many times the detail that was tried already is worth the time of another set-up.
_MORE_DETAIL = 2.0
_MORE_DETAIL_UNTIL_TRUSTED = 1.3


@dataclass(frozen=True)
class Learnt:
    """A calibration of the detector, which holds while the rig's own calibrations do."""

    calibration: Calibration
    detail: float  # in the lines that it is from
    um_per_volt: tuple[float, float]
    saved: DetectorCalibration

    def holds_for(self, plan: Plan) -> bool:
        return self.um_per_volt == geometry_of(plan).um_per_volt and self.saved == plan.calibration


@dataclass(frozen=True)
class SetUp:
    """A method, and how good the lines were that it was set up on."""

    method: Method
    detail: float  # the most that any lines had which were tried
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_trusted(self) -> bool:
        return self.method.parameters.get("calibration", "data") in ("data", "borrowed")


def geometry_of(plan: Plan) -> ScanGeometry:
    assert isinstance(plan.geometry, ScanGeometry)
    return plan.geometry


def _optics_of(plan: Plan) -> Optics:
    return Optics(**plan.optics.laid_over(geometry_of(plan).assumed_optics).model_dump())


def describe_assumed_optics(plan: Plan) -> str:
    """A remark if the rig does not know the wavelengths of a laser line that has its own image."""
    geometry = geometry_of(plan)
    lines = set() if plan.optics.has_wavelengths else {geometry.lowest_laser_line}
    fired = set(geometry.laser_sequence) - {0}
    if geometry.laser_mhz and len(fired) > 1:
        lines |= fired - set(geometry.line_optics)
    if not lines:
        return ""
    optics = _optics_of(plan)
    numbers = " or ".join(map(str, sorted(lines)))
    return (
        f"The rig does not know the wavelengths of laser line {numbers}, so "
        f"{optics.excitation_nm:g} and {optics.emission_nm:g} nm are assumed. "
        "Give each line one colour in the rig file."
    )


def detail_in(counts: Counts, plan: Plan) -> float:
    cell_um = _optics_of(plan).airy_unit_nm / 4e3
    return fine_detail(counts, max(round(cell_um / max(geometry_of(plan).pixel_size_um)), 1))


class LiveMethods:
    """One run's method for each colour. `learnt` may be from an earlier and brighter run."""

    def __init__(self, options: ScanOptions, learnt: Learnt | None) -> None:
        self._options = options
        self.learnt = learnt
        self._by_colour: dict[int, SetUp] = {}
        self._by_line: dict[int, tuple[str, PhasorMethod]] = {}  # with the key of its set-up
        self.alignment = ""  # what the latest look at the optics showed
        self._next_look_s = 0.0

    def of(self, plan: Plan) -> SetUp | None:
        return self._by_colour.get(plan.point.colour)

    def use(self, plan: Plan, chosen: SetUp) -> None:
        self._by_colour[plan.point.colour] = chosen
        calibration = chosen.method.calibration
        is_new = self.learnt is None or calibration is not self.learnt.calibration
        if calibration and calibration.trusted and is_new:
            gains = geometry_of(plan).um_per_volt
            self.learnt = Learnt(calibration, chosen.detail, gains, plan.calibration)

    def first(self, plan: Plan, example: Counts, frames: int, *, is_hurried: bool) -> SetUp:
        """If these lines are too dim, with what was learnt before. It is kept in a hurry."""
        method = self._set_up(plan, example, frames, lender=self._lender(plan))
        self._note_alignment(plan, method.calibration)
        if self.learnt and method.parameters.get("calibration") == "borrowed":
            return SetUp(method, self.learnt.detail if is_hurried else 0.0)
        return SetUp(method, detail_in(example, plan))

    def better(
        self, plan: Plan, detail: float, example: Callable[[], Counts], frames: int
    ) -> SetUp | None:
        """A set-up from lines with that much detail, if they give a better one."""
        current = self._by_colour[plan.point.colour]
        if not current.is_trusted and self._lender(plan):  # another colour has given one since
            return self.first(plan, example(), frames, is_hurried=False)
        factor = _MORE_DETAIL if current.is_trusted else _MORE_DETAIL_UNTIL_TRUSTED
        if detail <= factor * current.detail:
            return None
        found = SetUp(self._set_up(plan, example(), frames), detail)
        self._note_alignment(plan, found.method.calibration)
        if found.is_trusted or not current.is_trusted:
            return found
        self.use(plan, replace(current, detail=detail))
        return None

    def may_look(self, plan: Plan, detail: float) -> bool:
        """Whether lines with that much detail are worth a look at the alignment just now."""
        current = self._by_colour[plan.point.colour]
        has_enough = detail > _LEAST_DETAIL_FOR_A_LOOK * current.detail
        return has_enough and time.monotonic() >= self._next_look_s

    def realigned(self, plan: Plan, example: Counts, frames: int) -> SetUp | None:
        """A new set-up, if the detector or the optics have been adjusted since the last."""
        current = self._by_colour[plan.point.colour]
        known, flaws = current.method.calibration, current.method.flaws
        if known is None or flaws is None or not current.is_trusted:
            return None
        start_s = time.monotonic()
        instrument = self._instrument(plan, frames)
        instrument = replace(instrument, lender=known, flaws=flaws.exposed(frames))
        seen = calibrated(instrument, example, Progress(None)).calibration
        assert seen and instrument.optics
        self._next_look_s = start_s + (time.monotonic() - start_s) / _SHARE_OF_TIME_FOR_LOOKS
        self._note_alignment(plan, seen)
        if seen.is_aligned_like(known, instrument.optics):
            return None
        return SetUp(self._set_up(plan, example, frames, calibration=seen), current.detail)

    def for_phasors(self, plan: Plan, chosen: SetUp, line: int, example: Counts) -> "PhasorMethod":
        """The chosen method, with the optics of that laser line if it has its own."""
        from reconstruction.lifetime.few_sums import PhasorMethod  # phasorpy is slow to import

        key, known = self._by_line.get(line, (None, None))
        if known and key == chosen.key:
            return known
        method = chosen.method
        optics = geometry_of(plan).line_optics.get(line, plan.optics)
        if optics != plan.optics and method.calibration:
            lit = plan.model_copy(update={"optics": optics})
            method = self._set_up(lit, example, frames=1, calibration=method.calibration)
        made = PhasorMethod.of(method, example, sections=self._options.method == "s2ism")
        self._by_line[line] = chosen.key, made
        return made

    def _lender(self, plan: Plan) -> Calibration | None:
        return self.learnt.calibration if self.learnt and self.learnt.holds_for(plan) else None

    def _note_alignment(self, plan: Plan, calibration: Calibration | None) -> None:
        if calibration:
            self.alignment = describe_alignment(calibration, _optics_of(plan))

    def _set_up(
        self,
        plan: Plan,
        example: Counts,
        frames: int,
        *,
        calibration: Calibration | None = None,
        lender: Calibration | None = None,
    ) -> Method:
        """The example is a sum of so many frames, and the method is for one."""
        recipe = Recipe(self._options.method)
        instrument = replace(self._instrument(plan, frames), calibration=calibration, lender=lender)
        method = set_up(recipe, instrument, example)
        return replace(method, flaws=method.flaws and method.flaws.exposed(1 / frames))

    def _instrument(self, plan: Plan, frames: int) -> Instrument:
        geometry = geometry_of(plan)
        dead_time_us = (geometry.dead_time_ns or 0) / 1e3
        saved_pose = plan.calibration.pose
        y_um, x_um = geometry.pixel_size_um
        return Instrument(
            detector=detector_named(geometry.detector).without(set(self._options.exclude)),
            optics=_optics_of(plan),
            pixel_nm=(y_um * 1e3, x_um * 1e3),
            saved_pose=DetectorPose(**saved_pose.model_dump()) if saved_pose else None,
            dead_share=dead_time_us / (frames * geometry.time_bins * geometry.bin_us),
            memory_bytes=_SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available,
            tuning_px=_TUNING_PX,
        )
