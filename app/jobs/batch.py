"""One job on many files, or on the time points of large ones."""

import itertools
import os
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acquisition.errors import FileError, SettingsError
from acquisition.files.atomic import beside
from acquisition.files.hdf5 import file_on_disk, storable
from acquisition.files.locking import is_being_written
from acquisition.validation import AnyPath, as_path, flag, suggestion
from app.errors import Cancelled, describe
from app.jobs.batch_log import BatchLog, Entry, fingerprint, input_version
from app.jobs.batch_sources import sources_in
from app.jobs.catalogue import JOBS
from app.jobs.job import Job, as_paths
from app.jobs.part import Part
from app.jobs.request import STACKS
from app.jobs.tasks import Ending, Task, run_here, run_on_cluster
from app.opening import axis_hints, open_positions
from app.rigs.files import calibration_paths
from reconstruction.progress import OnProgress, ignore_progress

_ADVICE = "choose another folder, or add --overwrite"
_Planned = tuple[Path, Path, range | None, Entry]  # the source, the result and its time points


def batch(
    job: str,
    files: AnyPath | Sequence[AnyPath],
    folder: AnyPath,
    *,
    scheduler: str | None = None,
    split: int | None = None,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
    **given: object,
) -> dict[str, Any]:
    """Run a job on each of many files, and skip those that an earlier batch has done.

    Args:
        job: Its name. Further keywords are its options.
        files: Files, folders of them or patterns. An OME-Zarr is one file, and so are a set of
            TIFFs and a folder of slices that a pattern matches.
        folder: Where the results go.
        scheduler: The address of a Dask scheduler, to work on a cluster.
        split: Make a result of every so many time points.

    Returns:
        The results `done`, how many were `skipped`, and by file the `failed` and `warnings`.

    Example:
        >>> len(photonloom.batch("export", ["cell.h5", "stack.ome.tif"], "exported")["done"])
        2
    """
    chosen = _batchable(job, split)
    folder = as_path(folder).absolute()
    work = _Batch(chosen, folder, _plain_options(chosen, given, axes), split, overwrite)
    sources = sources_in(as_paths(files), folder, chosen, work.log.entries)
    work.warnings |= {str(each): [warning] for each, warning in sources.passed_over.items()}
    work.plan(sources.taken)
    on_progress(0)
    if scheduler:
        work.run(run_on_cluster(work.waiting, scheduler, on_progress))
    else:
        work.run(run_here(work.waiting, on_progress))
    return {
        "done": sorted(work.done),
        "skipped": work.skipped,
        "failed": work.failed,
        "warnings": work.warnings,
    }


@dataclass
class _Batch:
    """Decides what needs making, and keeps the log and the tally as it is made."""

    job: Job
    folder: Path
    options: dict[str, Any]
    split: int | None
    overwrite: bool
    waiting: list[Task] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    skipped: int = 0
    failed: dict[str, str] = field(default_factory=dict)  # by source, as is the next
    warnings: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.log = BatchLog(self.folder / f"batch_{self.job.name}.json")
        self._entries: dict[str, Entry] = {}  # of the tasks that are waiting
        self._outdated: list[Path] = []

    def plan(self, sources: Mapping[Path, list[Path]]) -> None:
        """Nothing is touched until every result has been judged."""
        option_versions = _versions_of_files(self.options)
        planned: list[_Planned] = []
        for source, others in sources.items():
            try:
                wanted = self._entry_for(source, others, option_versions)
                for part, times in _parts(source, self.split, self.options).items():
                    out = self.folder / self.job.result_name(source, part, self.options)
                    planned.append((source, out, times, wanted))
            except FileError as error:
                self.failed[str(source)] = str(error)
        _refuse_shared_names([out for _, out, _, _ in planned])
        for source, out, times, wanted in planned:
            self._judge(source, out, times, wanted)
        self._outdated += self._parts_left_over(planned)
        for result in self._outdated:
            _set_aside(result)
        self.log.update(self._entries)

    def run(self, endings: Generator[Ending, None, None]) -> None:
        try:
            for task, problem, warnings in endings:
                self._note_ending(task, problem, warnings)
        except Cancelled:
            raise Cancelled(
                f"{len(self.done)} results were finished, and running it again goes on"
            ) from None
        finally:
            endings.close()
            self.log.update(self._entries)

    def _entry_for(
        self, source: Path, others: list[Path], option_versions: dict[str, str]
    ) -> Entry:
        try:
            stored = file_on_disk(source)
            was_growing = stored.is_file() and is_being_written(stored)
            version = "; ".join(map(input_version, [stored, *others]))
        except OSError as error:
            raise FileError(f"cannot read {source}: {error.strerror}") from None
        options = dict(self.options)
        if self.split:
            options["split"] = self.split
        return Entry(
            source=storable(str(source)),
            source_version=version,
            was_growing=was_growing,
            options={name: storable(repr(value)) for name, value in options.items()},
            option_versions=option_versions,
        )

    def _judge(self, source: Path, out: Path, times: range | None, wanted: Entry) -> None:
        earlier = self.log.entries.get(storable(out.name))
        found = fingerprint(out) if out.is_file() else None
        is_ours = earlier is not None and earlier.has_source_of(wanted)
        if found and not self.overwrite:
            if earlier is None or not earlier.accounts_for(found):
                problem = f"{out} exists, and no batch is known to have made it: {_ADVICE}"
                self.failed[str(source)] = problem
                return
            if not is_ours:
                problem = f"{out} was made from another file, {earlier.source}: {_ADVICE}"
                self.failed[str(source)] = problem
                return
            if option := earlier.first_other_option(wanted):
                raise FileError(
                    f"{self.folder} holds results made with another {flag(option)}: {_ADVICE}"
                )
            if earlier.describes(found) and earlier.has_inputs_of(wanted):
                self.skipped += 1
                self._warn(source, earlier.warnings)
                return
            if earlier.describes(found) and not earlier.was_growing:
                self._outdated.append(out)
                found = None
        # Otherwise a file beside the result, such as a table, may be the user's own.
        was_made = earlier is not None and earlier.state == "made"
        may_replace = self.overwrite or bool(found) or (is_ours and was_made)
        self.waiting.append(Task(self.job.name, source, out, times, self.options, may_replace))
        self._entries[storable(out.name)] = wanted.model_copy(update={"result": found})

    def _parts_left_over(self, planned: list[_Planned]) -> list[Path]:
        """Those of a file that has since been replaced by a shorter one."""
        names = {storable(out.name) for _, out, _, _ in planned}
        now = {wanted.source: wanted for _, _, _, wanted in planned}
        left_over = []
        for name, earlier in self.log.entries.items():
            wanted, part = now.get(earlier.source), self.folder / name
            if name in names or wanted is None or earlier.first_other_option(wanted):
                continue
            if part.is_file() and earlier.describes(fingerprint(part)):
                left_over.append(part)
        return left_over

    def _note_ending(self, task: Task, problem: str, warnings: Sequence[str]) -> None:
        name = storable(task.out.name)
        news: dict[str, object] = {"state": "not made"}
        if problem:
            self.failed[str(task.file)] = problem
        else:
            self.done.append(str(task.out))
            self._warn(task.file, warnings)
            news = {"state": "made", "result": fingerprint(task.out), "warnings": tuple(warnings)}
        self._entries[name] = self._entries[name].model_copy(update=news)

    def _warn(self, source: Path, warnings: Sequence[str]) -> None:
        if warnings:
            earlier = self.warnings.get(str(source), [])
            self.warnings[str(source)] = list(dict.fromkeys([*earlier, *warnings]))


def _batchable(name: str, split: int | None) -> Job:
    job = JOBS[name]
    if not job.suits_a_batch:
        others = [each.name for each in JOBS.working().values() if each.suits_a_batch]
        raise SettingsError(f"a batch cannot run '{job.name}'; {suggestion('', others)}")
    if split and not job.by_time_point:
        raise SettingsError(
            f"{job.name} needs all the time points of a file, so it cannot be split"
        )
    return job


def _plain_options(job: Job, given: Mapping[str, object], axes: str | None) -> dict[str, Any]:
    """Those that differ from the defaults, in a form that holds on a cluster's workers too."""
    options: dict[str, Any] = {}
    for checked in job.checked(given):
        options |= checked.model_dump(exclude_defaults=True)
    if axes:
        options["axes"] = axes
    for name, value in options.items():
        if isinstance(value, Path):
            options[name] = str(value.absolute())
    return options


def _versions_of_files(options: Mapping[str, object]) -> dict[str, str]:
    """Of the files that options name, such as a response or a rig file."""
    if options.get("save_calibration"):  # then the job itself changes the rig file
        options = {name: value for name, value in options.items() if name != "rig"}
    versions = {}
    for name, value in options.items():
        # Unlike Path's, this takes any text without raising.
        if isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113
            versions[name] = input_version(Path(value))
            if name == "rig":
                versions[name] += "".join(map(input_version, calibration_paths(value)))
    return versions


def _parts(source: Path, split: int | None, options: Mapping[str, Any]) -> dict[str, range | None]:
    """The time points of each part, by what is added to its result's name."""
    if not split:
        return {"": None}
    part = Part(**{name: value for name, value in options.items() if name in Part.model_fields})
    with open_positions(source, axis_hints(options.get("axes"), usual=STACKS)) as series_at:
        every = range(series_at(0).provenance.positions)
        wanted = every if part.position is None else [part.position]
        longest = max(series_at(position).shape.t for position in wanted)
    times = range(len(part.times_of(longest)) // part.sum_frames)
    if not times:
        return {"": None}  # the job says what is wrong
    return {f"_t{first:06}": times[first : first + split] for first in times[::split]}


def _refuse_shared_names(results: list[Path]) -> None:
    uses = Counter(result.name.lower() for result in results)
    if shared := [name for name, count in uses.items() if count > 1]:
        raise FileError(
            f"{uses[shared[0]]} of the files would all make {shared[0]}: "
            "rename them, or batch apart"
        )


def _set_aside(result: Path) -> None:
    """Keep the result of a file that has since changed, since that may have been other data."""
    ending = result.name.removeprefix(beside(result, "").name)
    names = (beside(result, f"-earlier-{number}{ending}") for number in itertools.count(1))
    try:
        result.rename(next(name for name in names if not name.exists()))
    except OSError as error:
        raise FileError(f"cannot set {result} aside: {describe(error)}") from None
