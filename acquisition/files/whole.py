"""Files that get their name only once they are whole, and replace another only when told to."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acquisition.errors import FileError
from acquisition.files.disk import check_room


def check_name(path: Path, *sources: Path, overwrite: bool) -> None:
    """Refuse now what would otherwise fail after the work is done."""
    check_room(path, 0)
    if not path.exists():
        return
    if path.is_dir():
        raise FileError(f"cannot write {path}: it is a folder")
    if any(source.exists() and path.samefile(source) for source in sources):
        raise FileError(f"{path} is the input; choose another name for the result")
    if not overwrite:
        raise FileError(f"{path} already exists; choose another name, or add --overwrite")


def beside(result: Path, ending: str) -> Path:
    """The name of a file that goes with a result, such as its report."""
    return result.with_name(result.stem.removesuffix(".ome") + ending)


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """Gives a hidden name to write to, which becomes `path` if nothing is raised."""
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def save_bytes(path: Path, content: bytes) -> None:
    with writing_whole(path) as partial:
        partial.write_bytes(content)
