"""Describing, recovering and exporting files."""

from typing import Any

from acquisition.accounting import Status
from acquisition.errors import FileError, SettingsError
from acquisition.files.caveats import of_file
from acquisition.files.results import ExtraDatasets, has_room_for_datasets
from acquisition.files.writer import repair
from acquisition.validation import AnyPath, as_path
from app.documents import exported_nwb, read_document
from app.jobs.answers import JobResult
from app.jobs.catalogue import ExportOptions
from app.jobs.inputs import by_name_if_saved
from app.jobs.limits import check_fits
from app.jobs.report import Report
from app.jobs.request import Request
from app.kind import geometry_of
from app.lazy_images import LazyImages
from app.opening import archived_settings, axis_hints, holds_images, open_positions
from app.position_list import summary_with_positions

_COPIES = 3  # of a frame, on its way from one file to the other


def info(
    file: AnyPath | JobResult | LazyImages, *, position: int = 0, axes: str | None = None
) -> dict[str, Any]:
    """Say what a file holds, as `photonloom info --json` does, without reading its images.

    Args:
        file: Any file that Photonloom reads or writes, or a folder or pattern of slices. Or what
            `open_file` or a job gave.
        position: Which of its stage positions to describe, counted from 0.
        axes: The file's own axes if it does not name them, such as "TYX".

    Returns:
        A dictionary. Sizes are in µm and times in s, and None is what the file does not say.

    Example:
        >>> photonloom.info("stack.ome.tif")["shape"]
        {'t': 1, 'z': 6, 'channel': 1, 'y': 48, 'x': 64}
    """
    source = by_name_if_saved(file)
    if isinstance(source, JobResult | LazyImages):
        images = source.images if isinstance(source, JobResult) else source
        if position:
            raise SettingsError(f"{images!r} is one position: give its file's name for another")
        return images.metadata
    path = as_path(source)
    if nwb := exported_nwb(path):
        return nwb.summary()
    if not holds_images(path):
        return read_document(path).summary()
    with open_positions(path, axis_hints(axes)) as series_at:
        return summary_with_positions(series_at(position), series_at, position)


def recover(file: AnyPath) -> dict[str, Any]:
    """Repair an interrupted or failed recording under its own name, and return its `info`.

    Example:
        >>> photonloom.recover("cell.h5")["frames"]
        1
    """
    before = info(file)
    if archived_settings(as_path(file)) is None:
        raise FileError(f"{file} is not a Photonloom recording, so there is nothing to recover")
    if before["status"] == Status.RECORDING:
        raise FileError(f"{file} is still being written, and was left alone")
    if before["status"] in (Status.INTERRUPTED, Status.FAILED) or before.get("unfinished_lines"):
        repair(as_path(file), geometry_of)
    return info(file)


def export(request: Request[ExportOptions]) -> Report:
    """Reports the `info` of the source."""
    plane = request.options.plane
    with request.open() as series:
        check_fits(series, _COPIES * series.dtype.itemsize * series.shape.channel)
        datasets = series.read_datasets() if series.read_datasets else ExtraDatasets()
        if plane is None:
            request.write(series, extra=datasets)
        elif plane < series.shape.z:
            report = Report({"plane": plane})
            request.write(series.choose_planes([plane]), report, extra=datasets.at_plane(plane))
        else:
            raise SettingsError(f"--plane must be below {series.path}'s {series.shape.z} planes")
        warnings = of_file(series.path.name, [_left_out_warning(datasets, request.out.name)])
        return Report(series.summary(), warnings=warnings)


def _left_out_warning(datasets: ExtraDatasets, out: str) -> str:
    if datasets.left_out:
        names = datasets.left_out
        cause = "they are not cropped, summed or split by channel"
    else:
        names = () if has_room_for_datasets(out) else datasets.names
        cause = "OME-TIFF has no room for them. A name that ends in .h5 or .ome.zarr keeps them"
    return f"Its datasets {', '.join(names)} were left out, since {cause}." if names else ""
