"""From a recording to the activity of its neurons. It is read twice, and never held whole."""

import csv
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.neurons.access import TRACE_CHANNELS
from acquisition.files.results import RESULT_GROUP, new_hdf5_result
from acquisition.files.series import Series, for_each_plane
from app.jobs.limits import check_fits, check_not_elements
from app.jobs.neurons.figures import MOST_TRACES, draw_activity
from app.jobs.neurons.offers import LEAST_FRAMES, dark_level
from app.jobs.neurons.old_survey import Survey, least_bytes_per_px, read_out, survey_of
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.scratch import ScratchTable
from app.jobs.request import STACKS, Report, Request
from reconstruction.filters import Image, blur, resized
from reconstruction.neurons.finding import DIAMETER_PER_SIGMA, relative_change
from reconstruction.neurons.groups import correlated_groups
from reconstruction.progress import Progress

_ONE_MOVIE = STACKS | dict.fromkeys("?ZC", "T")  # a lone axis is time, whatever it is called
_LEAST_SIDE_PX = 8
_BIN_S = 0.2
_BIN_FRAMES_WITHOUT_RATE = 2
_BYTES_PER_VALUE = 24  # in the scratch files, the result and the CSV together
_MOST_CORRELATED = 300
_MOST_CORRELATED_BINS = 50_000
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class _Activity:
    """The neurons that are kept, best first."""

    order: list[int]  # their rows in the tables
    fluorescence: ScratchTable
    dff: ScratchTable
    datasets: dict[str, NDArray[Any]]  # all that is small enough for memory
    offset: float


def traces(request: Request[TraceOptions]) -> Report:
    options, progress = request.options, request.progress
    with request.open(usual=_ONE_MOVIE) as series, ExitStack() as files:
        names = [request.companion(ending) for ending in (".csv", "_neurons.csv", "_overview.png")]
        check_not_elements(series, "traces")
        _check_size(series)
        frames = series.shape.t
        if options.rate_hz:
            series = _at_rate(request, series, options.rate_hz)
        _warn(request, series)
        bin_frames = _bin_frames(series)
        survey = survey_of(series, options, bin_frames, progress.part(0, 0.6))
        request.expect(_BYTES_PER_VALUE * sum(survey.counts) * frames)
        by_time, by_neuron, picture, result = files.enter_context(request.saving(names))
        own, neuropil = (
            ScratchTable(files.enter_context(tempfile.TemporaryFile(dir=result.parent)), frames)
            for _ in range(2)
        )
        read_out(series, survey, own, neuropil, progress.part(0.6, 0.9))
        offset = _offset(series, survey.mean, options.offset)
        snr = _to_dff(series, survey, own, neuropil, offset, bin_frames, progress.part(0.9, 0.94))
        order = np.argsort(-snr)[: np.count_nonzero(snr >= options.min_snr)].tolist()
        datasets = _datasets(series, survey, snr, order)
        datasets |= _groups(neuropil, order, frames // bin_frames, progress.part(0.94, 0.95))
        activity = _Activity(order, own, neuropil, datasets, offset)
        report = _report(series, survey, activity, bin_frames, names[-1])
        _store(request.with_step(_as_shown(series), report), activity, result, progress)
        _write_traces(series, activity, by_time, progress.part(0.95, 1))
        _write_neurons(datasets, by_neuron)
        best = [activity.dff.read(neuron) for neuron in order[:MOST_TRACES]]
        title = f"{request.caption(series.path.name)}\n{report.remarks}"
        picture.write_bytes(draw_activity(title, datasets, best))
    return report


def _check_size(series: Series) -> None:
    shape = series.shape
    if shape.t < LEAST_FRAMES or min(shape.image) < _LEAST_SIDE_PX:
        raise FileError(
            f"{series.path} has {shape.t} time points of {shape.y} x {shape.x}, and traces need "
            f"at least {LEAST_FRAMES} of {_LEAST_SIDE_PX} x {_LEAST_SIDE_PX}"
        )
    check_fits(series, least_bytes_per_px(series))


def _at_rate(request: Request[TraceOptions], series: Series, rate_hz: float) -> Series:
    """The rate is that of the file's time points, before any were left out or summed."""
    numbers = np.array(request.part.first_times(series.shape.t))
    return series.with_facts(times_s=for_each_plane(numbers / rate_hz, series.shape))


def _warn(request: Request[TraceOptions], series: Series) -> None:
    name = series.path.name
    if series.blank[:, :, 0].any():
        request.warn(f"{name}: A neuron's trace is NaN wherever its plane is blank.")
    if series.provenance.inferred_planes:
        request.warn(f"{name}: No neurons were looked for in its inferred planes.")
    if series.provenance.staggered:
        request.use(f"the alignment in {name}", series.provenance.staggered.alignment)


def _bin_frames(series: Series) -> int:
    """How many frames are averaged while neurons are looked for."""
    times_s = series.provenance.start_times_s
    period_s = 0 if times_s is None else np.median(np.diff(times_s))
    wanted = round(_BIN_S / period_s) if period_s > 0 else _BIN_FRAMES_WITHOUT_RATE
    return max(1, min(wanted, series.shape.t // LEAST_FRAMES))


def _offset(series: Series, mean: Image, given: float | None) -> float:
    """What an image reads in the dark: as given or measured, or else the darkest of the image."""
    of_one_frame = dark_level(series) if given is None else given
    if of_one_frame is not None:
        return series.provenance.summed_frames * of_one_frame
    lit = np.array([blur(image, 1) for image in mean])[mean != 0]
    return float(np.quantile(lit, 0.001)) if len(lit) else 0.0


def _planes(survey: Survey) -> NDArray[np.intp]:
    """Of each neuron."""
    return np.repeat(np.arange(len(survey.counts)), survey.counts)


def _to_dff(
    series: Series,
    survey: Survey,
    own: ScratchTable,
    neuropil: ScratchTable,
    offset: float,
    bin_frames: int,
    progress: Progress,
) -> NDArray[np.float64]:
    """Put each neuron's ΔF/F in the place of its neuropil, and return their SNRs."""
    planes = _planes(survey)
    snr = np.zeros(len(planes))
    for neuron, plane in enumerate(planes):
        progress(neuron / len(planes))
        blank = series.blank[:, plane, 0]
        light, around = own.read(neuron), neuropil.read(neuron)
        dff = np.full_like(light, np.nan)
        dff[~blank], snr[neuron] = relative_change(
            light[~blank], around[~blank], offset, bin_frames
        )
        light[blank] = np.nan
        own.write(neuron, light)
        neuropil.write(neuron, dff)
    return snr


def _datasets(
    series: Series, survey: Survey, snr: NDArray[np.float64], order: list[int]
) -> dict[str, NDArray[Any]]:
    numbers = np.zeros(len(snr), np.int32)  # from 1 for those that are kept
    numbers[order] = np.arange(len(order)) + 1
    by_plane = np.split(numbers, np.cumsum(survey.counts)[:-1])
    labels = [
        np.append(0, own)[neurons.labels]
        for own, neurons in zip(by_plane, survey.neurons, strict=True)
    ]
    planes = _planes(survey)[order]
    centres_px = np.concatenate([neurons.centres_px for neurons in survey.neurons])[order]
    datasets = {
        "snr": snr[order],
        "plane": planes,
        "centre_px": centres_px,
        "labels": np.array(labels),
        "mean_image": survey.mean,
        "shift_px": survey.shifts_px,
    }
    facts = series.provenance
    if facts.start_times_s is not None:
        datasets["time_s"] = facts.start_times_s
    if facts.triggers is not None:
        datasets["trigger"] = facts.triggers
    if facts.depths_um and series.pixel_size_um:
        datasets["position_um"] = _positions_um(series, planes, centres_px)
    return datasets


def _positions_um(series: Series, planes: NDArray[Any], centres_px: NDArray[Any]) -> NDArray[Any]:
    """As (z, y, x), on plane 0's grid."""
    facts = series.provenance
    assert facts.depths_um and series.pixel_size_um
    if facts.staggered:
        matrices = np.array([plane.matrix for plane in facts.staggered.alignment.planes])
        y_px, x_px = centres_px.T
        points = np.column_stack([x_px, y_px, np.ones(len(planes))])
        x_px, y_px, _ = np.einsum("nij,nj->in", matrices[planes % facts.staggered.count], points)
        centres_px = np.column_stack([y_px, x_px])
    return np.column_stack([np.take(facts.depths_um, planes), centres_px * series.pixel_size_um])


def _groups(
    dff: ScratchTable, order: list[int], bins: int, progress: Progress
) -> dict[str, NDArray[Any]]:
    best = order[:_MOST_CORRELATED]
    binned = np.zeros((len(best), min(bins, _MOST_CORRELATED_BINS)), np.float32)
    for rank, neuron in enumerate(best):
        progress(rank / len(best))
        trace = dff.read(neuron)
        # At its own mean, a gap adds nothing to a correlation.
        trace[np.isnan(trace)] = np.nanmean(trace)
        binned[rank] = resized(trace[None], (1, len(binned[rank])))
    correlation, groups = correlated_groups(binned)
    return {"correlation": correlation, "group": np.pad(groups, (0, len(order) - len(best)))}


def _report(
    series: Series, survey: Survey, activity: _Activity, bin_frames: int, overview: Path
) -> Report:
    neurons = len(activity.order)
    groups = int(activity.datasets["group"].max(initial=0))
    shift_px = float(abs(survey.shifts_px).max())
    found = {
        "method": "traces",
        "neurons": neurons,
        "groups": groups,
        "diameter_px": survey.sigma_px * DIAMETER_PER_SIGMA,
        "bin_frames": bin_frames,
        "largest_shift_px": shift_px,
    }
    remarks = f"{neurons} active neurons in {groups} groups. Motion: up to {shift_px:.1f} px."
    if series.shape.channel > 1:
        remarks += (
            f" Of its {series.shape.channel} channels, only the first was read: "
            "--channel chooses another."
        )
    return Report(found, remarks, overview)


def _as_shown(series: Series) -> Series:
    """For the provenance of the movie that the result opens as, whose images are not stored."""
    return series.with_channels([(name, [0]) for name in TRACE_CHANNELS], series.read)


def _store(shown: Series, activity: _Activity, path: Path, progress: Progress) -> None:
    with new_hdf5_result(shown, path) as transaction:
        file = transaction.file
        file.attrs["provenance"] = file[RESULT_GROUP].attrs["provenance"]
        file.attrs["offset"] = activity.offset
        file.update(activity.datasets)
        if shown.pixel_size_um:
            file["mean_image"].attrs["pixel_size_um"] = shown.pixel_size_um
        for name, table in (("fluorescence", activity.fluorescence), ("dff", activity.dff)):
            dataset = file.create_dataset(name, (len(activity.order), shown.shape.t), np.float32)
            dataset.attrs["axes"] = "neuron,time"
            for rank, neuron in enumerate(activity.order):
                progress.heartbeat()
                dataset[rank] = table.read(neuron)
                if transaction.error:
                    raise transaction.error


def _write_traces(series: Series, activity: _Activity, path: Path, progress: Progress) -> None:
    frames, count = series.shape.t, len(activity.order)
    clock = "time_s" if "time_s" in activity.datasets else "frame"
    moments = activity.datasets.get("time_s", np.arange(frames))
    formats = ["%.10g"] + ["%.4g"] * count
    with path.open("w", newline="", encoding="utf-8") as text:
        csv.writer(text).writerow([clock, *(f"neuron_{rank + 1}" for rank in range(count))])
        for first in range(0, frames, _ROWS_AT_ONCE):
            progress(first / frames)
            times = range(first, min(first + _ROWS_AT_ONCE, frames))
            columns = [activity.dff.read(neuron, times) for neuron in activity.order]
            table = np.column_stack([moments[times], *columns])
            np.savetxt(text, table, fmt=formats, delimiter=",", newline="\r\n")


def _write_neurons(datasets: dict[str, NDArray[Any]], path: Path) -> None:
    y_px, x_px = datasets["centre_px"].T.round(2)
    columns = {
        "neuron": range(1, len(y_px) + 1),
        "plane": datasets["plane"],
        "y_px": y_px,
        "x_px": x_px,
        "snr": datasets["snr"].round(1),
        "group": datasets["group"],
    }
    with path.open("w", newline="", encoding="utf-8") as text:
        csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
