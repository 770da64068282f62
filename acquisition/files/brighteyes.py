"""Reading the files of BrightEyes-MCS: layouts 0.0.1 and 0.0.6, and raw mode."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.brighteyes_raw import RAW_GROUP, RawStream
from acquisition.files.decays import Decays, slabs, whole_sequence
from acquisition.files.series import Series, element_names
from drivers.dfd import dfd_scheme

_DETECTORS = {25: "spad5x5", 49: "spad7x7"}


def is_brighteyes(file: h5py.File) -> bool:
    counts = _counts(file)
    return RAW_GROUP in file or (counts is not None and counts.ndim in (6, 8))


def open_brighteyes(file: h5py.File, path: Path) -> Series:
    gui = _configuration(file, "configurationGUI_beforeStart") or _configuration(
        file, "configurationGUI"
    )
    metadata = dict(file["raw/metadata"].attrs) if "raw/metadata" in file else {}
    counts = _counts(file)
    if counts is None:
        counts = RawStream(path, dict(file[RAW_GROUP].attrs), gui)
    if counts.dtype.kind not in "uif" or 0 in counts.shape[1:]:
        raise FileError(f"{path} holds no photon counts")
    repetitions, planes, lines, pixels = counts.shape[:4]
    elements = counts.shape[-1]
    read_back = _configuration(file, "configurationSpadFCSmanager") or _configuration(
        file, "configurationMcsManager"
    )
    y_um, x_um, z_um = (
        _step_um(axis, count, gui, metadata, read_back)
        for axis, count in (("y", lines), ("x", pixels), ("z", planes))
    )
    fpga = _configuration(file, "configurationFPGA")
    raw = dict(file[RAW_GROUP].attrs) if RAW_GROUP in file else {}
    stated = metadata.get("dfd_active", fpga.get("DFD_Activate", raw.get("dfd_activate")))
    # A file that does not say can still be analysed as decays, once given its laser's frequency.
    decays = _decays(file, counts, gui, metadata, fpga) if stated or stated is None else None
    dfd = bool(stated or (decays and decays.laser_mhz and decays.unfolded_bins > 60))
    series = Series(
        path=path,
        format=f"BrightEyes {_text(file.attrs.get('data_format_version', '0.0.1'))}",
        shape=(repetitions, planes, elements, lines, pixels),
        dtype=np.dtype(np.uint32),
        read=partial(sum_time_bins, counts),
        read_half=half_reader(counts, dfd=dfd),
        decays=decays,
        # BrightEyes writes its metadata only when a scan runs to its end.
        status=Status.COMPLETE if gui or metadata else Status.STOPPED,
        pixel_size_um=(y_um, x_um) if y_um and x_um else None,
        z_step_um=z_um if planes > 1 else None,
        channel_names=element_names(elements),
        detector=_DETECTORS.get(elements),
        details={
            "microscope": "ism",
            "time_bins": counts.shape[-2],
            "dwell_us": _dwell_us(gui, metadata),
            "dfd": dfd,
            "laser_mhz": decays.laser_mhz if decays and dfd else None,
        },
    )
    if isinstance(counts, RawStream):
        status = Status.COMPLETE if counts.complete else Status.STOPPED
        return replace(series, format="BrightEyes raw mode", status=status)
    return series


def sum_time_bins(
    counts: h5py.Dataset | RawStream, repetition: int, z: int, every: int = 1
) -> NDArray[np.uint32]:
    """One plane as (channel, y, x), read a few lines at a time: with its bins it can be GB."""
    lines, pixels, elements = counts.shape[2], counts.shape[3], counts.shape[-1]
    plane = np.empty((lines, pixels, elements), np.uint32)
    for rows in slabs(counts):
        slab = counts[repetition, z, rows]
        slab.reshape(len(slab), pixels, -1, elements)[:, :, ::every].sum(2, np.uint32, plane[rows])
    return np.moveaxis(plane, -1, 0)


def half_reader(
    counts: h5py.Dataset | RawStream, *, dfd: bool
) -> Callable[[int, int], NDArray[np.uint32]] | None:
    return None if dfd or counts.shape[-2] % 2 else partial(sum_time_bins, counts, every=2)


def _decays(
    file: h5py.File,
    counts: h5py.Dataset | RawStream,
    gui: Mapping[str, Any],
    metadata: Mapping[str, Any],
    fpga: Mapping[str, Any],
) -> Decays:
    scheme, bins = dfd_scheme(_text(gui.get("bitFile", ""))), counts.shape[-2]
    pulses = max(int(gui.get("clk_base_multiplier", 1)), 1)
    if scheme and bins % scheme.bins == 0:  # not folded, but perhaps an orbit's points in turn
        bins = unfolded = scheme.bins
    elif scheme and bins == scheme.bins // max(scheme.bins // bins, 1):
        unfolded, pulses = scheme.bins, 1
    else:
        unfolded, pulses = bins * pulses, 1
    stated_mhz = _first_known(metadata.get("laser_frequency_mhz", math.nan))
    laser_mhz = scheme.laser_mhz if scheme else stated_mhz
    extra = file.get("raw/aux", file.get("data_channels_extra"))
    if extra is not None and (extra.shape[:-1] != counts.shape[:-1] or extra.shape[-1] < 2):
        extra = None
    sequence = (1,) * pulses
    if unfolded == bins and pulses == 1 and np.any(fpga.get("excitation sequence", 0)):
        sequence = whole_sequence(fpga["excitation sequence"], laser_mhz)
    with_trigger = fpga.get("DFD_LaserSyncDebug", True)
    return Decays(counts, extra if with_trigger else None, bins, laser_mhz, unfolded, sequence)


def _counts(file: h5py.File) -> h5py.Dataset | None:
    found = (file.get(name) for name in ("raw/spad", "data"))
    return next((item for item in found if isinstance(item, h5py.Dataset)), None)


def _configuration(file: h5py.File, name: str) -> dict[str, Any]:
    group = file.get(name, file.get(f"raw/legacy/{name}"))
    return {} if group is None else dict(group.attrs)


def _step_um(
    axis: str,
    count: int,
    gui: Mapping[str, Any],
    metadata: Mapping[str, Any],
    read_back: Mapping[str, Any],
) -> float | None:
    """The step really applied if the file has it, else the nearest thing to it that it has."""
    steps_v = dict(zip("xyz", read_back.get("CalibrationFactors(V/step)", ()), strict=False))
    return _first_known(
        abs(steps_v.get(axis, math.nan) * gui.get(f"calib_{axis}", math.nan)),
        metadata.get(f"pixel_size_{axis}_um", math.nan),
        gui.get(f"range_{axis}", math.nan) / count,
        metadata.get(f"range_{axis}_um", math.nan) / count,
    )


def _dwell_us(gui: Mapping[str, Any], metadata: Mapping[str, Any]) -> float | None:
    return _first_known(
        metadata.get("pixel_dwell_time_us", math.nan),
        gui.get("time_resolution", math.nan) * gui.get("timebin_per_pixel", math.nan),
    )


def _first_known(*candidates: float) -> float | None:
    return next((float(value) for value in candidates if 0 < value < math.inf), None)


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
