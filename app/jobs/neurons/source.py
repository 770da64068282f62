"""The movie that a result was made from: how it is noted there, and opened again."""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from acquisition.errors import FileError, SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.series import Series
from app.jobs.inputs import Inputs
from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.part import Part
from app.jobs.request import STACKS
from app.opening import axis_hints

ONE_MOVIE = STACKS | dict.fromkeys("?ZC", "T")  # a lone axis is time, whatever it is called
_FINGERPRINTED_FRAMES = 5


class SourceNotFound(FileError):
    """The movie is not where the result says, so the user must point to it."""


def fingerprint(series: Series, channel: int) -> str:
    """Of the values in a few frames, so a copy in another format has the same."""
    checksum = 0
    for time in np.linspace(0, series.shape.t - 1, _FINGERPRINTED_FRAMES).astype(int).tolist():
        image = series.read(time, time % series.shape.z)[channel]
        checksum = zlib.crc32(image.astype("<f4").tobytes(), checksum)
    return f"{checksum:08x}"


@contextmanager
def source_movie(result: NeuronResult, path: Path | None = None) -> Iterator[CorrectedMovie]:
    """The same part of it, with the stored motion. `path` is for a movie that has been moved."""
    source = result.source
    if source is None:
        raise FileError(f"{result.path} does not say how its movie was read: run `traces` again")
    path = path or _found(result, source.path)
    with closing(Inputs([path], source.axes, Part(**source.part), least=1)) as inputs:
        try:
            series = inputs.series(inputs.files[0], axis_hints(usual=ONE_MOVIE), 0, crop=True)
        except SettingsError as error:
            raise FileError(f"{path} is not the movie of {result.path}: {error}") from None
        with result.same.opened() as file:
            movie = CorrectedMovie.stored_in(file, series)
        has_channels = (source.ratio_channel or 0) < series.shape.channel
        if not has_channels or fingerprint(series, movie.channel) != source.fingerprint:
            raise FileError(f"{path} is not the movie of {result.path}: its frames differ")
        yield movie


def _found(result: NeuronResult, stored: str) -> Path:
    """Where it was, or else beside the result, as when their folder has been moved."""
    if not stored:
        raise SourceNotFound(f"{result.path} was made from an array: give a file that holds it")
    # It may have been written on another system, and its name may be a pattern of slices.
    name = stored.replace("\\", "/").rpartition("/")[2]
    for path in (Path(stored), result.path.parent / name):
        if path.exists() or any(path.parent.glob(name)):
            return path
    raise SourceNotFound(f"the movie of {result.path} is no longer at {stored}: say where it is")
