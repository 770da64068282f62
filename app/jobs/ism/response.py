"""The timing of a DFD scan, and the detector's response that goes with it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.calibrations import SavedResponse, read_calibration
from acquisition.errors import FileError, SettingsError
from acquisition.files.decays import Decays, Place, pulses_in
from acquisition.files.series import Series
from app.jobs.ism.count_rates import Counting
from app.jobs.ism.flaws import stated_number
from app.jobs.ism.options import LifetimeOptions, ResponseOptions
from app.jobs.report import Report, json_bytes
from app.jobs.request import Request
from app.rigs.editing import check_editable, save_in_rig
from app.rigs.files import load_rig, load_rig_of_kind
from app.rigs.previous import keep_previous
from reconstruction.errors import ReconstructionError
from reconstruction.lifetime.pulses import Pulses
from reconstruction.lifetime.response import Response
from reconstruction.lifetime.timing.scans import Timekeeper
from reconstruction.progress import Progress

_LEAST_BINS_PER_PULSE = 8
_LEAST_REMARKED_ERROR_NS = 0.02
_SHOWN_WIDTHS = 4  # on either side of the pulse
_SHOWN_DECADES = 5


@dataclass(frozen=True)
class TimedScans:
    """A file's decays, corrected for pile-up, with equally spaced pulses laid over each other."""

    decays: Decays
    pulses: Pulses
    counting: Counting
    path: Path

    @classmethod
    def of(
        cls,
        series: Series,
        laser_mhz: float | None,
        dead_time_ns: float | None = None,
        dwell_us: float | None = None,
    ) -> "TimedScans":
        decays = series.decays
        if decays is None and series.provenance.steps:
            source = series.provenance.steps[0].source
            raise FileError(f"{series.path} holds no decays, as no result does: use {source}")
        if decays is None:
            raise FileError(f"{series.path} holds no decays: it is not a scan in DFD mode")
        laser_mhz = laser_mhz or decays.laser_mhz
        if laser_mhz is None:
            raise SettingsError(
                f"{series.path} does not hold its laser frequency: give --laser-mhz"
            )
        decays = decays.at_rate(laser_mhz)
        pulses = pulses_in(decays.sequence)
        if decays.bins < _LEAST_BINS_PER_PULSE * pulses:
            raise FileError(f"{series.path} has {decays.bins} time bins, too few for a decay")
        laser_mhz *= decays.unfolded_bins / decays.bins
        counting = Counting.of(series, laser_mhz, dead_time_ns, dwell_us)
        timed = Pulses(laser_mhz, decays.bins, decays.sequence, pulses)
        return cls(decays, timed, counting, series.path)

    def counted(self, place: Place, rows: slice, columns: slice = slice(None)) -> NDArray[Any]:
        """The file's own counts. One NaN among them would spoil every sum and fit."""
        counts = self.decays.read(place, rows, columns)
        if counts.dtype.kind != "f" or np.isfinite(counts).all():
            return counts
        y, x, time_bin, element = np.argwhere(~np.isfinite(counts))[0].tolist()
        time, z, colour = place
        raise FileError(
            f"{self.path} holds NaN or infinite values (frame {time}, plane {z}, "
            f"line {y + (rows.start or 0)}, pixel {x + (columns.start or 0)}, bin {time_bin}, "
            f"channel {colour * self.decays.shape.elements + element})"
        )

    def read(self, place: Place, rows: slice, columns: slice = slice(None)) -> NDArray[Any]:
        return self.corrected(self.counted(place, rows, columns))

    def corrected(self, counts: NDArray[Any]) -> NDArray[Any]:
        """What `read` makes of the file's own counts."""
        return self.pulses.folded(self.counting.corrected(counts))

    def first_pulse_rad(self, place: Place) -> float | None:
        return self.pulses.first_rad(self.decays.trigger(place))


def response(request: Request[ResponseOptions]) -> Report:
    options = request.options
    overview = request.companion("_report.png")
    if options.rig:
        check_editable(options.rig)
        load_rig_of_kind(options.rig, "ism")
    with request.open(decays=True) as series:
        scans = TimedScans.of(series, options.laser_mhz, options.dead_time_ns, options.dwell_us)
        measured = _measure(request, series, scans, options.lifetime_ns, request.progress)
    saved = SavedResponse(
        laser_mhz=measured.laser_mhz,
        trigger_rad=measured.trigger_rad,
        error_ns=measured.error_ns,
        simulated=request.simulated,
        warnings=request.warnings,
        histograms=measured.histograms.T.round(6).tolist(),
    )
    found = {"source": series.path.name, "lifetime_ns": options.lifetime_ns, **saved.model_dump()}
    if options.rig:
        _check_fits(saved, series.path, options.rig)
    remarks = f"The response is {measured.width_ns:.2f} ns wide at half its height, as binned."
    if len(saved.histograms) > 1:
        remarks += f" The elements' responses lie within {np.ptp(measured.skews_ns):.2f} ns."
    if measured.error_ns >= _LEAST_REMARKED_ERROR_NS:
        remarks += f" It leaves lifetimes uncertain by {measured.error_ns:.2f} ns."
    title = f"{request.caption(series.path.name)}\n{remarks}"
    if options.rig:  # whose response may be in the very file that is about to be replaced
        keep_previous(options.rig, "response", saved)
    request.save(json_bytes(found, indent=None), {overview: _draw(title, measured)})
    if options.rig:
        save_in_rig(options.rig, {"response": request.out})
    return Report(found, remarks, overview)


def _check_fits(saved: SavedResponse, source: Path, rig: str) -> None:
    file = load_rig(rig)
    with_it = replace(file, rig=file.rig.model_copy(update={"response": saved}))
    if misfit := file.kind.misfit_in(with_it):
        raise FileError(f"{source} does not fit {rig}: {misfit}")


def _draw(title: str, measured: Response) -> bytes:
    from app.jobs.figures import page, png_of  # Matplotlib is slow to import

    bins, elements = measured.histograms.shape
    figure, (peak, tail, *delays) = page(title, 1, 2 if elements == 1 else 3)
    # The pulse may straddle the end of the period, so it is put a quarter of the way in.
    pulse_bin = int(measured.histograms.sum(axis=1).argmax())
    shown = np.roll(measured.histograms, bins // 4 - pulse_bin, axis=0)
    times_ns = (np.arange(bins) - bins // 4) * measured.period_ns / bins
    reach_ns = _SHOWN_WIDTHS * measured.width_ns + np.ptp(measured.skews_ns)
    near = abs(times_ns) <= reach_ns
    look = {"marker": "."} if elements == 1 else {"linewidth": 0.7}
    peak.plot(times_ns[near], shown[near], **look)
    name = "The response" if elements == 1 else "Each element's response"
    peak.set(title=name, xlabel="ns from the peak", ylabel="share in a bin")
    mean = shown.mean(axis=1) / shown.mean(axis=1).max()
    tail.semilogy(
        times_ns, np.where(mean > 0, mean, np.nan), marker=".", markersize=3, linewidth=0.7
    )
    tail.set(
        title="Its tail" if elements == 1 else "The tail of their mean",
        xlabel="ns from the peak",
        ylabel="share of the peak",
    )
    tail.set(xlim=times_ns[[0, -1]], ylim=(10.0**-_SHOWN_DECADES, 2))
    for axes in delays:
        axes.bar(range(elements), measured.skews_ns)
        axes.set(title="Delay against their mean", xlabel="element", ylabel="ns")
    return png_of(figure)


def timekeeper_for(
    request: Request[LifetimeOptions],
    series: Series,
    scans: TimedScans,
    elements: slice | list[int],
    colour: int,
) -> Timekeeper:
    """For these elements of one colour. With no response to be had, it estimates one."""
    response = response_for(request, series, scans, colour)
    return Timekeeper(response and response.of(elements), scans.pulses.folded_mhz, str(series.path))


def response_for(
    request: Request[LifetimeOptions], series: Series, scans: TimedScans, colour: int = 0
) -> Response | None:
    """From --irf, the rig or the recording itself, in that order, and folded as the scan is."""
    options = request.options
    if options.irf and options.irf.suffix.lower() != ".json":
        with request.open(options.irf, decays=True) as irf:
            # A frequency that the scan states also holds for a reference that states none.
            stated_mhz = irf.decays.laser_mhz if irf.decays else None
            laser_mhz = options.laser_mhz or stated_mhz or scans.decays.laser_mhz
            waiting = request.progress.part(0, 0)
            # The detector is the same, but the dwell need not be.
            dead_time_ns = options.dead_time_ns if stated_number(irf, "dwell_us") else None
            of_irf = TimedScans.of(irf, laser_mhz, dead_time_ns)
            unfolded = _measure(request, irf, of_irf, options.irf_lifetime_ns, waiting)
    elif found := _saved(series, options.irf, options.rig):
        name, saved = found
        request.use(name, saved)
        unfolded = from_saved(saved)
    else:
        return None
    _, detectors = unfolded.histograms.shape
    if scans.decays.shape.elements == 1 and detectors == request.channel_count > 1:
        unfolded = unfolded.of([(request.part.channel or 0) + colour])  # each has its own delay
    try:
        return scans.pulses.fitted(unfolded, scans.decays.shape.elements)
    except ReconstructionError as error:
        origin = options.irf or options.rig or series.path
        raise FileError(f"the response in {origin} does not fit {series.path}: {error}") from None


def from_saved(saved: SavedResponse) -> Response:
    histograms = np.array(saved.histograms, float).T
    histograms /= histograms.sum(axis=0)
    return Response(histograms, saved.laser_mhz, saved.trigger_rad, saved.error_ns)


def _saved(series: Series, irf: Path | None, rig: str | None) -> tuple[str, SavedResponse] | None:
    """A name for it, and the response."""
    if irf:
        return irf.name, read_calibration(SavedResponse, irf)
    of_rig = load_rig_of_kind(rig, "ism").detector_calibration.response if rig else None
    if of_rig:
        return f"the response of {rig}", of_rig
    if series.provenance.calibration.response:
        return f"the response in {series.path.name}", series.provenance.calibration.response
    return None


def _measure(
    request: Request[Any], series: Series, scans: TimedScans, lifetime_ns: float, progress: Progress
) -> Response:
    """From the first scan."""
    time, z, channel = np.argwhere(~series.blank[:1])[0].tolist()
    place = (time, z, channel // scans.decays.shape.elements)
    try:
        if len(scans.pulses.times_ns) > 1:
            raise ReconstructionError("its laser sequence has several unlike pulses")
        counts: Any = 0.0
        images = []
        for rows in scans.decays.slabs():
            slab = scans.read(place, rows)
            counts = counts + slab.sum(axis=(0, 1), dtype=float)
            images.append(slab.sum(axis=2, dtype=np.float32))
            progress(rows.stop / series.shape.y)
        request.warn(*scans.counting.warnings(np.concatenate(images)))
        laser_mhz = scans.pulses.folded_mhz
        return Response.measured(counts, laser_mhz, scans.first_pulse_rad(place), lifetime_ns)
    except ReconstructionError as error:
        raise FileError(f"{series.path} gives no response: {error}") from None
