"""Reading a result that may be curated meanwhile, and showing it as a movie."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import FileIO
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files import hdf5
from acquisition.files.locking import try_lock
from acquisition.files.series import NOT_INTENSITIES, Series, Shape
from acquisition.files.stored_signals import read_inputs

FORMAT = "Photonloom traces"
VERSION = 2  # results without this attribute are of version 1
VERSION_KEY = "traces_version"
TRACE_CHANNELS = ("mean image", NOT_INTENSITIES["traces"])
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_PATIENCE_S = 30.0
_RETRY_S = 0.01


@contextmanager
def between_saves(path: Path) -> Iterator[h5py.File]:
    """The file as it is now. Keep the block short, since nobody can save during it."""
    try:
        with FileIO(path) as lock:
            deadline_s = time.monotonic() + _PATIENCE_S
            while not try_lock(lock, exclusive=False):
                if time.monotonic() > deadline_s:
                    raise FileError(f"{path} is being written by another program")
                time.sleep(_RETRY_S)
            if lock.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
                raise FileError(f"{path} is no result of `traces`: give the .h5 file that it wrote")
            with hdf5.reading(path) as file:
                yield file
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or 'it is damaged'}") from None
    except (KeyError, RuntimeError):
        raise FileError(f"{path} is damaged: part of its neurons cannot be read") from None


class SameResult:
    """Opens a result anew for each reading, since a save changes what HDF5 has cached.

    A save leaves each neuron's traces as they were, so what was known of them stays true.
    """

    def __init__(self, file: h5py.Group, path: Path) -> None:
        self._path = path.absolute()
        self._frames = file["dff"].shape[1]
        self._snr = file["snr"][:]

    def is_in(self, file: h5py.Group) -> bool:
        if "dff" not in file or file["dff"].shape[1] != self._frames:
            return False
        return np.array_equal(file["snr"][: len(self._snr)], self._snr, equal_nan=True)

    @contextmanager
    def opened(self) -> Iterator[h5py.File]:
        with between_saves(self._path) as file:
            if not self.is_in(file):
                raise FileError(f"{self._path} was replaced by another result: open it again")
            yield file


def as_movie(file: h5py.Group, path: Path) -> Series:
    """The mean image, and each accepted neuron's pixels painted with its ΔF/F."""
    if file.attrs.get(VERSION_KEY, 1) > VERSION:
        raise FileError(f"{path} was written by a newer Photonloom: please upgrade")
    neurons, frames = file["dff"].shape
    planes, height, width = file["mean_image"].shape
    accepted = int(file["accepted"][:].sum()) if "accepted" in file else neurons
    result = SameResult(file, path)

    @cache
    def images(z: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        with result.opened() as current:
            return current["mean_image"][z], current["labels"][z].astype(np.int32)

    def read(time: int, z: int) -> NDArray[np.float32]:
        mean, labels = images(z)
        with result.opened() as current:
            by_label = np.append(0, np.nan_to_num(current["dff"][:, time]))
        return np.stack([mean, by_label[labels]], dtype=np.float32)

    return Series(
        path=path,
        format=FORMAT,
        shape=Shape(frames, planes, len(TRACE_CHANNELS), height, width),
        dtype=np.dtype(np.float32),
        read=read,
        inputs=read_inputs(file, path, result.opened),
        channel_names=TRACE_CHANNELS,
        extras={"neurons": accepted, "rejected_neurons": neurons - accepted},
    )
