"""From a recording to the activity of its neurons. It is read twice, and never held whole."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons, Source
from acquisition.files.neurons.writing import MovieFacts, as_shown, write_neurons
from acquisition.files.results import ExtraDatasets, writing_results
from app.jobs.neurons import csv_tables, report
from app.jobs.neurons.activity import Activity
from app.jobs.neurons.cells import Cells, find_cells, read_cells
from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.events import events_file
from app.jobs.neurons.figures import MOST_TRACES, draw_activity
from app.jobs.neurons.grouping import MOST_CORRELATED, groups_of
from app.jobs.neurons.offset import NoiseSample, Offset, check_below, offset_of
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.preparing import Prepared, prepare, source_of
from app.jobs.neurons.responses import trials_of
from app.jobs.neurons.resting import check_has_good_frames
from app.jobs.neurons.reuse import reused
from app.jobs.neurons.rows import Rows
from app.jobs.neurons.saturation import Saturation
from app.jobs.neurons.source import ONE_MOVIE
from app.jobs.neurons.survey import Survey, survey_of
from app.jobs.report import Report
from app.jobs.request import Request
from reconstruction.progress import Progress
from reconstruction.threads import on_one_thread

_BY_TIME, _BY_NEURON, _TRIALS = ".csv", "_neurons.csv", "_trials.csv"
_OVERVIEW, _CORRECTED = "_overview.png", "_corrected.ome.tif"
_BYTES_PER_VALUE = 36  # in the scratch files, the result and the CSV together
_BYTES_PER_PX = 12  # of the mean image and the labels


@on_one_thread()
def traces(request: Request[TraceOptions]) -> Report:
    options = request.options
    progress = request.progress.part(0, 0.7 if options.corrected else 1)
    with_ratio = options.ratio_channel is not None
    with request.open(usual=ONE_MOVIE, every_channel=with_ratio) as opened, ExitStack() as held:
        prepared = prepare(request, opened, progress.part(0, 0.02))
        series, timeline = prepared.series, prepared.timeline
        names = _companions(request, prepared)
        movie_bytes = np.float32().nbytes * math.prod(series.shape) if options.corrected else 0
        *hidden, result = held.enter_context(request.saving(list(names.values())))
        paths = dict(zip(names, hidden, strict=True))

        saturation, surveying = Saturation(), progress.part(0.02, 0.45)
        survey, offsets = _survey(request, prepared, saturation, result.parent, surveying)
        movie = held.enter_context(survey).movie
        _check_offsets(options, movie, saturation.top)
        check_has_good_frames(prepared.resting, movie.good)
        source = source_of(request, prepared, *offsets)
        cells, given = _cells(request, prepared, survey, result.parent, progress.part(0.45, 0.85))
        held.enter_context(cells)
        survey.binned.close()
        traces_bytes = _BYTES_PER_VALUE * len(cells.planes) * timeline.frames
        inputs_bytes = np.float32().nbytes * sum(each.samples for each in series.inputs.values())
        request.expect(traces_bytes + inputs_bytes + _BYTES_PER_PX * movie.mean.size + movie_bytes)
        activity = held.enter_context(Activity(cells, movie, timeline, source, result.parent))
        activity.measure(range(len(cells.planes)), progress.part(0.85, 0.92))
        if given is None:
            shape = (series.shape.z, *series.shape.image)
            rows = Rows.best_first(cells, activity, shape, timeline.frames, options.min_snr)
        else:
            rows = Rows.as_numbered(given, activity, timeline.frames)

        count = len(rows.neurons)
        first = _counted(range(count)[:MOST_CORRELATED], progress.part(0.92, 0.93))
        correlation, groups = groups_of(
            map(rows.trusted_dff, first), timeline, movie.shifts_px, movie.motion_left_px
        )
        neurons = replace(rows.neurons, group=np.pad(groups, (0, count - len(groups))))
        trials = None
        if prepared.conditions:
            every = map(rows.trusted_dff, _counted(range(count), progress.part(0.93, 0.94)))
            trials = trials_of(prepared.conditions, timeline, every, count)

        said = report.report_of(
            request, prepared, movie, offsets, saturation, cells, neurons, trials
        )
        said = replace(said, overview=names[_OVERVIEW])
        write_neurons(
            result,
            request.with_step(as_shown(series, prepared.channel), said),
            _facts(survey, offsets[0], source),
            neurons,
            map(rows.traces, _counted(range(count), progress.part(0.94, 0.96))),
            correlation=correlation,
            trials=trials,
            with_ratio=with_ratio,
        )
        _write_tables(NeuronResult(result), paths, progress.part(0.96, 0.99))
        best = sorted(rows.cells, key=lambda row: -neurons.snr[row])[:MOST_TRACES]
        shown = {row: activity.dff(rows.cells[row]) for row in best}
        title = f"{request.caption(series.path.name)}\n{said.remarks}"
        picture = draw_activity(title, movie, timeline, neurons, shown, correlation, trials)
        paths[_OVERVIEW].write_bytes(picture)
        if options.corrected:
            _write_corrected(request, movie, paths[_CORRECTED], request.progress.part(0.7, 1))
    return said


def _companions(request: Request[TraceOptions], prepared: Prepared) -> dict[str, Path]:
    """The files that go beside the result, by their endings."""
    endings = [_BY_TIME, _BY_NEURON, _OVERVIEW]
    if prepared.conditions:
        endings.append(_TRIALS)
    if request.options.corrected:
        endings.append(_CORRECTED)
    names = {ending: request.companion(ending) for ending in endings}
    if events := events_file(request.options):
        for name in names.values():
            if name.exists() and name.samefile(events):
                raise FileError(f"{name} holds the events; choose another name for the result")
    return names


def _survey(
    request: Request[TraceOptions],
    prepared: Prepared,
    saturation: Saturation,
    folder: Path,
    progress: Progress,
) -> tuple[Survey, tuple[Offset, Offset | None]]:
    """The first reading, and the offsets of the channel and of the ratio's."""
    options, series, channel = request.options, prepared.series, prepared.channel
    sample = NoiseSample(series, channel) if options.offset is None else None

    def on_frame(time: int, plane: int, raw_image: NDArray[Any]) -> None:
        saturation.on_frame(time, plane, raw_image)
        if sample:
            sample.on_frame(time, plane, raw_image)

    survey = survey_of(
        series,
        channel,
        still=options.still,
        folder=folder,
        progress=progress,
        on_frame=on_frame,
    )
    if survey.movie.unseen_shares:  # borders would pass for noise
        series, sample = survey.movie.without_borders(), None
    of_ratio = None
    if options.ratio_channel is not None:
        of_ratio = offset_of(series, options.ratio_channel, options.ratio_offset)
    return survey, (offset_of(series, channel, options.offset, sample), of_ratio)


def _check_offsets(options: TraceOptions, movie: CorrectedMovie, highest: float) -> None:
    """`highest` is of the channel that is read. Of the ratio's, the mean image must do."""
    check_below("--offset", options.offset, movie.series, highest)
    if options.ratio_channel is not None and options.ratio_offset is not None:
        means = [movie.mean_of(plane, options.ratio_channel) for plane in range(len(movie.mean))]
        check_below("--ratio-offset", options.ratio_offset, movie.series, float(np.max(means)))


def _cells(
    request: Request[TraceOptions],
    prepared: Prepared,
    survey: Survey,
    folder: Path,
    progress: Progress,
) -> tuple[Cells, Neurons | None]:
    """The second reading. Cells that are reused come with their table."""
    if prepared.earlier is None:
        return find_cells(survey, request.options, folder, progress), None
    given = reused(prepared.earlier, prepared.series, survey.mean)
    planes, footprints = given.plane[given.accepted], given.footprints[given.accepted_rows]
    return read_cells(survey.movie, survey.mean, planes, footprints, folder, progress), given


def _counted(rows: range, progress: Progress) -> Iterator[int]:
    for row in rows:
        progress(row / len(rows))
        yield row


def _facts(survey: Survey, offset: Offset, source: Source) -> MovieFacts:
    movie = survey.movie
    return MovieFacts(
        mean_image=movie.mean,
        shift_px=movie.shifts_px,
        motion_left_px=movie.motion_left_px,
        spoilt=movie.spoilt,
        stretches=survey.stretches,
        offset=float(offset.counts.mean()),
        offset_source=offset.sentence,
        source=source,
        store_motion=movie.store,
    )


def _write_tables(result: NeuronResult, paths: dict[str, Path], progress: Progress) -> None:
    csv_tables.write_traces(result, "dff", paths[_BY_TIME], progress.part(0, 0.9))
    csv_tables.write_neurons(result, paths[_BY_NEURON])
    if _TRIALS in paths:
        csv_tables.write_trials(result, paths[_TRIALS], progress.part(0.9, 1))


def _write_corrected(
    request: Request[TraceOptions], movie: CorrectedMovie, path: Path, progress: Progress
) -> None:
    remarks = (
        "This is the movie with its motion undone. What had left the field reads as the mean image."
    )
    step = Report({"method": "motion correction"}, remarks)
    series = request.with_step(movie.as_series(), step)

    def read(time: int, plane: int) -> NDArray[np.float32]:
        progress(time / series.shape.t)
        return series.read(time, plane)

    with writing_results(path, _CORRECTED, positions=1) as write:
        write(series.with_images(read), ExtraDatasets())
