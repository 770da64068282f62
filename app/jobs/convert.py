"""Describing, recovering and exporting files."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.opening import open_series
from acquisition.files.results import check_destination, write_result
from acquisition.files.series import Series
from acquisition.files.writer import make_whole
from app.jobs.progress import OnProgress, ignore_progress
from reconstruction.ism.detectors import DETECTORS

ELEMENT_COUNTS = {detector.elements: detector for detector in DETECTORS.values()}
AnyPath = str | PathLike[str]


def info(file: AnyPath, *, axes: str | None = None) -> dict[str, Any]:
    """What a recording, BrightEyes file, TIFF or result holds, without reading its images."""
    with open_series(Path(file), axes, ELEMENT_COUNTS) as series:
        return series.summary()


def recover(file: AnyPath) -> dict[str, Any]:
    """Make an interrupted or failed recording whole under its own name, and return its `info`."""
    before = info(file)
    if "rig" not in before:
        raise FileError(f"{file} is not a Photonloom recording, so there is nothing to recover")
    if before["status"] == Status.RECORDING:
        raise FileError(f"{file} is still being written, and was left alone")
    if before["status"] in (Status.INTERRUPTED, Status.FAILED) or before.get("unfinished_lines"):
        make_whole(Path(file))
    return info(file)


def export(
    file: AnyPath,
    out: AnyPath,
    *,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> dict[str, Any]:
    """Convert a file's images to OME-TIFF or HDF5, and return the `info` of the source."""
    check_destination(Path(out), Path(file), overwrite=overwrite)
    with open_series(Path(file), axes, ELEMENT_COUNTS) as series:
        require_frames(series)
        provenance = series.details.get("provenance", {"method": "export"})
        write_result(_reporting(series, on_progress), Path(out), provenance, overwrite=overwrite)
        return series.summary()


def require_frames(series: Series) -> None:
    if not series.shape[0]:
        lines = series.details.get("unfinished_lines")
        kept = f", only {lines} lines of its first scan" if lines else ""
        raise FileError(f"{series.path} ({series.status}) holds no whole frame{kept}")


def _reporting(series: Series, on_progress: OnProgress) -> Series:
    """The same series, reporting how far through it each read is."""
    times, planes = series.shape[:2]

    def read(time: int, z: int) -> Any:
        images = series.read(time, z)
        on_progress((time * planes + z + 1) / (times * planes))
        return images

    return replace(series, read=read)
