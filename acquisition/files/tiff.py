"""Reading plain, ImageJ, OME and BigTIFF files, a page at a time."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.series import Series

_AXES = "TZCYX"
_MICROMETRES_PER = {"nm": 1e-3, "mm": 1e3} | dict.fromkeys(
    ("µm", "μm", "um", "micron", "microns", "\\u00b5m"), 1.0
)
_SECONDS_PER = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
_SCREEN_DOTS_UM = 20.0  # a "pixel size" above this in plain tags is a screen's or printer's


def open_tiff(
    file: tifffile.TiffFile,
    path: Path,
    axes: str | None,
    channel_counts: Collection[int],
    usual: Mapping[str, str],
) -> Series:
    """`channel_counts` are the lengths that would make an axis the channel axis."""
    stack = _only_stack(file, path)
    named = _name_axes(stack, path, axes, channel_counts, usual)
    sizes = dict(zip(named, stack.shape, strict=True))
    t, z, c, y, x = (sizes.get(axis, 1) for axis in _AXES)
    calibration = _ome_calibration(file, t) if file.is_ome else _tag_calibration(file, t)
    names = calibration.pop("channel_names", None)
    kind = "OME-TIFF" if file.is_ome else "ImageJ TIFF" if file.is_imagej else "TIFF"
    return Series(
        path=path,
        format=kind,
        shape=(t, z, c, y, x),
        dtype=stack.dtype,
        read=lambda time, plane: _read(stack, named, {"T": time, "Z": plane}),
        channel_names=names if names and len(names) == c and all(names) else None,
        **calibration,
    )


def _only_stack(file: tifffile.TiffFile, path: Path) -> tifffile.TiffPageSeries:
    # tifffile ends the list of pages quietly where a link to the next leads past the file's end.
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise FileError(f"{path} is cut short: some of its images are missing")
    stacks = file.series
    if len(stacks) > 1 and len({stack.shape for stack in stacks}) == 1 and not file.is_ome:
        # Pages saved one call at a time each claim to be a series of their own.
        pages = [page for stack in stacks for page in stack.pages]
        shape, axes = (len(stacks), *stacks[0].shape), "I" + stacks[0].axes
        stacks = [tifffile.TiffPageSeries(pages, shape, stacks[0].dtype, axes)]
    if len(stacks) != 1:
        raise FileError(f"{path} holds {len(stacks)} separate images, where one stack is needed")
    stack = stacks[0]
    if stack.dtype.kind not in "uif":
        raise FileError(f"{path} holds {stack.dtype} values, which are not intensities")
    last = stack.pages[-1]
    promised = (file.imagej_metadata or {}).get("images", 1) * stack.keyframe.size
    promised = max(promised, math.prod((file.shaped_metadata or [{}])[0].get("shape", [1])))
    if (
        last is None
        or stack.size < promised
        or last.dataoffsets[-1] + last.databytecounts[-1] > file.filehandle.size
    ):
        raise FileError(f"{path} is cut short: some of its images are missing")
    return stack


def _name_axes(
    stack: tifffile.TiffPageSeries,
    path: Path,
    given: str | None,
    channel_counts: Collection[int],
    usual: Mapping[str, str],
) -> str:
    shape = stack.shape
    if given is not None:
        axes = given.upper()
        if (
            len(set(axes)) != len(axes)
            or len(axes) != len(shape)
            or not {*"YX"} <= {*axes} <= {*_AXES}
        ):
            raise FileError(
                f"--axes {given} does not fit {path}, of shape {shape}: give one letter of "
                f"{_AXES} for each of its {len(shape)} axes, including Y and X"
            )
        return axes
    axes = stack.axes.replace("S", "C") if "C" not in stack.axes else stack.axes
    likely = [place for place, size in enumerate(shape) if size in channel_counts]
    # A lone stack of as many images as a detector has elements is that, whatever it is called.
    # Only in a plain file can the image's own axes be out of place.
    lone = "C" not in axes and len(shape) == 3 and len(likely) == 1
    if lone and (likely[0] == 0 or axes[0] not in "TZ"):
        return "YX"[: likely[0]] + "C" + "YX"[likely[0] :]
    leading = "".join(axis if axis in _AXES else "?" for axis in stack.axes.removesuffix("YX"))
    if leading in usual and len(leading) == len(shape) - 2:
        return usual[leading] + "YX"
    if not {*axes} <= {*_AXES}:
        example = _AXES[-len(shape) :]
        raise FileError(
            f"{path} does not say what the axes of its shape {shape} are: "
            f"name them with --axes, such as --axes {example}"
        )
    return axes


def _read(stack: tifffile.TiffPageSeries, axes: str, chosen: dict[str, int]) -> NDArray[Any]:
    index = tuple(chosen.get(axis, slice(None)) for axis in axes)
    page_size = stack.keyframe.size
    paged = next(n for n in range(len(axes) + 1) if math.prod(stack.shape[n:]) <= page_size)
    numbers = np.arange(math.prod(stack.shape[:paged])).reshape(stack.shape[:paged])[index[:paged]]
    pages = np.empty((numbers.size, page_size), stack.dtype)
    for page, number in zip(pages, map(int, numbers.flat), strict=True):
        if stack.dataoffset is not None and stack.parent is not None:
            # Large ImageJ files list only their first page, and the others simply follow it.
            stack.parent.filehandle.seek(stack.dataoffset + number * page.nbytes)
            dtype = stack.dtype.newbyteorder(stack.parent.byteorder)
            page[:] = stack.parent.filehandle.read_array(dtype, page_size)
        else:
            page[:] = stack.asarray(key=number).ravel()
    images = pages.reshape(numbers.shape + stack.shape[paged:])[..., *index[paged:]]
    left = [axis for axis in axes if axis not in chosen]
    if "C" not in left:
        images, left = images[None], ["C", *left]
    return images.transpose([left.index(axis) for axis in "CYX"])


def _ome_calibration(file: tifffile.TiffFile, frames: int) -> dict[str, Any]:
    root = ElementTree.fromstring(file.ome_metadata or "")
    pixels = root.findall(".//{*}Pixels")[0]

    def value(element: ElementTree.Element, name: str, units: dict[str, float]) -> float:
        unit = element.get(f"{name}Unit", "s" if units is _SECONDS_PER else "µm")
        return float(element.get(name, "nan")) * units.get(unit, math.nan)

    y_um, x_um, z_um = (value(pixels, f"PhysicalSize{axis}", _MICROMETRES_PER) for axis in "YXZ")
    times_s = np.arange(frames) * value(pixels, "TimeIncrement", _SECONDS_PER)
    for plane in reversed(pixels.findall("{*}Plane")):
        if "DeltaT" in plane.attrib and int(plane.get("TheT", 0)) < frames:
            times_s[int(plane.get("TheT", 0))] = value(plane, "DeltaT", _SECONDS_PER)
    description = root.findtext(".//{*}Image/{*}Description", "")
    ours = json.loads(description) if description.startswith('{"software": "Photonloom') else {}
    return {
        **_known(y_um, x_um, z_um, times_s),
        "channel_names": [channel.get("Name") for channel in pixels.findall("{*}Channel")],
        "simulated": ours.get("simulated", False),
        "optics": ours.get("optics", {}),
        "detector": ours.get("detector") if ours.get("method") == "export" else None,
        "details": {"provenance": ours} if ours else {},
    }


def _tag_calibration(file: tifffile.TiffFile, frames: int) -> dict[str, Any]:
    page, imagej = file.pages.first, file.imagej_metadata or {}
    unit_um = _MICROMETRES_PER.get(str(imagej.get("unit", "")).lower(), math.nan)
    per_unit = page.get_resolution() if "XResolution" in page.tags else (0, 0)
    if math.isnan(unit_um):
        unit_um = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}.get(page.resolutionunit, math.nan)
        if unit_um > _SCREEN_DOTS_UM * min(per_unit):
            unit_um = math.nan
    x_um, y_um = (unit_um / dots if dots else math.nan for dots in per_unit)
    tick_s = imagej.get("finterval", math.nan) * _SECONDS_PER.get(
        imagej.get("tunit", "s"), math.nan
    )
    return _known(y_um, x_um, imagej.get("spacing", math.nan) * unit_um, np.arange(frames) * tick_s)


def _known(y_um: float, x_um: float, z_um: float, times_s: NDArray[np.floating]) -> dict[str, Any]:
    return {
        "pixel_size_um": (y_um, x_um) if 0 < y_um < math.inf and 0 < x_um < math.inf else None,
        "z_step_um": z_um if 0 < z_um < math.inf else None,
        "times_s": times_s if np.isfinite(times_s).all() else None,
    }
