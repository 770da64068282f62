"""What a job is given, and what it gives back. Provenance, progress and cancelling come with it."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import Status
from acquisition.calibrations import CalibrationFile
from acquisition.errors import SettingsError
from acquisition.files.axes import AxisHints
from acquisition.files.long_reads import with_heartbeat
from acquisition.files.parts import part_of
from acquisition.files.provenance import Provenance, Step
from acquisition.files.results import ExtraDatasets
from acquisition.files.series import Series, SeriesAt, Window
from acquisition.validation import Model, flag
from app.jobs.destinations import MadePosition, Memory, OnDemand
from app.jobs.job_run import JobRun
from app.jobs.report import Report, as_plain, checked_report
from app.opening import axis_hints
from reconstruction.progress import Progress

Options = TypeVar("Options")
STACKS = {"?": "Z", "??": "TZ"}  # what unnamed axes of a TIFF are most likely to be


class Request(Generic[Options]):
    """A job at one position: its files and options, and the way to read and write them.

    def invert(request: Request[InvertOptions]) -> Report:
        with request.open() as series:
            return request.write(series.map_images(lambda image: request.options.top - image))
    """

    def __init__(self, run: JobRun, options: Options, number: int = 0) -> None:
        """`number` counts the positions that the run works on."""
        self.job = run.job
        self.files = run.inputs.files
        self.out = run.destination.out
        self.options = options
        self.overwrite = run.overwrite
        self.part = run.inputs.part
        self.axes = run.inputs.axes  # as the user named them
        self.times = run.share  # only these time points are written, for a part of a batch
        self.made_live = run.made_live  # a folder of images from while the file was recorded
        # For a preview, a few planes are read in any order, and nothing is kept.
        self.on_demand = isinstance(run.destination, OnDemand)
        self.number = number
        self.shared = run.shared  # what a job keeps from one position for the next
        self.has_written = False
        # Each takes a share from 0 to 1, and raises if the job has been cancelled. While `write`
        # reads a result, the last two stand for the time point and the z that it asks for.
        self.progress = Progress(self._advance)
        self.stack_progress = self.plane_progress = self.progress.part(0, 0)
        self._run = run
        self._done = 0.0
        self._hints: dict[Path, AxisHints] = {}  # that those `files` were opened with
        self._inputs: dict[Path, Provenance] = {}  # of those `files` that were opened
        self._warnings: dict[str, None] = {}  # each once, in order
        self._simulated: list[str] = []  # the names of all simulated things that were used
        self._inferred_planes: tuple[int, ...] = ()

    @property
    def positions(self) -> list[int]:
        """Those that the job is run on, one after another. They are known once a file is open."""
        if self._run.positions != "each":
            return self._run.inputs.positions()[:1]
        return self._run.inputs.positions()

    @contextmanager
    def open(
        self,
        path: Path | None = None,
        *,
        elements: Collection[int] = (),
        usual: Mapping[str, str] | None = None,
        decays: bool = False,
        crop: bool = True,
        every_channel: bool = False,
        number: int | None = None,
    ) -> Iterator[Series]:
        """By default the first input. The result inherits the warnings of all that is opened.

        Of the `files` it gives the part that the user chose, and of any other file all.
        `elements` and `usual` help to name a TIFF's axes, and `decays` an array's. Without `crop`
        the images stay whole, for the job to crop its result. With `every_channel`, the job takes
        the part's channel itself. `number` picks one of `positions_of(path)`.
        """
        path = path or self.files[0]
        hints = replace(axis_hints(None, elements, usual), seeks_decays=decays)
        inputs = self._run.inputs
        opening: AbstractContextManager[Series]
        if path in self.files:
            self._hints[path] = hints
            turn = self.number if number is None else number
            taken = inputs.series(path, hints, turn, crop=crop, every_channel=every_channel)
            opening = nullcontext(taken)
        else:
            opening = inputs.open_other(path, hints)
        with opening as series, self._reading() as guard:
            self._note(path, series)
            yield series.guarded(guard)

    @contextmanager
    def open_positions(
        self, path: Path | None = None, *, usual: Mapping[str, str] | None = None
    ) -> Iterator[SeriesAt]:
        """For a job that takes all positions of an input at once, by default of the first.

        It gives a function that opens each by its number in `positions_of`.
        """
        path, hints = path or self.files[0], axis_hints(None, (), usual)

        def series_at(number: int) -> Series:
            self.progress.heartbeat()
            series = self._run.inputs.series(path, hints, number, crop=True)
            self._note(path, series)
            return series.guarded(guard)

        with self._reading() as guard:
            series_at(0)  # which finds the positions
            yield series_at

    def _note(self, path: Path, series: Series) -> None:
        if path in self.files:
            self._run.check_positions(path)
            self._inputs[path] = series.provenance
        self.use(series.path.name, series.provenance)

    @contextmanager
    def _reading(self) -> Iterator[Callable[[], AbstractContextManager[None]]]:
        """A guard for `Series.guarded`, with which reads can be cancelled until the block ends."""
        is_open = True

        @contextmanager
        def guard() -> Iterator[None]:
            if not is_open:
                raise RuntimeError("write the result inside the block of `request.open()`")
            self.progress.heartbeat()
            with with_heartbeat(self.progress.heartbeat):
                yield

        try:
            yield guard
        finally:
            is_open = False

    def setting_up(self, share: float) -> Progress:
        """The progress of what comes before `write`, which takes that share of the whole job."""
        return self.progress.part(0, 1 if self.on_demand else share)

    def positions_of(self, path: Path) -> list[int]:
        """For a job that takes all positions at once. The file must have been opened."""
        return self._run.inputs.positions(path)

    @property
    def positions_in_file(self) -> int:
        """Of the first input, worked on or not. It must have been opened."""
        return self._inputs[self.files[0]].positions

    def other_positions(self) -> SeriesAt:
        """The chosen part at any of those, to calibrate on. Their warnings are not inherited."""
        path = self.files[0]
        return partial(self._run.inputs.part_at, path, self._hints[path])

    def cropped(self, series: Series) -> Series:
        """Cut as the input is, for a mask that goes with it or a result that was made whole."""
        return part_of(series, self.part.crop_of(series))

    @property
    def channel_count(self) -> int:
        """Of the channels or colours that the part's `channel` chooses from."""
        return self._run.inputs.channel_count

    def of_chosen_channel(self, options: Model, *names: str) -> Model:
        """Those options list a value for each channel of the file. The part may have only one."""
        channel, count = self.part.channel, self.channel_count
        chosen = {}
        for name in names:
            values = getattr(options, name)
            if channel is None or len(values) < 2:
                continue
            if len(values) != count:
                raise SettingsError(
                    f"{self.files[0]} has {count} colour(s): give {flag(name)} one value each"
                )
            chosen[name] = (values[channel],)
        return options.model_copy(update=chosen)

    def use(self, name: str, source: Provenance | CalibrationFile) -> None:
        """Say that the result depends on something, so that it inherits its warnings."""
        self.warn(*source.warnings)
        if source.simulated and name not in self._simulated:
            self._simulated.append(name)

    def warn(self, *sentences: str) -> None:
        self._warnings |= dict.fromkeys(sentences)

    @property
    def simulated(self) -> bool:
        """Whether anything that was used so far is."""
        return bool(self._simulated)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Of all that was used so far, and the job's own."""
        sentences = list(self._warnings)
        real = [path.name for path, facts in self._inputs.items() if not facts.simulated]
        if real:
            for name in self._simulated:
                sentences.append(
                    f"{real[0]}: It is not simulated, but was processed with {name}, which is. "
                    "So the result counts as simulated."
                )
        return tuple(dict.fromkeys(sentences))

    def caption(self, name: str) -> str:
        """For a picture of the work, which may be passed on without its result."""
        marks = ["SIMULATED"] if self.simulated else []
        if self.warnings:
            marks.append("see its warnings")
        return f"{name} ({', '.join(marks)})" if marks else name

    def companion(self, ending: str) -> Path:
        """The name of a file that goes beside the result. Ask before the work, to fail early."""
        return self._run.destination.name_for(ending, self)

    def expect(self, size_bytes: int) -> None:
        """Say how large the result will be, and refuse one that will not fit. `write` does this."""
        total_bytes = size_bytes * (len(self.positions) - self.number)
        self._run.destination.check_room(total_bytes)
        if self.number == 0:
            self._run.on_size(total_bytes)

    def write(
        self,
        result: Series,
        report: Report | None = None,
        *,
        extra: ExtraDatasets | None = None,
        companions: Mapping[Path, bytes] | None = None,
    ) -> Report:
        """Write the result and the files that go beside it, all or none, and return `report`."""
        report = checked_report(report)
        extra = extra or ExtraDatasets()
        if self.times is not None:
            times = range(result.shape.t)[self.times.start : self.times.stop]
            result = result.choose_times(times)
            extra = extra.at_times(times)
        writing = self.progress.part(self._done, 1)
        result = self._as_written(self.with_step(result, report), writing)
        planes = result.shape.t * result.shape.z
        datasets_bytes = planes * sum(map(self._run.destination.bytes_of, extra.typical))
        self.expect(math.prod(result.shape) * result.dtype.itemsize + datasets_bytes)
        self._run.destination.write(result, extra, self)
        self._run.destination.add(companions or {})
        self._finish()
        return report

    def write_positions(self, results: Sequence[tuple[Series, Report]]) -> None:
        """As `write`, for a job that takes all positions at once and makes others of them."""
        sizes_bytes = [math.prod(each.shape) * each.dtype.itemsize for each, _ in results]
        if len(results) > 1 and isinstance(self._run.destination, Memory):
            raise SettingsError(
                f"{self.job} makes {len(results)} positions of {self.files[0]}: give `out`"
            )
        self.expect(sum(sizes_bytes))
        for _, report in results:
            self.warn(*report.warnings)  # so that whichever is opened first has them all
        writing = self.progress.part(self._done, 1)
        ends = np.cumsum([0, *sizes_bytes]) / sum(sizes_bytes)
        for number, (result, report) in enumerate(results):
            own = writing.part(float(ends[number]), float(ends[number + 1]))
            written = self._as_written(self.with_step(result, report), own)
            turn = MadePosition(number, range(len(results)))
            self._run.destination.write(written, ExtraDatasets(), turn)
        self._finish()

    def save(self, content: bytes, companions: Mapping[Path, bytes] | None = None) -> None:
        """As `write`, for a result that is no image."""
        companions = companions or {}
        with self.saving(list(companions)) as paths:
            for path, of_file in zip(paths, [*companions.values(), content], strict=True):
                path.write_bytes(of_file)

    @contextmanager
    def saving(self, companions: Sequence[Path]) -> Iterator[list[Path]]:
        """Hidden names to write the companions and, last, the result to."""
        with self._run.destination.saving(companions, self) as paths:
            yield paths
        self._finish()

    def with_step(self, result: Series, report: Report) -> Series:
        """With this job among its steps, and with all that it inherits. `write` does this."""
        self.warn(*result.provenance.warnings, *report.warnings)
        self._inferred_planes = result.provenance.inferred_planes
        step = Step(
            job=self.job,
            source=self.files[0].name,
            found=as_plain(report.found),
            remarks=report.remarks or "",
            part=self.part.model_dump(exclude_defaults=True),
            times=None if self.times is None else (self.times.start, self.times.stop),
        )
        statuses = [facts.status for facts in (result.provenance, *self._inputs.values())]
        unfinished = [status for status in statuses if status is not Status.COMPLETE]
        return result.with_facts(
            status=unfinished[0] if unfinished else Status.COMPLETE,
            simulated=result.provenance.simulated or self.simulated,
            warnings=self.warnings,
            positions=len(self.positions),
            steps=(*result.provenance.steps, step),
        )

    def answer(self, report: Report) -> dict[str, Any]:
        """The dictionary that scripts get."""
        self.warn(*report.warnings)
        answer = dict(report.found)
        if report.remarks is not None or report.overview:
            answer["remarks"] = report.remarks or ""
            answer["overview"] = str(report.overview) if report.overview else None
        if self._inferred_planes:
            answer.setdefault("inferred_planes", list(self._inferred_planes))
        return answer | {"simulated": self.simulated, "warnings": list(self.warnings)}

    def _advance(self, share: float) -> None:
        self._done = min(max(self._done, share), 1.0)
        self._run.on_progress((self.number + self._done) / len(self.positions))

    def _finish(self) -> None:
        self.progress(1)
        self.has_written = True
        if self.number == len(self.positions) - 1:
            self._run.destination.finish()

    def _as_written(self, result: Series, writing: Progress) -> Series:
        """The same series, which reports its progress and keeps its blank planes blank."""
        shape = result.shape

        def read(time: int, z: int) -> NDArray[Any]:
            if self.on_demand:  # each plane is a piece of work by itself
                self._done = 0.0
                self.progress(0)
                self.stack_progress = self.plane_progress = self.progress
            else:
                self.stack_progress = writing.nth(time, shape.t)
                self.plane_progress = self.stack_progress.nth(z, shape.z)
            blank = result.blank[time, z]
            if blank.all():
                images = np.zeros((shape.channel, *shape.image), result.dtype)
            else:
                images = np.asarray(result.read(time, z), result.dtype)
            if images.shape != (shape.channel, *shape.image):
                raise ValueError(f"{self.job} made images of {images.shape} for a {shape}")
            if blank.any():
                images = images.copy()
                images[blank] = 0
            if not self.on_demand:  # a finished plane is not to be cancelled
                self.plane_progress(1)
            return images

        def read_square(time: int, z: int, square: Window) -> NDArray[Any]:
            images = result.window(time, z, square)
            rows, columns = range(shape.y)[square.rows], range(shape.x)[square.columns]
            done_px = rows.start * shape.x + len(rows) * columns.stop
            writing.nth(time, shape.t).nth(z, shape.z)(done_px / (shape.y * shape.x))
            return images

        written = result.with_images(read, same_counts=True)
        if result.square_px and not self.on_demand:
            return replace(written, read_window=read_square, square_px=result.square_px)
        return written
