"""The page that goes beside a set of traces."""

import math
import textwrap

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.table import Neurons, Trials
from acquisition.files.neurons.writing import binned
from app.jobs.neurons.chart import BLACK, GREY, SMALL_PX, TITLE_PX, WHITE, Box, Page, Plot
from app.jobs.neurons.corrected import CorrectedMovie, Spoilt
from app.jobs.neurons.report import CAUSES, runs_of
from reconstruction.filters import resized
from reconstruction.neurons.timeline import Timeline

MOST_TRACES = 24
_MOST_PLANES = 6
_MOST_CONDITIONS = 3
_MOST_POINTS = 1400  # of one trace
_MOST_MARKED_GAPS = 60

_WIDTH_PX, _HEIGHT_PX = 1400, 860  # without the title
_TITLE_LETTERS = 150
_TITLE_LINE_PX = 21
# Each counts from the foot of the title.
_PLANES = Box(20, 36, 600, 500)
_CORRELATION = Box(20, 580, 230, 230)
_TRIALS = Box(320, 580, 300, 230)
_TRACES = Box(680, 36, 700, 630)
_MOTION = Box(680, 700, 700, 110)

_OUTLINE = (255, 160, 0)
_UNGROUPED = (70, 70, 70)
_INKS = ((0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 80, 167), (190, 140, 0), (86, 160, 233))
_SHADES = {
    Spoilt.MOTION: (250, 200, 200),
    Spoilt.DARK: (210, 210, 210),
    Spoilt.STRAY_LIGHT: (255, 225, 130),
}
_CORRELATION_INKS = ((20, 70, 150), WHITE, (160, 10, 30))  # at -1, 0 and 1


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
    lines = [line for part in title.splitlines() for line in textwrap.wrap(part, _TITLE_LETTERS)]
    title_px = _TITLE_LINE_PX * len(lines) + 10
    page = Page(_WIDTH_PX, _HEIGHT_PX + title_px)
    for number, line in enumerate(lines):
        page.write(_WIDTH_PX / 2, 10 + _TITLE_LINE_PX * number, line, "ma", TITLE_PX)

    def placed(box: Box) -> Box:
        return box._replace(top=box.top + title_px)

    clock = _Clock(timeline, movie.spoilt)
    _draw_planes(page, placed(_PLANES), movie, neurons)
    _draw_traces(page, placed(_TRACES), clock, traces, neurons.group)
    _draw_motion(page, placed(_MOTION), clock, movie)
    _draw_correlation(page, placed(_CORRELATION), correlation, neurons)
    if trials and neurons.accepted.any():
        _draw_trials(page, placed(_TRIALS), trials, neurons)
    return page.png()


class _Clock:
    """The axis of time, on which the gaps are closed up."""

    def __init__(self, timeline: Timeline, spoilt: NDArray[np.uint8]) -> None:
        self._timeline = timeline
        self._spoilt = spoilt
        self._frame_width = 1.0 if timeline.times_s is None else timeline.period_s
        step = math.ceil(timeline.frames / _MOST_POINTS)
        self.starts = np.concatenate([stretch[::step] for stretch in timeline.stretches])
        self._gaps = np.flatnonzero(np.diff(timeline.stretch_of_frame[self.starts])) + 1
        unit = "frames" if timeline.times_s is None else "seconds"
        self.name = f"{unit} from the first frame"
        if len(self._gaps):
            self.name += ", with the gaps closed up"

    def plot(self, page: Page, box: Box, y: tuple[float, float]) -> Plot:
        """With the frames shaded that are spoilt in any plane, and the gaps marked."""
        width = self._frame_width
        plot = Plot(page, box, (0, self._timeline.frames * width), y)
        for cause, shade in _SHADES.items():
            for run in runs_of((self._spoilt == cause).any(axis=1)):
                plot.shade((run.start - 0.5) * width, (run.stop - 0.5) * width, shade)
        if len(self._gaps) <= _MOST_MARKED_GAPS:
            for place in (self.starts[self._gaps] - 0.5) * width:
                plot.shade(place, place, GREY)
        return plot

    def curve(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        """The x and y of a value at each of the `starts`, with NaN at the gaps."""
        return np.insert([self.starts * self._frame_width, values], self._gaps, np.nan, axis=1)


def _nearest(pixels: int, count: int) -> NDArray[np.intp]:
    """Which of so many values each pixel shows."""
    return (2 * np.arange(pixels) + 1) * count // (2 * pixels)


def _draw_planes(page: Page, box: Box, movie: CorrectedMovie, neurons: Neurons) -> None:
    count, height, width = neurons.shape
    planes = np.linspace(0, count - 1, min(count, _MOST_PLANES)).round().astype(int)

    def zoom_in(columns: int) -> float:
        rows = math.ceil(len(planes) / columns)
        return min(box.width / (columns * width), box.height / (rows * height))

    columns = max(range(1, len(planes) + 1), key=zoom_in)
    tall, wide = (max(int(side * zoom_in(columns)) - 2, 2) for side in (height, width))
    nearest = np.ix_(_nearest(tall, height), _nearest(wide, width))
    left = box.left + (box.width - columns * (wide + 2)) // 2
    for place, plane in enumerate(planes):
        mean = resized(movie.mean[plane], (tall, wide))
        darkest, brightest = np.quantile(mean[::2, ::2], [0.002, 0.998])
        grey = (mean - darkest) / max(brightest - darkest, 1e-20)
        row, column = divmod(place, columns)
        tile = Box(left + column * (wide + 2), box.top + row * (tall + 2), wide, tall)
        picture = page.within(tile)
        picture[:] = 255 * grey.clip(0, 1)[..., None]
        labels = neurons.labels[plane][nearest]
        picture[1:][labels[1:] != labels[:-1]] = _OUTLINE
        picture[:, 1:][labels[:, 1:] != labels[:, :-1]] = _OUTLINE
        if count > 1:
            used_px = page.write(
                tile.left + 3, tile.top + 2, f"Plane {plane}", "la", SMALL_PX, WHITE
            )
            picture[: SMALL_PX + 6, : int(used_px) + 6] //= 3
    page.heading(box, f"Mean image, {height} x {width} pixels")


def _draw_traces(
    page: Page,
    box: Box,
    clock: _Clock,
    traces: dict[int, NDArray[np.float32]],
    groups: NDArray[np.int32],
) -> None:
    plot = clock.plot(page, box, (0.4 - max(len(traces), 4), 1.2))
    for rank, (row, trace) in enumerate(traces.items()):
        means = binned(trace, clock.starts)
        x, y = clock.curve(means / np.nanmax(means, initial=1e-9) - rank)
        plot.line(x, y, _INKS[(groups[row] - 1) % len(_INKS)] if groups[row] else _UNGROUPED)
        plot.label_y(-rank, str(row + 1))
    page.heading(box, "ΔF/F of the best neurons, each to its peak, coloured by group")


def _draw_motion(page: Page, box: Box, clock: _Clock, movie: CorrectedMovie) -> None:
    shifts_px, left_px = (
        np.fmax.reduceat(np.fmax.reduce(values, axis=1), clock.starts)
        for values in (np.linalg.norm(movie.shifts_px, axis=-1), movie.motion_left_px)
    )
    plot = clock.plot(page, box, (0, 1.05 * np.nanmax([shifts_px, left_px], initial=1)))
    x, y = box.left + 0.0, box.top - 12
    x += page.write(x, y, "Motion in pixels:", "lm") + 14
    for name, values, ink in (("shift", shifts_px, _INKS[0]), ("left over", left_px, BLACK)):
        times, heights = clock.curve(values)
        plot.line(times, heights, ink)
        x += page.write(x, y, name, "lm", ink=ink) + 14
    x = box.right
    for cause, shade in reversed(_SHADES.items()):
        if (movie.spoilt == cause).any():
            x -= page.write(x, y, CAUSES[cause], "rm", SMALL_PX) + 30
            page.within(Box(int(x) + 14, y - 6, 12, 12))[:] = shade
    plot.x_axis(clock.name)
    plot.y_axis()


def _draw_correlation(
    page: Page, box: Box, correlation: NDArray[np.float32], neurons: Neurons
) -> None:
    rows = np.flatnonzero(neurons.accepted[: len(correlation)])
    if len(rows) < 2:
        return
    groups = neurons.group[rows]
    order = rows[np.lexsort((groups, groups == 0))]  # those of no group come last
    shown = order[_nearest(box.width, len(order))]
    values = correlation[np.ix_(shown, shown)]
    Plot(page, box, (0, 1), (0, 1))
    for channel, levels in enumerate(np.transpose(_CORRELATION_INKS)):
        page.within(box)[..., channel] = np.interp(values, (-1, 0, 1), levels)
    page.heading(box, "Correlation, by group")
    page.write(box.left + box.width / 2, box.bottom + 8, "red is 1, and blue is −1", "ma", SMALL_PX)


def _draw_trials(page: Page, box: Box, trials: Trials, neurons: Neurons) -> None:
    """The average of the neurons that respond, or else of all."""
    curves = []
    for condition in np.argsort(-np.bincount(trials.condition), kind="stable")[:_MOST_CONDITIONS]:
        responds = trials.responsive[:, condition]
        rows = responds if responds.any() else neurons.accepted
        who = f"{rows.sum()} responding" if responds.any() else f"all {rows.sum()} neurons"
        mean = binned(trials.average[rows, condition].T, np.array([0]))[:, 0]
        curves.append((f"“{trials.conditions[condition][:20]}”, {who}", mean))
    means = [mean for _, mean in curves]
    least, most = float(np.nanmin(means, initial=0)), float(np.nanmax(means, initial=0.1))
    room = most - least  # the top is for the legend
    heights = (least - 0.05 * room, most + (0.1 + 0.1 * len(curves)) * room)
    plot = Plot(
        page, box, (trials.lag_s[0], max(trials.lag_s[-1], trials.lag_s[0] + 1e-3)), heights
    )
    plot.shade(0, 0, GREY)
    for number, (name, mean) in enumerate(curves):
        plot.line(trials.lag_s, mean, _INKS[number])
        page.write(box.left + 6, box.top + 4 + 15 * number, name, "la", SMALL_PX, _INKS[number])
    plot.x_axis("seconds from the event")
    plot.y_axis()
    page.heading(box, "Trial average of the neurons' ΔF/F")
