"""Running a job: on each position in turn, from files or arrays, into files or memory."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, get_args

from acquisition.errors import FileError, SettingsError
from acquisition.validation import AnyPath, as_path
from app.formats import files_of
from app.jobs.answers import JobResult
from app.jobs.destinations import Files, Memory, OnDemand
from app.jobs.given_arrays import Stacked
from app.jobs.inputs import Inputs, by_name_if_saved, is_in_memory
from app.jobs.job import Job
from app.jobs.job_run import JobRun
from app.jobs.joining import joined
from app.jobs.report import checked_report
from app.jobs.request import Request
from app.lazy_images import LazyImages
from app.registry import Lazy
from reconstruction.errors import ReconstructionError
from reconstruction.progress import OnProgress, ignore_progress


def run_job(
    job: Job,
    file: Any,
    out: AnyPath | OnDemand | None = None,
    *,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_size: Callable[[int], object] | None = None,
    share: range | None = None,
    made_live: Path | None = None,
    **given: object,
) -> JobResult:
    """Further keywords are its options, and those of `Part`.

    A batch gives a `share` of the time points to write. The job still calibrates on them all.
    `made_live` is a folder with images that were made while the file was being recorded.
    """
    given = {name: by_name_if_saved(value) for name, value in given.items()}
    arrays = {name: value for name, value in given.items() if _stands_for_file(job, name, value)}
    options, part = job.checked(given | dict.fromkeys(arrays, Path()))
    sources = _sources(job, file, axes)
    job.check_count(len(sources))
    inputs = Inputs(sources, axes, part, least=share.start + 1 if share else 1, fit=job.fit)
    held = {name: inputs.add(array, f"{name} array") for name, array in arrays.items()}
    options = options.model_copy(update=held)
    named_files = [value for _, value in options if isinstance(value, Path)]
    read_files = [*inputs.files, *named_files, *inputs.behind_arrays]
    run = JobRun(
        job=job.name,
        inputs=inputs,
        destination=_destination(job, out, read_files, overwrite),
        positions=job.positions,
        overwrite=overwrite,
        share=share,
        made_live=made_live,
        on_progress=on_progress or ignore_progress,
        on_size=on_size or ignore_progress,
    )
    function = job.function.load() if isinstance(job.function, Lazy) else job.function
    answers: list[dict[str, Any]] = []
    with closing(inputs), run.destination:
        while True:
            request = Request(run, options, len(answers))
            with _naming_position(request):
                report = checked_report(function(request))
            if not request.has_written:
                raise FileError(f"the job {job.name} wrote no result: it must call `request.write`")
            answers.append(request.answer(report))
            if len(answers) == len(request.positions):
                return _result(run, joined(answers, request.positions))


@contextmanager
def _naming_position(request: Request[Any]) -> Iterator[None]:
    try:
        yield
    except (FileError, ReconstructionError, SettingsError) as error:
        # Options that do not suit the first position are wrong for the whole file.
        is_general = isinstance(error, SettingsError) and request.number == 0
        if len(request.positions) > 1 and not is_general:
            error.args = (f"at position {request.positions[request.number]}: {error}",)
        raise


def _stands_for_file(job: Job, name: str, value: object) -> bool:
    field = job.options.model_fields.get(name)
    takes_file = field is not None and Path in (field.annotation, *get_args(field.annotation))
    return takes_file and is_in_memory(value)


def _sources(job: Job, file: Any, axes: str | None) -> list[Any]:
    """A list is several inputs, unless it is the rows of an image or the slices of a stack."""
    if isinstance(file, str | JobResult) or hasattr(file, "ndim") or not hasattr(file, "__iter__"):
        return [file]
    items = list(file)
    are_arrays = all(hasattr(item, "ndim") and not isinstance(item, LazyImages) for item in items)
    if items and are_arrays and tuple(job.inputs) == (1,):
        has_new_axis = len(items) > 1 or len((axes or "").strip()) > items[0].ndim
        return [Stacked(items)] if has_new_axis else items
    return [items] if items and isinstance(items[0], list | tuple) else items


def _destination(
    job: Job, out: AnyPath | OnDemand | None, sources: list[Path], overwrite: bool
) -> Files | Memory:
    if isinstance(out, OnDemand):
        return out
    if out is None:
        if not job.returns_arrays:
            raise SettingsError(f"{job.name} needs `out`, the name of a {job.usual_endings} file")
        return Memory(job.name)
    path = as_path(out)
    job.check_ending(path)
    if path.exists():  # it may be one of a folder's slices, or hold the dataset that is read
        sources = [file for source in sources for file in files_of(source)]
    return Files(path, sources, overwrite)


def _result(run: JobRun, found: dict[str, Any]) -> JobResult:
    destination, given = run.destination, run.inputs.given_axes
    if isinstance(destination, Files):
        if destination.further:
            found["further_results"] = list(map(str, destination.further))
        return JobResult(found, destination.out.absolute(), given)
    result = JobResult(found, destination.images, given)
    result.datasets = destination.datasets
    result.files = destination.files
    return result
