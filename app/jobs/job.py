"""What a job is: a function from files to a file, with the model of its options."""

import glob
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic.fields import FieldInfo

from acquisition.errors import FileError, SettingsError
from acquisition.validation import AnyPath, Checked, as_path, suggestion, validated
from app.jobs.offers import Fit, Offer, Values, fits_anything, offer_all
from app.jobs.part import Part
from app.registry import Lazy

if TYPE_CHECKING:
    from acquisition.files.series import Series
    from app.jobs.answers import JobResult

IMAGE_ENDINGS = (".ome.tif", ".ome.zarr", ".h5", ".tif", ".tiff", ".zarr", ".hdf5")
# A job is run on each of a file's positions, needs to be told one, or opens them all itself.
Positions = Literal["each", "one", "together"]
_KEYWORDS = ("axes", "overwrite", "on_progress", "on_size")
# Every job's command, function or batch has these already.
_TAKEN_NAMES = {"file", "files", "folder", "out", "job", "share", "split", "scheduler", "help"}
_TAKEN_NAMES |= {"made_live", *_KEYWORDS, *Part.model_fields}


@dataclass(frozen=True)
class Job:
    """Work on files. Its command, its form in the window and its batches are made from this."""

    name: str
    summary: str
    function: Callable[[Any], Any] | Lazy[Callable[[Any], Any]]  # it is given a Request
    options: type[Checked] = Checked
    endings: tuple[str, ...] = IMAGE_ENDINGS  # of its result, the usual one first
    inputs: Sequence[int] = (1,)  # how many files it can take
    usually_one_file: bool = False  # though it can take more, so that a batch can run it
    by_time_point: bool = False  # whether a batch can share out the time points of one file
    positions: Positions = "each"
    example: str = ""  # a command line, for its help
    python_example: str = ""  # for the docstring of its function
    title: str = ""  # in the window, if its name will not do
    fit: Callable[["Series"], Fit] = fits_anything
    # Which options apply to a file, if one is known. Among the values, `files` is their number.
    offer: Callable[["Series | None", Values], Offer] = offer_all
    ending_for: Callable[[Values], str] | None = None  # if its options choose among the endings

    def __post_init__(self) -> None:
        if taken := sorted(_TAKEN_NAMES & self.options.model_fields.keys()):
            raise ValueError(f"every job has '{taken[0]}', so name that option otherwise")

    def __call__(self, file: Any, out: AnyPath | None = None, **given: Any) -> "JobResult":
        """Run it. `app.jobs.running.run_job` lists the keywords."""
        from app.jobs.running import run_job  # too slow to import for `--help`

        return run_job(self, file, out, **given)

    def checked(self, given: Mapping[str, object]) -> tuple[Checked, Part]:
        """Its options and the part of its input, from values as typed. None takes the default."""
        values = {name: value for name, value in given.items() if value is not None}
        of_part = {name: values.pop(name) for name in Part.model_fields if name in values}
        for name in values.keys() - self.options.model_fields.keys():
            hint = suggestion(name, [*self.fields, *Part.model_fields, *_KEYWORDS])
            raise SettingsError(f"{self.name}: unknown key '{name}'; {hint}")
        for name, value in values.items():
            if hasattr(value, "tolist"):  # NumPy's numbers and arrays
                values[name] = value.tolist()
        options = validated(self.options, values, self.name)
        paths = {name: as_path(value) for name, value in options if isinstance(value, Path)}
        return options.model_copy(update=paths), validated(Part, of_part, self.name)

    def offering(self, series: "Series | None", files: int) -> Callable[[Values], Offer]:
        """Its offer for so many files, as the values of its options change."""
        return lambda values: self.offer(series, {**values, "files": files})

    @property
    def label(self) -> str:
        return self.title or self.name.replace("_", " ").capitalize()

    @property
    def suits_a_batch(self) -> bool:
        return self.usually_one_file or tuple(self.inputs) == (1,)

    @property
    def makes_images(self) -> bool:
        return ".ome.tif" in self.endings

    @property
    def returns_arrays(self) -> bool:
        """Whether it can do without a file to write."""
        return ".h5" in self.endings

    @property
    def fields(self) -> dict[str, FieldInfo]:
        """Its options, with its own before those that it shares with other jobs."""
        own = self.options.__annotations__
        return dict(sorted(self.options.model_fields.items(), key=lambda item: item[0] not in own))

    @property
    def usual_endings(self) -> str:
        usual = self.endings[: 3 if self.makes_images else 1]
        *others, last = self.endings if self.ending_for else usual
        return f"{', '.join(others)} or {last}" if others else last

    def result_name(self, source: Path, part: str = "", values: Values | None = None) -> str:
        """A pattern of slices is named as its folder is."""
        stem = source.stem.removesuffix(".ome")
        if glob.has_magic(stem) and not os.path.exists(source):  # noqa: PTH110 (any text)
            stem = source.absolute().parent.name
        ending = self.ending_for(values or {}) if self.ending_for else self.endings[0]
        return f"{stem}{part}_{self.name}{ending}"

    def check_ending(self, out: Path) -> None:
        if not out.name.lower().endswith(self.endings):
            problem = f"cannot tell the format of {out}: end its name in {self.usual_endings}"
            if self.name in ("export", "traces") and out.suffix.lower() in (".nwb", ".zip", ".csv"):
                problem += ". `neurons` writes a result of `traces` as NWB, ROIs or CSV"
            raise FileError(problem)

    def check_count(self, count: int) -> None:
        if count in self.inputs:
            return
        if len(self.inputs) > 2:
            allowed = f"{self.inputs[0]} to {self.inputs[-1]}"
        else:
            allowed = " or ".join(map(str, self.inputs))
        noun = "file" if allowed == "1" else "files"
        raise SettingsError(f"{self.name} takes {allowed} {noun}, not {count}")


def as_paths(files: AnyPath | Sequence[AnyPath]) -> tuple[Path, ...]:
    if isinstance(files, str | PathLike):
        return (as_path(files),)
    return tuple(map(as_path, files))
