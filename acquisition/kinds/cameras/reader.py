"""Reading a recording of plain cameras, with one channel for each camera."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from acquisition.accounting import Status, paired_triggers
from acquisition.files.dark_levels import read_dark_counts
from acquisition.files.hdf5 import whole_frames
from acquisition.files.header import Header
from acquisition.files.point_table import PointTable, rows_of_frames
from acquisition.files.provenance import Provenance, as_dark_counts
from acquisition.files.series import Series, Shape

if TYPE_CHECKING:
    from acquisition.kinds.cameras.geometry import CamerasGeometry

_RATE_TOLERANCE = 0.05


@dataclass(frozen=True)
class _Camera:
    """One camera's frames and their log."""

    frames: h5py.Dataset
    numbers: NDArray[np.int64]
    times_s: NDArray[np.float64]
    rows: NDArray[np.intp]  # in the table of points

    @classmethod
    def of(cls, group: h5py.Group, points: PointTable) -> "_Camera":
        numbers = group["trigger"][:]
        return cls(
            whole_frames(group), numbers, group["time_s"][:], rows_of_frames(points, numbers)
        )

    def skipped(self, clocked: int) -> NDArray[np.int64]:
        """The frames that it lacks, of those clocked and of those before its own last."""
        return np.setdiff1d(np.arange(self.numbers.max(initial=clocked)), self.numbers)

    @property
    def period_s(self) -> float | None:
        """The usual time from one frame to the next at the same point, if there are two."""
        at_one_point = np.diff(self.rows) == 0
        if not at_one_point.any():
            return None
        steps_s = np.diff(self.times_s) / np.diff(self.numbers)
        return float(np.mean(steps_s[at_one_point]))


def read_frames(file: h5py.File, path: Path, geometry: "CamerasGeometry", header: Header) -> Series:
    """Triggered cameras give the frames that all have. Free-running ones give all their own."""
    names = tuple(sensor.name for sensor in geometry.cameras)
    cameras = [_Camera.of(file["cameras"][name], header.points) for name in names]
    stored = [camera.numbers for camera in cameras]
    numbers = paired_triggers(stored) if geometry.triggered else reduce(np.union1d, stored)
    shape = Shape(len(numbers), 1, len(cameras), *geometry.largest_shape)

    rows = np.full((shape.t, shape.channel), -1)  # where each camera holds each frame
    times_s = np.full((shape.t, shape.channel), np.nan)
    for channel, camera in enumerate(cameras):
        _, places, own_rows = np.intersect1d(numbers, camera.numbers, return_indices=True)
        rows[places, channel] = own_rows
        times_s[places, channel] = camera.times_s[own_rows]

    def read(time: int, z: int) -> NDArray[Any]:
        images = np.zeros((shape.channel, *shape.image), np.uint16)
        for image, camera, row in zip(images, cameras, rows[time].tolist(), strict=True):
            if row >= 0:
                _, height, width = camera.frames.shape
                image[:height, :width] = camera.frames[row]
        return images

    # What an unfinished run had not stored yet is missing from its end, not lost from within it.
    clocked = 0 if header.status in (Status.INTERRUPTED, Status.FAILED) else header.triggers
    skipped = reduce(np.union1d, [camera.skipped(clocked) for camera in cameras])
    provenance = Provenance(
        lost=tuple(skipped.tolist()),
        pairing_uncertain_from=header.uncertain_from,
        warnings=(*_clock_warnings(geometry, cameras, times_s), *_shape_warnings(geometry)),
        dark_counts=as_dark_counts([[read_dark_counts(file, name)[0] for name in names]]),
        triggers=numbers,
        times_s=times_s[:, None],
        blank=rows[:, None] < 0,
    )
    return Series(
        path=path,
        format="Photonloom camera recording",
        shape=shape,
        dtype=np.dtype(np.uint16),
        read=read,
        pixel_size_um=geometry.pixel_size_um,
        channel_names=names,
        provenance=provenance,
        extras=_extras(geometry, cameras, header),
    )


def _clock_warnings(
    geometry: "CamerasGeometry", cameras: list[_Camera], times_s: NDArray[np.float64]
) -> list[str]:
    if geometry.triggered:
        return []
    sentences = list(geometry.warnings)
    spreads_s = np.fmax.reduce(times_s, axis=1) - np.fmin.reduce(times_s, axis=1)
    if spreads_s.any():
        spread_ms = 1e3 * spreads_s.max()
        sentences.append(f"Frames of the same number were timed up to {spread_ms:.1f} ms apart.")
    asked_hz = geometry.asked_rate_hz
    for sensor, camera in zip(geometry.cameras, cameras, strict=True):
        period_s = camera.period_s
        if asked_hz and period_s and abs(period_s * asked_hz - 1) > _RATE_TOLERANCE:
            sentences.append(
                f"{sensor.name} ran at {1 / period_s:.3g} frames a second, "
                f"not at the {asked_hz:g} that rate_hz asked for."
            )
    return sentences


def _shape_warnings(geometry: "CamerasGeometry") -> list[str]:
    sentences = []
    if len({sensor.frame_shape for sensor in geometry.cameras}) > 1:
        sentences.append(
            "The cameras' frames differ in size, so the smaller ones are filled up with zeros, "
            "below and to the right."
        )
    if len({sensor.pixel_size_um for sensor in geometry.cameras}) > 1:
        sentences.append("The cameras' pixels differ in size, so the images have no common scale.")
    return sentences


def _extras(
    geometry: "CamerasGeometry", cameras: list[_Camera], header: Header
) -> dict[str, JsonValue]:
    by_name = {each.name: camera for each, camera in zip(geometry.cameras, cameras, strict=True)}
    extras: dict[str, JsonValue] = {
        "synchronised": geometry.triggered and not header.surplus,
        "frames_by_camera": {name: len(camera.numbers) for name, camera in by_name.items()},
        "cameras": [sensor.model_dump(mode="json") for sensor in geometry.cameras],
        "surplus": header.surplus,
        "pairing_uncertain_from": header.uncertain_from,
    }
    if not geometry.triggered:  # the plan could only estimate it
        extras["frame_period_s"] = cameras[0].period_s
        extras["frame_period_s_by_camera"] = {name: each.period_s for name, each in by_name.items()}
    return extras
