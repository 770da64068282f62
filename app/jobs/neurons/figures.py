"""The page that goes beside a set of traces. Its layout is fixed, since finding one is slow."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from acquisition.files.header import storable
from acquisition.files.neurons.table import Neurons, Trials
from acquisition.files.neurons.writing import binned
from app.jobs.figures import png_of, set_title
from app.jobs.neurons.corrected import CorrectedMovie, Spoilt
from app.jobs.neurons.report import CAUSES, runs_of
from reconstruction.filters import resized
from reconstruction.neurons.timeline import Timeline

MOST_TRACES = 24
_MOST_PLANES = 6
_MOST_CONDITIONS = 3
_MOST_POINTS = 1200  # of one trace
_MOST_MARKED_GAPS = 60
_PICTURE_PX = 520  # across all planes
_OUTLINE_RGB = (255, 160, 0)
_BACKING = {"facecolor": "black", "alpha": 0.5, "linewidth": 0, "pad": 1}
_SHADES = {
    Spoilt.MOTION: (0.9, 0.2, 0.2, 0.25),
    Spoilt.DARK: (0.3, 0.3, 0.3, 0.25),
    Spoilt.STRAY_LIGHT: (1.0, 0.75, 0.0, 0.35),
}


def draw_activity(
    title: str,
    movie: CorrectedMovie,
    timeline: Timeline,
    neurons: Neurons,
    traces: dict[int, NDArray[np.float32]],
    correlation: NDArray[np.float32],
    trials: Trials | None,
) -> bytes:
    """`traces` are the ΔF/F of the best neurons, by row."""
    figure = Figure(figsize=(14, 9))
    set_title(figure, title)
    _draw_planes(figure.add_axes((0.02, 0.37, 0.4, 0.51)), movie, neurons)
    lines = figure.add_axes((0.48, 0.22, 0.5, 0.66))
    motion = figure.add_axes((0.48, 0.06, 0.5, 0.12))
    starts = _bin_starts(timeline)
    _draw_traces(lines, timeline, starts, traces, neurons.group)
    _draw_motion(motion, timeline, starts, movie)
    for axes in (lines, motion):
        _mark_time(axes, timeline, movie.spoilt)
    _draw_correlation(figure.add_axes((0.02, 0.06, 0.16, 0.25)), correlation, neurons)
    if trials and neurons.accepted.any():
        _draw_trials(figure.add_axes((0.24, 0.06, 0.18, 0.25)), trials, neurons)
    return png_of(figure)


def _draw_planes(axes: Any, movie: CorrectedMovie, neurons: Neurons) -> None:
    """As one mosaic, with outlines that are a pixel of the picture wide."""
    count, height, width = neurons.shape
    planes = np.unique(np.linspace(0, count - 1, min(count, _MOST_PLANES)).round().astype(int))
    columns = min(max(round(math.sqrt(len(planes) * height / width)), 1), len(planes))
    rows = math.ceil(len(planes) / columns)
    zoom = _PICTURE_PX / max(columns * width, 1.25 * rows * height)
    tall, wide = max(round(height * zoom), 2), max(round(width * zoom), 2)
    nearest = np.ix_(np.arange(tall) * height // tall, np.arange(wide) * width // wide)
    mosaic = np.full((rows, tall + 2, columns, wide + 2, 3), 255, np.uint8)
    for place, plane in enumerate(planes):
        mean = resized(movie.mean[plane], (tall, wide))
        darkest, brightest = np.quantile(mean[::2, ::2], [0.002, 0.998])
        grey = (mean - darkest) / max(brightest - darkest, 1e-20)
        row, column = divmod(place, columns)
        picture = mosaic[row, :tall, column, :wide]
        picture[:] = 255 * grey.clip(0, 1)[..., None]
        labels = neurons.labels[plane][nearest]
        picture[1:][labels[1:] != labels[:-1]] = _OUTLINE_RGB
        picture[:, 1:][labels[:, 1:] != labels[:, :-1]] = _OUTLINE_RGB
        if count > 1:
            corner = (column * (wide + 2) + 4, row * (tall + 2) + 4)
            axes.text(*corner, f"Plane {plane}", color="white", va="top", fontsize=9, bbox=_BACKING)
    axes.imshow(mosaic.reshape(rows * (tall + 2), -1, 3), interpolation="nearest")
    axes.set_title(f"Mean image, {height} x {width} pixels", y=1)
    axes.set_axis_off()


def _bin_starts(timeline: Timeline) -> NDArray[np.intp]:
    step = math.ceil(timeline.frames / _MOST_POINTS)
    return np.concatenate([stretch[::step] for stretch in timeline.stretches])


def _frame_width(timeline: Timeline) -> float:
    """Along the axis of time, on which the gaps are closed up."""
    return 1.0 if timeline.times_s is None else timeline.period_s


def _line(
    timeline: Timeline, starts: NDArray[np.intp], values: NDArray[np.floating]
) -> NDArray[np.float64]:
    """The points (x, y) of a curve, with NaN at each gap so that no line crosses it."""
    points = np.column_stack([starts * _frame_width(timeline), values])
    gaps = np.flatnonzero(np.diff(timeline.stretch_of_frame[starts])) + 1
    return np.insert(points, gaps, np.nan, axis=0)


def _draw_traces(
    axes: Any,
    timeline: Timeline,
    starts: NDArray[np.intp],
    traces: dict[int, NDArray[np.float32]],
    groups: NDArray[np.int32],
) -> None:
    lines, colours = [], []
    for rank, (row, trace) in enumerate(traces.items()):
        means = binned(trace, starts)
        lines.append(_line(timeline, starts, means / np.nanmax(means, initial=1e-9) - rank))
        colours.append(f"C{(groups[row] - 1) % 10}" if groups[row] else "0.3")
        label = {"transform": axes.get_yaxis_transform(), "ha": "right", "fontsize": 8}
        axes.text(-0.005, -rank, str(row + 1), **label)
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=0.6))
    axes.set(xticks=[], yticks=[], ylim=(0.4 - max(len(traces), 4), 1.2))
    axes.set_title("ΔF/F of the best neurons, each to its peak, coloured by group", y=1)


def _draw_motion(
    axes: Any, timeline: Timeline, starts: NDArray[np.intp], movie: CorrectedMovie
) -> None:
    shifts_px = np.linalg.norm(movie.shifts_px, axis=-1)
    for name, values, colour in (
        ("shift", shifts_px, "C0"),
        ("left after correction", movie.motion_left_px, "k"),
    ):
        largest = np.fmax.reduceat(np.fmax.reduce(values, axis=1), starts)
        axes.plot(*_line(timeline, starts, largest).T, color=colour, linewidth=0.6, label=name)
    shades = [
        Patch(color=shade, label=CAUSES[cause])
        for cause, shade in _SHADES.items()
        if (movie.spoilt == cause).any()
    ]
    look = {"ncols": 5, "fontsize": 8, "frameon": False, "borderaxespad": 0}
    axes.legend(handles=[*axes.lines, *shades], loc="lower right", bbox_to_anchor=(1, 1), **look)
    unit = "frames" if timeline.times_s is None else "seconds"
    gaps = ", with the gaps closed up" if len(timeline.stretches) > 1 else ""
    axes.set(xlabel=f"{unit} from the first frame{gaps}", ylabel="Motion, px")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))


def _mark_time(axes: Any, timeline: Timeline, spoilt: NDArray[np.uint8]) -> None:
    """Shade the frames that are spoilt in any plane, and mark the gaps."""
    width = _frame_width(timeline)
    upright = axes.get_xaxis_transform()
    for cause, shade in _SHADES.items():
        runs = runs_of((spoilt == cause).any(axis=1))
        spans = [((run.start - 0.5) * width, len(run) * width) for run in runs]
        if spans:
            axes.broken_barh(spans, (0, 1), color=shade, linewidth=0.3, transform=upright)
    if 1 < len(timeline.stretches) <= _MOST_MARKED_GAPS:
        gaps = [(stretch.start - 0.5) * width for stretch in timeline.stretches[1:]]
        axes.vlines(gaps, 0, 1, "0.75", linewidth=0.5, transform=upright)
    axes.set_xlim(0, timeline.frames * width)


def _draw_correlation(axes: Any, correlation: NDArray[np.float32], neurons: Neurons) -> None:
    if len(correlation) < 2:
        axes.set_axis_off()
        return
    rows = np.flatnonzero(neurons.accepted[: len(correlation)])
    groups = neurons.group[rows]
    order = rows[np.lexsort((groups, groups == 0))]  # those of no group come last
    axes.imshow(correlation[np.ix_(order, order)], "RdBu_r", vmin=-1, vmax=1)
    axes.set(xticks=[], yticks=[], xlabel="red is 1, and blue is −1")
    axes.set_title("Correlation, by group", y=1)


def _draw_trials(axes: Any, trials: Trials, neurons: Neurons) -> None:
    """The average of the neurons that respond, or else of all."""
    counts = np.bincount(trials.condition)
    texts: Sequence[str] = [storable(text)[:20] for text in trials.conditions]
    for condition in np.argsort(-counts, kind="stable")[:_MOST_CONDITIONS]:
        responds = trials.responsive[:, condition]
        rows, who = (responds, "responding") if responds.any() else (neurons.accepted, "in all")
        mean = binned(trials.average[rows, condition].T, np.array([0]))
        axes.plot(trials.lag_s, mean, label=f"“{texts[condition]}”, {rows.sum()} {who}")
    axes.axvline(0, color="0.75", linewidth=0.5)
    for text in axes.legend(loc="upper left", fontsize=8, framealpha=0.6).get_texts():
        text.set_parse_math(False)
    axes.margins(y=0.3)
    axes.set(xlabel="seconds from the event", ylabel="Mean ΔF/F of neurons")
    axes.set_title("Trial averages", y=1)
