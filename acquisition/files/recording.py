"""Reading Photonloom's own recordings, finished or not."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import Status, paired_triggers
from acquisition.files.brighteyes import half_reader, sum_time_bins
from acquisition.files.header import GROUP, Header, read_header
from acquisition.files.locking import is_being_written
from acquisition.files.scan_layout import FRAME_LOG
from acquisition.files.series import Series, element_names
from acquisition.plan import PlaneGeometry, ScanGeometry


def open_recording(file: h5py.File, path: Path) -> Series:
    header = read_header(file, path)
    plan = header.plan
    if isinstance(plan.geometry, ScanGeometry):
        series = _scans(file, path, plan.geometry)
    else:
        series = _volumes(file, path, plan.geometry, header)
    assert series.triggers is not None
    unfinished = header.status in (Status.INTERRUPTED, Status.FAILED)
    # What an unfinished run had not stored yet is missing from its end, not lost from within it.
    expected = series.triggers.max(initial=-1) + 1 if unfinished else header.triggers
    writing = header.status is Status.INTERRUPTED and is_being_written(path)
    return replace(
        series,
        status=Status.RECORDING if writing else header.status,
        simulated=plan.simulated,
        pixel_size_um=plan.geometry.pixel_size_um,
        times_s=series.triggers * plan.frame_period_s,
        lost=np.setdiff1d(np.arange(expected), series.triggers).tolist(),
        optics=plan.optics,
        saved_pose=plan.rig.get("calibration"),
        details={
            "microscope": plan.geometry.microscope,
            "rig": plan.rig_name,
            "started": header.started,
            "reason": header.reason,
            "planned_frames": plan.frames,
            "frame_period_s": plan.frame_period_s,
            "laser_mw": plan.laser_mw,
            **series.details,
            "settings": plan.settings,
        },
    )


def _scans(file: h5py.File, path: Path, geometry: ScanGeometry) -> Series:
    triggers = file[FRAME_LOG]["trigger"][:]
    counts = file["data"]
    return Series(
        path=path,
        format="Photonloom ISM recording",
        shape=(len(triggers), 1, geometry.elements, *geometry.shape),
        dtype=np.dtype(np.uint32),
        read=partial(sum_time_bins, counts),
        read_half=half_reader(counts, dfd=geometry.laser_mhz is not None),
        triggers=triggers,
        channel_names=element_names(geometry.elements),
        detector=geometry.detector,
        details={
            "time_bins": geometry.time_bins,
            "dwell_us": geometry.time_bins * geometry.bin_us,
            "dfd": geometry.laser_mhz is not None,
            "saturated_bins": int(file[GROUP].attrs["saturated_bins"]),
            "unfinished_lines": int(file[GROUP].attrs["unfinished_lines"]),
        },
    )


def _volumes(file: h5py.File, path: Path, geometry: PlaneGeometry, header: Header) -> Series:
    frames = {camera.name: file["cameras"][camera.name]["frames"] for camera in geometry.cameras}
    stored = {name: dataset.parent["trigger"][:] for name, dataset in frames.items()}
    triggers = paired_triggers(stored.values())
    planes, height, width = geometry.volume_shape
    newest: dict[int, list[NDArray[Any]]] = {}

    def read(volume: int, z: int) -> NDArray[Any]:
        if volume not in newest:  # a volume's planes are asked for in turn, and share frames
            newest.clear()
            places = {name: np.searchsorted(stored[name], triggers[volume]) for name in frames}
            newest[volume] = geometry.split({name: frames[name][at] for name, at in places.items()})
        return newest[volume][z][None]

    return Series(
        path=path,
        format="Photonloom TranSIM recording",
        shape=(len(triggers), planes, 1, height, width),
        dtype=np.dtype(np.uint16),
        read=read,
        z_step_um=geometry.spacing_um,
        triggers=triggers,
        channel_names=[f"{header.plan.optics['excitation_nm']:g} nm"],
        planes=geometry,
        details={
            "frames_by_camera": {name: len(numbers) for name, numbers in stored.items()},
            "surplus": header.surplus,
            "pairing_uncertain_from": header.uncertain_from,
        },
    )
