"""The ISM methods, each set up from one scan and then applied to any number of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, reach_px
from reconstruction.ism.beads import measured_psfs, measured_stack_psf
from reconstruction.ism.calibration import Calibration
from reconstruction.ism.detectors import Detector, DetectorPose
from reconstruction.ism.findings import Findings
from reconstruction.ism.flaw_search import find_flaws
from reconstruction.ism.flaws import Flaws
from reconstruction.ism.focus import fingerprint_sigma, in_focus_light, sharpest_fingerprint
from reconstruction.ism.modelling import calibration_for, modelled_psfs, shifts_for
from reconstruction.ism.optics import Optics
from reconstruction.ism.photons import brightest_patch
from reconstruction.ism.psf import element_psfs
from reconstruction.ism.recipe import DECONVOLVING, Recipe
from reconstruction.ism.shifts import register_elements
from reconstruction.progress import OnProgress, Progress

if TYPE_CHECKING:
    from reconstruction.ism.deconvolution import Deconvolution

_FINGERPRINT_PATCH_PX = 512
# A regulariser holds the noise back, so going further than the stopping rule pays.
_REGULARISED_FACTOR = 2
_LEAST_REGULARISED_UPDATES = 20
_MOST_REGULARISED_UPDATES = 200

Counts = NDArray[Any]  # (y, x, channel), or (z, y, x, channel) for a stack deconvolved in 3D
# A `Method`, or a plain function from counts to their image.
Reconstruct = Callable[[NDArray[np.float32]], Image]


@dataclass(frozen=True)
class Instrument:
    """What is known of the instrument. Each method asks only for what it needs."""

    detector: Detector | None
    optics: Optics | None = None
    pixel_nm: tuple[float, float] | None = None  # (y, x)
    z_step_nm: float | None = None
    saved_pose: DetectorPose | None = None  # for when the scan cannot tell
    calibration: Calibration | None = None  # already found, so not looked for again
    lender: Calibration | None = None  # of a brighter scan, which comes before the saved pose
    bead_stack: NDArray[np.float32] | None = None  # (z, y, x, channel)
    dead_share: float = 0.0  # of a pixel's dwell, for which each count blinds its element
    dark: NDArray[np.float64] | None = None  # (channel,) counts in a pixel, if they are known
    flaws: Flaws | None = None  # already found, so not looked for again
    memory_bytes: float = math.inf
    tuning_px: int = 256  # the side of the patch on which the stopping point is found


@dataclass(frozen=True)
class Method:
    """An ISM method that has been set up. Calling it gives the in-focus image of a scan."""

    apply: Callable[[Counts, Progress, Counts | None], Image]
    parameters: Findings = field(default_factory=Findings)
    calibration: Calibration | None = None
    deconvolution: "Deconvolution | None" = None
    flaws: Flaws | None = None  # of the elements, which it undoes
    efficiency: float = 1.0  # the share of the light in focus that flawed elements count
    # Of a deconvolution: its PSFs, with planes for a background from any depth.
    psfs_at_all_depths: Callable[[Progress], NDArray[np.float32]] | None = None

    @property
    def uses_network(self) -> bool:
        """Whether a network's prior, and no count of iterations, decides what detail is kept."""
        return "prior" in self.parameters

    def __call__(
        self,
        counts: Counts,
        on_progress: OnProgress | None = None,
        half: Counts | None = None,
        exposure: float = 1.0,
    ) -> Image:
        """`half` is half of the same photons, if they were recorded apart, for consensus.

        A sum of frames has an `exposure` of so many times that of the example.
        """
        if self.flaws:
            counts, half = self._prepared(self.flaws.exposed(exposure), counts, half)
        image = self.apply(counts, Progress(on_progress), half)
        return image if self.efficiency == 1 else image / np.float32(self.efficiency)

    def layers(
        self, counts: Counts, on_progress: OnProgress, half: Counts | None = None
    ) -> dict[str, Image]:
        """A deconvolution's focus and background, and the uncertainty if it has one."""
        deconvolution = self.deconvolution
        assert deconvolution
        whole = replace(self, apply=deconvolution)
        return deconvolution.named(whole(counts, on_progress, half))

    def _prepared(
        self, flaws: Flaws, counts: Counts, half: Counts | None
    ) -> tuple[Counts, Counts | None]:
        """A deconvolution predicts the dark counts. The other methods are given the light alone."""
        linear = flaws.linear(counts)
        if self.deconvolution is None:
            return flaws.light_in(linear), None
        self.deconvolution.dark = flaws.dark if flaws.dark.any() else None
        if half is not None and flaws.dead_share:
            half = half * linear / np.maximum(counts, 1, dtype=np.float32)
        return linear, half

    def of_corrected(
        self, counts: Counts, dark: NDArray[Any], on_progress: OnProgress | None = None
    ) -> Image:
        """The image of counts that need no correction for dead time, and have this `dark`."""
        if self.flaws is None:
            return self(counts - dark.astype(np.float32), on_progress)
        flaws = replace(self.flaws, dark=dark.astype(np.float32), dead_share=0.0)
        return replace(self, flaws=flaws)(counts, on_progress)

    def of_light(self) -> "Method":
        """The same method, for the counts of perfect elements."""
        if not (flaws := self.flaws):
            return self
        quiet = replace(flaws, dark=flaws.dark * (flaws.gains == 0), dead_share=0.0)
        method = replace(self, flaws=quiet)

        def apply(light: Counts, progress: Progress, half: Counts | None) -> Image:
            return method(quiet.counts_of(light), progress)

        return replace(self, apply=apply, flaws=None, efficiency=1.0)

    @property
    def margin_px(self) -> int:
        """How much of the scan around a part it needs, to give there what the whole scan gives."""
        if self.deconvolution:
            return self.deconvolution.margin_px
        shifts_px = self.parameters.get("shifts_px")
        return reach_px(np.abs(shifts_px).max()) if shifts_px else 0


def image_of(
    reconstruct: Reconstruct, counts: NDArray[np.float32], on_progress: OnProgress
) -> Image:
    """Apply a method, which reports as it goes, or a plain function, which cannot."""
    on_progress(0)
    if isinstance(reconstruct, Method):
        return reconstruct(counts, on_progress)
    return reconstruct(counts)


def set_up(
    recipe: Recipe, instrument: Instrument, example: Counts, on_progress: OnProgress | None = None
) -> Method:
    """Calibrate and tune a method on an example scan, for use on that scan and others like it."""
    progress = Progress(on_progress)
    detector = instrument.detector
    if recipe.method == "sum" or detector is None:
        return _open_pinhole()
    if recipe.method == "confocal":
        return _closed_pinhole(detector)
    is_modelled = instrument.optics and instrument.pixel_nm and instrument.bead_stack is None
    if recipe.method != "apr" and is_modelled:
        instrument = calibrated(instrument, example, progress.part(0, 0.1))
    flaws = instrument.flaws or _flaws_in(example, instrument)
    example = flaws.linear(example)
    # Hot and dead elements would only add noise to a reassignment.
    sound = replace(instrument, detector=detector.only(flaws.sound))
    if recipe.method == "apr":
        method = _reassignment(sound, flaws.light_in(example), progress)
    elif recipe.method not in DECONVOLVING:
        method = _focus_ism(sound, flaws.light_in(example), progress)
    else:
        method = _deconvolving(recipe, instrument, flaws, example, progress)
    findings = method.parameters | flaws.findings(detector.numbers)
    return replace(method, parameters=findings, flaws=flaws)


def calibrated(instrument: Instrument, example: Counts, progress: Progress) -> Instrument:
    """With the flaws and the calibration that it lacks, as the example scan shows them."""
    assert instrument.detector
    flaws = instrument.flaws or _flaws_in(example, instrument)
    calibration = instrument.calibration
    if calibration is None:
        # Hot and dead elements would only mislead it.
        sound = replace(instrument, detector=instrument.detector.only(flaws.sound))
        calibration = calibration_for(sound, flaws.less_dark(flaws.linear(example)), progress)
    fitted = dict(calibration.sensitivities)
    if instrument.flaws is None and flaws.are_bettered_by(fitted, instrument.detector.numbers):
        flaws = _flaws_in(example, instrument, fitted)
    return replace(instrument, flaws=flaws, calibration=calibration)


def _flaws_in(
    example: Counts, instrument: Instrument, gains: dict[int, float] | None = None
) -> Flaws:
    assert instrument.detector
    return find_flaws(example, instrument.detector, instrument.dead_share, instrument.dark, gains)


def _open_pinhole() -> Method:
    def apply(counts: Counts, progress: Progress, half: Counts | None) -> Image:
        return counts.sum(axis=-1, dtype=np.float32)

    return Method(apply)


def _closed_pinhole(detector: Detector) -> Method:
    def apply(counts: Counts, progress: Progress, half: Counts | None) -> Image:
        return counts[..., detector.central_element].astype(np.float32)

    return Method(apply)


def _reassignment(instrument: Instrument, example: Counts, progress: Progress) -> Method:
    shifts_px, findings = shifts_for(instrument, example, progress)

    def apply(counts: Counts, progress: Progress, half: Counts | None) -> Image:
        registered = register_elements(counts, shifts_px, progress)
        return registered.sum(axis=0).clip(0)

    return Method(apply, findings)


def _focus_ism(instrument: Instrument, example: Counts, progress: Progress) -> Method:
    detector = instrument.detector
    assert detector
    shifts_px, findings = shifts_for(instrument, example, progress.part(0.1, 0.3))
    calibration = instrument.calibration
    if calibration and instrument.optics and instrument.pixel_nm:
        psfs = element_psfs(
            instrument.optics,
            detector,
            calibration.pose,
            defocus_nm=[0],
            pixel_nm=instrument.pixel_nm,
            on_progress=progress.part(0.9, 1),
        )
        fingerprint = psfs.sum(axis=(0, 1, 2))
    else:
        patch = brightest_patch(example, _FINGERPRINT_PATCH_PX)
        registered = register_elements(patch, shifts_px, progress.part(0.3, 1))
        fingerprint = sharpest_fingerprint(registered, detector)
    sigma = fingerprint_sigma(fingerprint, detector)
    findings["in_focus_sigma_pitches"] = sigma

    def apply(counts: Counts, progress: Progress, half: Counts | None) -> Image:
        registered = register_elements(counts, shifts_px, progress.part(0, 0.5))
        return in_focus_light(registered, detector, sigma, progress.part(0.5, 1))

    return Method(apply, findings, calibration)


def _deconvolving(
    recipe: Recipe, instrument: Instrument, flaws: Flaws, example: Counts, progress: Progress
) -> Method:
    # PyTorch takes seconds to import, and the other methods do without it.
    from reconstruction.ism.deconvolution import Deconvolution
    from reconstruction.ism.restrained import RestrainedDeconvolution, suits_the_network

    calibration = None
    efficiency = 1.0
    if instrument.bead_stack is None:
        calibration = instrument.calibration
        assert calibration
        psfs, findings = modelled_psfs(
            recipe, instrument, calibration, example, progress.part(0.1, 0.2)
        )
        efficiency = flaws.efficiency(psfs[0])
        psfs = psfs * flaws.gains  # which a bead's PSFs hold already
    elif example.ndim == instrument.bead_stack.ndim:
        psfs, slices = measured_stack_psf(instrument.bead_stack, len(example))
        findings = Findings(bead_slices=slices)
    else:
        psfs, slices = measured_psfs(instrument.bead_stack, recipe.object_planes)
        findings = Findings(bead_slices=slices)
    is_restrained = recipe.is_restrained and suits_the_network(psfs)
    kind = RestrainedDeconvolution if is_restrained else Deconvolution
    deconvolution = kind(
        psfs,
        iterations=1,  # until it is tuned
        exact=recipe.exact,
        upsampling=recipe.upsampling,
        regulariser=recipe.regulariser,
        memory_bytes=instrument.memory_bytes,
        dark=flaws.dark if flaws.dark.any() else None,
    )
    if isinstance(deconvolution, RestrainedDeconvolution):
        is_analog = bool(instrument.detector and instrument.detector.analog)
        findings |= deconvolution.learn_noise(example, analog=is_analog)
    else:
        tuning = progress.part(0.2, 1)
        findings |= _tune(deconvolution, recipe, example, instrument.tuning_px, tuning)
    findings["iterations"] = deconvolution.iterations
    findings["exact"] = deconvolution.exact
    findings["upsampling"] = deconvolution.upsampling

    def apply(counts: Counts, progress: Progress, half: Counts | None) -> Image:
        planes = deconvolution(counts, progress, half)
        return planes[0]

    def psfs_at_all_depths(progress: Progress) -> NDArray[np.float32]:
        if calibration is None:
            return psfs
        deep, _ = modelled_psfs(recipe, instrument, calibration, corner, progress, all_depths=True)
        return deep * flaws.gains

    corner = example[..., :1, :1, :].copy()  # so that the scan itself is not kept
    return Method(apply, findings, calibration, deconvolution, None, efficiency, psfs_at_all_depths)


def _tune(
    deconvolution: "Deconvolution",
    recipe: Recipe,
    example: Counts,
    patch_px: int,
    progress: Progress,
) -> Findings:
    """Set the iterations and the strength: as the recipe gives them, or else from the example."""
    from reconstruction.ism.tuning import best_iterations, best_strength

    findings = Findings()
    if isinstance(recipe.iterations, int):
        deconvolution.iterations = recipe.iterations
    else:
        rule = "halves" if recipe.iterations == "auto" else recipe.iterations
        updates = best_iterations(deconvolution, example, rule, patch_px, progress.part(0, 0.6))
        if recipe.regulariser:
            updates = max(_REGULARISED_FACTOR * updates, _LEAST_REGULARISED_UPDATES)
            updates = min(updates, _MOST_REGULARISED_UPDATES)
        deconvolution.iterations = updates
        findings["stopping_rule"] = rule
    if recipe.regulariser:
        strength = recipe.strength
        if strength is None:
            strength = best_strength(deconvolution, example, progress.part(0.6, 1))
        deconvolution.strength = strength
        findings["regulariser"] = recipe.regulariser
        findings["strength"] = strength
    return findings
