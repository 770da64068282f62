"""What a batch takes from the files, folders and patterns that it is given."""

import glob
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from acquisition.errors import FileError
from acquisition.files.hdf5 import storable
from acquisition.files.slices import slice_files
from acquisition.files.tiff.sets import repeated
from app.formats import ENDINGS, is_pattern, is_slices, is_zarr
from app.jobs.job import Job


class Sources(NamedTuple):
    taken: dict[Path, list[Path]]  # each with the other files of its set that it stands for
    passed_over: dict[Path, str]  # folders, each with a warning


def sources_in(names: Sequence[Path], folder: Path, job: Job, made: Collection[str]) -> Sources:
    """Folders and patterns leave out the job's results, which lie in `folder`."""
    found: list[Path] = []
    passed_over: dict[Path, str] = {}
    for path in names:
        if is_pattern(path):  # Windows' shells leave patterns to the program
            found += _without_results(_matching(path), folder, job, made)
        elif is_slices(path):
            found += _without_results(list(filter(_is_readable, path.iterdir())), folder, job, made)
            passed_over |= _subfolders(path, folder)
        else:
            found.append(path.absolute())
    if not found:
        problem = f"there are no recordings or images in {', '.join(map(str, names))}"
        if passed_over:
            first = next(iter(passed_over))
            problem += f", only folders of them, such as {first.name}. {_advice(first.parent)}"
        raise FileError(problem)
    taken: dict[Path, list[Path]] = {each: [] for each in found}
    for repeat, first in repeated([each for each in taken if each.is_file()]).items():
        del taken[repeat]
        taken[first].append(repeat)
    used = {each.absolute() for each in (*names, *taken)}
    left = {each.absolute(): warning for each, warning in passed_over.items()}
    return Sources(taken, {each: warning for each, warning in left.items() if each not in used})


def _matching(pattern: Path) -> list[Path]:
    # Brackets in the name of a folder that exists are no part of the pattern.
    root = next((parent for parent in pattern.parents if parent.is_dir()), pattern.parent)
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root)  # noqa: PTH207 (no dot files)
    return [root / name for name in names]


def _without_results(
    listed: list[Path], folder: Path, job: Job, made: Collection[str]
) -> list[Path]:
    listed = sorted(each.absolute() for each in listed)
    result_names = {storable(job.result_name(each)) for each in listed} | set(made)

    def is_result(path: Path) -> bool:
        usual_name = re.sub(r"-earlier-\d+", "", storable(path.name))
        return path == folder or (path.parent == folder and usual_name in result_names)

    return [each for each in listed if not is_result(each)]


def _subfolders(path: Path, results: Path) -> dict[Path, str]:
    """Those that hold images."""
    warnings = {}
    for each in sorted(path.iterdir()):
        if not is_slices(each) or each.absolute() == results or each.name.startswith("."):
            continue
        try:
            if slice_files(each) or any(map(_is_readable, each.iterdir())):
                warnings[each] = f"It is a folder, and was passed over. {_advice(path)}"
        except OSError as error:
            warnings[each] = f"It is a folder that cannot be read: {error.strerror}."
    return warnings


def _advice(folder: Path) -> str:
    return (
        f'To take each folder of slices as one source, give "{folder / "*"}" with the quotes. '
        "To take the files in a folder one by one, name that folder."
    )


def _is_readable(path: Path) -> bool:
    is_one_file = path.is_file() or is_zarr(path)
    return is_one_file and path.suffix.lower() in ENDINGS and not path.name.startswith(".")
