"""What a file and the options together say about its scans, one colour at a time."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from acquisition.calibrations import DetectorCalibration
from acquisition.errors import FileError, SettingsError
from acquisition.files.parts import part_of
from acquisition.files.provenance import Colour, Provenance
from acquisition.files.series import Series
from acquisition.optics import KnownOptics
from acquisition.validation import flag
from app.jobs.gaps import bridged
from app.jobs.ism.choosing import Place, best_place
from app.jobs.ism.detector import detector_found, detector_of, element_counts
from app.jobs.ism.flaws import dead_share, known_dark
from app.jobs.ism.options import PINHOLES, ReconstructOptions
from app.jobs.limits import check_fits
from app.jobs.part import Part
from app.jobs.request import Request
from app.rigs.files import load_rig_of_kind
from reconstruction.ism.calibration import remove_dark_offsets
from reconstruction.ism.detectors import Detector, DetectorPose
from reconstruction.ism.flaws import Flaws
from reconstruction.ism.methods import Instrument, Method
from reconstruction.ism.optics import Optics, usual_refractive_index
from reconstruction.ism.recipe import DECONVOLVING
from reconstruction.progress import Progress

_BYTES_PER_COUNT = 12  # as read, as corrected and as reassigned
_MOST_WORKING_BYTES = 700e6  # larger tiles are no faster
_STACK_TUNING_PX = 96  # a stack has many slices to tune on, so a smaller patch will do
_LEAST_SIDE_PX = 8
_SAME_PIXELS_WITHIN = 0.03


@dataclass(frozen=True)
class ColourScans:
    """One colour's scans, as counts that are zero where no light fell."""

    series: Series
    channels: range  # of all its elements
    excluded: tuple[int, ...]  # elements
    instrument: Instrument
    as_stacks: bool  # whether a scan is (z, y, x, element), and not one slice
    label: str  # to add to its channels' names
    detector: Detector | None  # with all its elements
    offsets: NDArray[np.float64] | None  # of analog elements, if they are known
    chosen: Place | None = None  # the best scan, once it has been looked for
    on_giving_up: Callable[[], None] | None = None  # given if that search is to be cut short
    model: "ColourScans | None" = None  # at the position that all alike ones are set up on
    pulse: int | None = None  # of an interleaved scan, if it is the light of only that one

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Whether the scan at each (t, z) is missing."""
        return np.logical_or.reduce(self.series.blank[:, :, self.channels], axis=-1)

    def lacks(self, place: Place) -> bool:
        """Whether that scan is missing. A stack is there if any of its slices is."""
        time, z = place
        by_slice = self.series.blank[time][:, self.channels].any(axis=-1)
        return bool(by_slice.all() if self.as_stacks else by_slice[z])

    def scan(self, time: int, z: int) -> NDArray[Any]:
        if not self.as_stacks:
            return self._counts(self.series, time, z)
        unbroken = bridged(self.series)
        return np.stack([self._counts(unbroken, time, depth) for depth in range(unbroken.shape.z)])

    def half(self, time: int, z: int) -> NDArray[Any] | None:
        """The photons of every other time bin, if the file has them apart."""
        if self.series.read_half is None or self.as_stacks:
            return None
        return self._elements_last(self.series.read_half(time, z))

    def example(self, progress: Progress) -> NDArray[Any]:
        """The scan that a method is set up on."""
        scans = self.model or self
        return scans.scan(*scans.best_place(progress))

    def best_place(self, progress: Progress) -> Place:
        usable = ~self.blank
        if self.as_stacks:
            slices = usable.sum(axis=1)
            usable[slices < slices.max()] = False
        read = partial(self._counts, self.series)
        return self.chosen or best_place(usable, read, self.instrument, progress, self.on_giving_up)

    def _counts(self, series: Series, time: int, z: int) -> NDArray[Any]:
        values = self._elements_last(series.finite(time, z))
        detector = self.instrument.detector
        if self.offsets is not None:
            return np.subtract(values, self.offsets, dtype=np.float32).clip(0)
        if detector and detector.analog:
            return remove_dark_offsets(values)
        return values if values.dtype.kind == "u" else np.maximum(values, 0)

    def _elements_last(self, images: NDArray[Any]) -> NDArray[Any]:
        own = images[self.channels.start : self.channels.stop]
        if self.excluded:
            own = np.delete(own, self.excluded, axis=0)
        return np.moveaxis(own, 0, -1)


def colours_of(
    request: Request[Any], series: Series, options: ReconstructOptions, elements: int | None = None
) -> list[ColourScans]:
    """All share one series, whose provenance holds what the options say of the instrument.

    With no detector array, each so many `elements` are a colour, and by default all are one.
    """
    options = request.of_chosen_channel(options, "excitation_nm", "emission_nm")
    if options.rig:
        series = _with_rig(series, options.rig)
    if options.pixel_nm:
        pixel_um = options.pixel_nm / 1e3
        series = replace(series, pixel_size_um=(pixel_um, pixel_um))
    detector = detector_of(series, options)
    elements = detector.elements if detector else elements or series.shape.channel
    groups = [range(first, first + elements) for first in range(0, series.shape.channel, elements)]
    series = _with_optics(series, options, groups)
    as_stacks = _as_stacks(request, series, options)
    _check_size(series, options, as_stacks)
    instrument = _instrument(series, options, detector, as_stacks)
    dark = known_dark(request, series, options, detector) if detector else None
    dark = None if dark is None else np.delete(dark, options.exclude)
    is_analog = detector is not None and detector.analog
    if dark is not None and not is_analog:
        instrument = replace(instrument, dark=dark)
    on_giving_up = None
    if request.on_demand:
        on_giving_up = partial(
            request.warn,
            f"{series.path.name}: None of the scans that this preview looked at calibrates the "
            "detector well. The job looks at all of them, so its result may differ.",
        )
    colours = []
    for channels in groups:
        colour = series.provenance.colour_of(channels.start)
        optics = _optics(series, options, series.provenance.optics_of(channels.start))
        scans = ColourScans(
            series=series,
            channels=channels,
            excluded=options.exclude,
            instrument=replace(instrument, optics=optics),
            as_stacks=as_stacks,
            detector=detector,
            offsets=dark if is_analog else None,
            label=f" {colour.name}" if colour and len(groups) > 1 else "",
            on_giving_up=on_giving_up,
        )
        colours.append(_with_beads(request, scans, options) if options.psf_stack else scans)
    return colours


def instrument_found(colour: ColourScans) -> dict[str, object]:
    """The detector and the optics that were used, as a result lists them."""
    optics = colour.instrument.optics
    stated = colour.series.provenance.optics_of(colour.channels.start)
    return {
        **detector_found(colour.detector),
        "optics": asdict(optics) if optics else stated.model_dump(),
    }


def note_saved_pose(request: Request[Any], rig_name: str | None, method: Method) -> None:
    """A simulated rig's calibration makes the result simulated, if it was fallen back on."""
    if rig_name and method.parameters.get("calibration") == "saved":
        rig = load_rig_of_kind(rig_name, "ism")
        if rig.detector_calibration.pose:
            request.use(f"the calibration of {rig_name}", Provenance(simulated=rig.simulated))


def _with_rig(series: Series, name: str) -> Series:
    rig = load_rig_of_kind(name, "ism")
    facts = series.provenance
    pose = rig.detector_calibration.pose or facts.calibration.pose
    line = series.extras.get("laser_line")  # if the recording lacks that line's wavelengths
    return series.with_facts(
        optics=facts.optics.laid_over(rig.optics_of_line(line if isinstance(line, int) else 1)),
        calibration=DetectorCalibration(pose=pose, response=facts.calibration.response),
    )


def _with_optics(series: Series, options: ReconstructOptions, groups: list[range]) -> Series:
    """With a colour for each group of channels, and the given optics in place of the stored."""
    facts = series.provenance
    for name in ("excitation_nm", "emission_nm"):
        if len(getattr(options, name)) not in (0, len(groups)):
            raise SettingsError(
                f"{series.path} has {len(groups)} colour(s): give {flag(name)} one value each"
            )
    colours = []
    for number, channels in enumerate(groups):
        given = KnownOptics(
            excitation_nm=options.excitation_nm[number] if options.excitation_nm else None,
            emission_nm=options.emission_nm[number] if options.emission_nm else None,
            na=options.na,
            refractive_index=options.refractive_index,
        )
        colour = facts.colour_of(channels.start) or Colour(name=f"colour {number + 1}")
        optics = given.laid_over(colour.optics).laid_over(facts.optics)
        colours.append(colour.model_copy(update={"optics": optics}))
    if not facts.colours and len(groups) == 1:
        return series.with_facts(optics=colours[0].optics)
    if not facts.colours and facts.optics.excitation_nm and not options.excitation_nm:
        series = series.warned(
            f"{series.path.name}: It holds only one set of wavelengths, which all its colours "
            "were given. Name each one's with --excitation-nm and --emission-nm."
        )
    numbers = tuple(number for number, channels in enumerate(groups) for _ in channels)
    return series.with_facts(
        optics=colours[0].optics, colours=tuple(colours), colour_of_channel=numbers
    )


def _as_stacks(request: Request[Any], series: Series, options: ReconstructOptions) -> bool:
    if options.method != "mid" or series.shape.z == 1:
        return False
    name = series.path.name
    if series.provenance.is_uneven:
        request.warn(f"{name}: Its slices are unevenly spaced, so each was deconvolved alone.")
    elif series.provenance.z_step_um is None:
        request.warn(f"{name}: It states no z step, so each slice was deconvolved alone.")
    if series.provenance.z_step_um is None:
        return False
    if series.blank.any():
        request.warn(
            f"{name}: Its stacks were deconvolved with each gap bridged by interpolation, so the "
            "slices next to a blank one are less certain."
        )
    return True


def _instrument(
    series: Series, options: ReconstructOptions, detector: Detector | None, as_stacks: bool
) -> Instrument:
    """All but the optics, which each colour has of its own."""
    facts = series.provenance
    pose = facts.calibration.pose
    instrument = Instrument(
        detector=detector.without(set(options.exclude)) if detector else None,
        z_step_nm=facts.z_step_um * 1e3 if facts.z_step_um else None,
        saved_pose=DetectorPose(**pose.model_dump()) if pose else None,
    )
    if options.ideal_detector and instrument.detector:
        instrument = replace(instrument, flaws=Flaws.none(instrument.detector.elements))
    elif options.method not in PINHOLES:
        instrument = replace(instrument, dead_share=dead_share(series, options, detector))
    if series.pixel_size_um:
        y_um, x_um = series.pixel_size_um
        instrument = replace(instrument, pixel_nm=(y_um * 1e3, x_um * 1e3))
    memory_bytes = psutil.virtual_memory().available / 3
    if as_stacks:
        return replace(instrument, memory_bytes=memory_bytes, tuning_px=_STACK_TUNING_PX)
    return replace(instrument, memory_bytes=min(memory_bytes, _MOST_WORKING_BYTES))


def _optics(series: Series, options: ReconstructOptions, stated: KnownOptics) -> Optics | None:
    """None if too little is known, and the method can do without."""
    needed = {
        "excitation_nm": stated.excitation_nm,
        "emission_nm": stated.emission_nm,
        "na": stated.na,
        "pixel_nm": series.pixel_size_um,
    }
    lacking = [name for name, value in needed.items() if value is None]
    is_modelled = options.method in DECONVOLVING or options.aberrations or options.element_shape
    if lacking and is_modelled and not options.psf_stack:
        what = "its pixel size, which" if lacking == ["pixel_nm"] else "all the calibration that"
        raise SettingsError(
            f"{series.path} does not hold {what} {options.method} needs: "
            f"give {', '.join(map(flag, lacking))}"
        )
    if stated.excitation_nm is None or stated.emission_nm is None or stated.na is None:
        return None
    index = stated.refractive_index
    if index is None:
        index = usual_refractive_index(stated.na)
    aberrations = tuple(options.aberrations.items())
    return Optics(stated.excitation_nm, stated.emission_nm, stated.na, index, aberrations)


def _check_size(series: Series, options: ReconstructOptions, as_stacks: bool) -> None:
    shape = series.shape
    if options.method not in PINHOLES and min(shape.image) < _LEAST_SIDE_PX:
        raise FileError(f"{series.path} is too small to reconstruct: {shape.y} x {shape.x} pixels")
    check_fits(series, _BYTES_PER_COUNT * shape.channel * (shape.z if as_stacks else 1))


def _with_beads(
    request: Request[Any], colour: ColourScans, options: ReconstructOptions
) -> ColourScans:
    with request.open(options.psf_stack, elements=element_counts(options)) as beads:
        if beads.shape.channel > colour.series.shape.channel and request.part.channel is not None:
            same_colour = Part(channel=request.part.channel)
            beads = part_of(beads, same_colour.cut_of(beads, len(colour.channels)))
        if beads.shape.channel != colour.series.shape.channel:
            raise FileError(f"{beads.path} must be a z-stack with the same channels as the scan")
        ours, theirs = colour.series.pixel_size_um, beads.pixel_size_um
        if ours and theirs and not np.allclose(ours, theirs, rtol=_SAME_PIXELS_WITHIN):
            raise FileError(
                f"{beads.path} has pixels of {theirs[1] * 1e3:.1f} nm, "
                f"and the scan {ours[1] * 1e3:.1f} nm"
            )
        _check_size(beads, options, as_stacks=True)
        bead_scans = replace(colour, series=beads, as_stacks=True)
        unbroken = np.flatnonzero(~bead_scans.blank.any(axis=1))
        if not len(unbroken):
            raise FileError(f"{beads.path} lacks slices, so it gives no PSFs: record it again")
        stack = bead_scans.scan(int(unbroken[0]), 0).astype(np.float32)
        if colour.as_stacks and _runs_the_other_way(beads, colour.series):
            stack = stack[::-1]
    return replace(colour, instrument=replace(colour.instrument, bead_stack=stack))


def _runs_the_other_way(beads: Series, scan: Series) -> bool:
    """Whether the bead's slices go against those of a stack. They must be as far apart."""
    theirs, ours = beads.provenance, scan.provenance
    assert ours.depths_um and ours.z_step_um
    step_um = theirs.z_step_um
    if not theirs.depths_um or abs((step_um or 0) / ours.z_step_um - 1) > _SAME_PIXELS_WITHIN:
        stated = f"has steps of {step_um:g} µm" if step_um else "states no even z step"
        raise FileError(
            f"{beads.path} {stated}, and mid needs the {ours.z_step_um:g} µm of {scan.path} "
            "to deconvolve it in 3D"
        )
    return (theirs.depths_um[1] > theirs.depths_um[0]) != (ours.depths_um[1] > ours.depths_um[0])
