"""Reading HDF5 files: recordings, results, BrightEyes scans and plain movies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from acquisition.errors import FileError
from acquisition.files import hdf5, header, plain_hdf5
from acquisition.files.axes import AxisHints
from acquisition.files.brighteyes import is_brighteyes, open_brighteyes
from acquisition.files.recording import open_recording
from acquisition.files.results import is_result, open_result
from acquisition.files.series import SeriesAt
from app.kind import geometry_of

# HDF5 has no error of its own. Ours are those of a layout that lacks what it promises.
DAMAGE = (OSError, LookupError, RuntimeError, ValueError)


@contextmanager
def opened(path: Path, hints: AxisHints) -> Iterator[SeriesAt]:
    with hdf5.reading(path) as file:
        if series_at := _of_known_layout(file, path):
            yield series_at
            return
    with plain_hdf5.opened(path, hints) as series_at:
        yield series_at


def _of_known_layout(file: h5py.File, path: Path) -> SeriesAt | None:
    if header.GROUP in file:
        return open_recording(file, path, geometry_of)
    if is_result(file):
        return open_result(file, path)
    if is_brighteyes(file):
        return lambda position: open_brighteyes(file, path)
    if "configurationGUI" in file:
        raise FileError(f"{path} is a BrightEyes file, but holds no photon scan")
    return None
