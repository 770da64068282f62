"""What a job reads: files, or images that are in memory already, and the chosen part of them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from acquisition.errors import FileError, SettingsError
from acquisition.files.axes import AxisHints
from acquisition.files.caveats import of_file, some_numbers
from acquisition.files.decays import Decays
from acquisition.files.parts import part_of
from acquisition.files.recording import check_position
from acquisition.files.series import Series, SeriesAt
from acquisition.validation import as_path
from app.jobs.answers import GivenAxes, JobResult
from app.jobs.given_arrays import GivenArray
from app.jobs.offers import Fit, fits_anything
from app.jobs.part import Part
from app.lazy_images import LazyImages
from app.opening import open_positions, with_elements_as_channels
from reconstruction.ism.detectors import detector_named

_TOO_FEW_FRAMES = "It has too few frames at position {}, which the result lacks."
_OF_ANOTHER_KIND = "The job does not apply to what it has at position {}, which the result lacks."
_LACKS_THE_PART = "It has no such channel or crop at position {}, which the result lacks."
_Held = Callable[[AxisHints], Series]


def is_in_memory(value: object) -> bool:
    return isinstance(value, JobResult | list | tuple) or bool(getattr(value, "ndim", 0))


def by_name_if_saved(source: Any) -> Any:
    """A job's result that has a file stands for that file."""
    return (source.path or source) if isinstance(source, JobResult) else source


class _Opened(NamedTuple):
    """An input, which stays open from one position to the next."""

    series_at: SeriesAt
    positions: list[int]  # that are worked on
    warnings: list[str]  # of those that are left out


class Inputs:
    """Each is known by a path. One that is in memory gets a made-up path, which messages show."""

    def __init__(
        self,
        sources: Sequence[Any],
        axes: str | None,
        part: Part,
        least: int,
        fit: Callable[[Series], Fit] = fits_anything,
    ) -> None:
        """Positions at which the part has fewer than the `least` time points are left out.

        So are those that the part or the job does not `fit`, unless that goes for them all.
        """
        self.axes = axes
        self.part = part
        self._least = least
        self._fit = fit
        self._held: dict[Path, _Held] = {}
        self._open_files = ExitStack()
        self._opened: dict[Path, _Opened] = {}  # of the `files`
        self.behind_arrays: list[Path] = []  # the files that hold the values of arrays
        # These are of the first input, once it has been opened.
        self.channel_count = 1  # of those that the part's `channel` chooses from
        self.given_axes = GivenAxes()
        self._array_axes = ""
        self._decays: Decays | None = None
        self.files: tuple[Path, ...] = ()
        for number, source in enumerate(sources, start=1):
            name = "array" if len(sources) == 1 else f"array {number}"
            self.files += (self.add(source, name),)

    def add(self, source: Any, name: str) -> Path:
        source = by_name_if_saved(source)
        if isinstance(source, str | PathLike):
            return as_path(source)
        if isinstance(source, JobResult):
            if not hasattr(source, "images"):
                raise SettingsError("that job made no images to work on: see its `datasets`")
            source = source.images
        if isinstance(source, LazyImages):
            series = source.series.with_facts(positions=1)
            path = series.path
            if path in self._held:  # another position of the same file
                path = path.with_name(f"{path.name}, as {name}")
            self._held[path] = lambda hints: with_elements_as_channels(series, hints)
            return path
        array = GivenArray.of(source, name)
        self.behind_arrays += array.files
        self._held[array.path] = lambda hints: self._series_of(array, hints)
        return array.path

    def positions(self, path: Path | None = None) -> list[int]:
        """Those that are worked on, by default of the first file. It must have been opened."""
        opened = self._opened.get(path) if path else next(iter(self._opened.values()), None)
        return opened.positions if opened else [0]

    def series(
        self, path: Path, hints: AxisHints, turn: int, *, crop: bool, every_channel: bool = False
    ) -> Series:
        """The chosen part of one of the `files`, at the position whose turn it is."""
        series_at, positions, warnings = self._open(path, hints)
        series = series_at(positions[turn])
        series = series.warned(*of_file(series.path.name, warnings))
        part = self.part if crop else self.part.model_copy(update={"crop": None})
        if every_channel:
            part = part.model_copy(update={"channel": None})
        elements = _elements(series, hints)
        taken = part_of(series, part.cut_of(series, elements))
        if path == self.files[0]:
            self.channel_count = series.shape.channel // elements
            self.given_axes = GivenAxes(
                self._array_axes, taken.shape.channel if self._array_axes else 1
            )
            self._decays = taken.decays
        return taken

    def part_at(self, path: Path, hints: AxisHints, position: int) -> Series:
        """The chosen part at any position of one of the `files`, worked on or not."""
        series = self._open(path, hints).series_at(position)
        return part_of(series, self.part.cut_of(series, _elements(series, hints)))

    @contextmanager
    def open_other(self, path: Path, hints: AxisHints) -> Iterator[Series]:
        """All of a file that an option names."""
        with self._opening(path, hints) as series_at:
            series = series_at(0)
            _check_has_frames(series)
            if (positions := series.provenance.positions) > 1:
                sentence = f"Only the first of its {positions} positions was used."
                series = series.warned(*of_file(path.name, [sentence]))
            yield series

    def close(self) -> None:
        self._open_files.close()

    def _opening(self, path: Path, hints: AxisHints) -> AbstractContextManager[SeriesAt]:
        if path not in self._held:
            return open_positions(path, hints)

        def series_at(position: int) -> Series:
            check_position(path, position, 1)
            return self._held[path](hints)

        return nullcontext(series_at)

    def _series_of(self, array: GivenArray, hints: AxisHints) -> Series:
        if array.path not in self.files:
            return self._series_for_option(array, hints)
        axes = array.axes(hints)
        if array.path == self.files[0]:
            self._array_axes = axes.letters
        return array.series(axes)

    def _series_for_option(self, array: GivenArray, hints: AxisHints) -> Series:
        decays = self._decays
        of_scan = self._array_axes or (self.axes or "").strip().upper()
        series = array.series_beside(of_scan, hints, decays.shape.elements if decays else 1)
        if hints.seeks_decays and decays and decays.extra is not None:
            sentence = (
                "It has no laser trigger, so its time zero was taken to be the scan's. "
                "Give its file to have a shift between the two corrected."
            )
            series = series.warned(*of_file(array.path.name, [sentence]))
        return series

    def _open(self, path: Path, hints: AxisHints) -> _Opened:
        if path not in self._opened:
            opening = self._opening(path, replace(hints, given=self.axes))
            keeping_the_last = lru_cache(maxsize=1)(self._open_files.enter_context(opening))
            self._opened[path] = self._surveyed(keeping_the_last, hints)
        return self._opened[path]

    def _surveyed(self, series_at: SeriesAt, hints: AxisHints) -> _Opened:
        """A run that was stopped has fewer time points at its later positions, or none."""
        part = self.part
        first = series_at(part.position or 0)
        wanted = range(first.provenance.positions) if part.position is None else [part.position]
        counts, misfits = {}, {}
        for position in wanted:
            series = series_at(position)
            counts[position] = series.shape.t
            if len(wanted) > 1 and (misfit := self._misfit(series, hints)):
                misfits[position] = misfit
        if not any(counts.values()):
            _check_has_frames(first)
        advice = "" if self.axes else _advice_on_axes(first)
        part.check_times(first.path, max(counts.values()), advice)
        lacks = {
            position: _TOO_FEW_FRAMES
            for position, count in counts.items()
            if len(part.times_of(count)) // part.sum_frames < self._least
        }
        if len(misfits | lacks) < len(wanted):  # or else the job itself says what is wrong
            lacks = misfits | lacks
        warnings = []
        for sentence in dict.fromkeys(lacks.values()):
            left_out = sorted(position for position in lacks if lacks[position] == sentence)
            warnings.append(sentence.format(some_numbers(left_out)))
        return _Opened(series_at, [each for each in wanted if each not in lacks], warnings)

    def _misfit(self, series: Series, hints: AxisHints) -> str:
        """A script's positions can differ in size, in their colours and in the kind of scan."""
        if self._fit(series) is Fit.NO:
            return _OF_ANOTHER_KIND
        if self.part.channel is None and self.part.crop is None:
            return ""
        try:
            self.part.cut_of(series, _elements(series, hints))
        except SettingsError:
            return _LACKS_THE_PART
        return ""


def _elements(series: Series, hints: AxisHints) -> int:
    return elements_of(series, hints.element_counts if hints.seeks_elements else ())


def elements_of(series: Series, possible: Collection[int]) -> int:
    """How many of its channels make one colour. In a scan it is one of the `possible` counts."""
    if series.provenance.detector:
        return detector_named(series.provenance.detector).elements
    return next((count for count in possible if series.shape.channel % count == 0), 1)


def _advice_on_axes(series: Series) -> str:
    """For a stack that may be a movie, since nothing gives it depths."""
    shape = series.shape
    if shape.t > 1 or shape.z == 1 or series.provenance.depths_um:
        return ""
    axes = "TCYX" if shape.channel > 1 else "TYX"
    return f". If its {shape.z} slices are time points, give --axes {axes}"


def _check_has_frames(series: Series) -> None:
    if not series.shape.t:
        problem = f"{series.path} ({series.provenance.status}) holds no whole frame."
        raise FileError(" ".join([problem, *series.provenance.warnings]))
