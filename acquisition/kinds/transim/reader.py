"""Reading the volumes of a TranSIM recording."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import paired_triggers
from acquisition.files.dark_levels import read_dark_counts
from acquisition.files.hdf5 import whole_frames
from acquisition.files.header import Header
from acquisition.files.provenance import Provenance, StaggeredPlanes, as_dark_counts
from acquisition.files.series import Series, Shape, for_each_plane

if TYPE_CHECKING:
    from acquisition.kinds.transim.geometry import PlaneGeometry


def read_volumes(file: h5py.File, path: Path, geometry: "PlaneGeometry", header: Header) -> Series:
    """Only volumes for which every camera has its frame."""
    cameras = {camera.name: file["cameras"][camera.name] for camera in geometry.cameras}
    frames = {name: whole_frames(group) for name, group in cameras.items()}
    stored = {name: group["trigger"][:] for name, group in cameras.items()}
    triggers = paired_triggers(stored.values())
    rows = {name: np.searchsorted(numbers, triggers) for name, numbers in stored.items()}
    planes, height, width = geometry.volume_shape
    shape = Shape(len(triggers), planes, 1, height, width)

    @lru_cache(maxsize=max(len(header.plan.colours), 1))  # a volume's planes share frames
    def split(volume: int) -> list[NDArray[Any]]:
        return geometry.split({name: frames[name][rows[name][volume]] for name in cameras})

    def logged(column: str) -> NDArray[Any]:
        first = geometry.cameras[0].name
        return cameras[first][column][:][rows[first]]

    dark_by_rank: dict[int, float | None] = {}
    for camera in geometry.cameras:
        levels = read_dark_counts(file, camera.name, parts=len(camera.planes))
        dark_by_rank.update(zip(camera.planes, levels, strict=True))

    measured = geometry.alignment is not None
    staggered = StaggeredPlanes(alignment=geometry.best_alignment(), measured=measured)
    return Series(
        path=path,
        format="Photonloom TranSIM recording",
        shape=shape,
        dtype=np.dtype(np.uint16),
        read=lambda volume, z: split(volume)[z][None],
        pixel_size_um=geometry.pixel_size_um,
        channel_names=(f"{header.plan.optics.excitation_nm:g} nm",),
        provenance=Provenance(
            pairing_uncertain_from=header.uncertain_from,
            depths_um=staggered.depths_um,
            staggered=staggered,
            dark_counts=as_dark_counts([[dark_by_rank[rank]] for rank in sorted(dark_by_rank)]),
            triggers=triggers,
            times_s=for_each_plane(logged("time_s"), shape),
        ),
        extras={
            "frames_by_camera": {name: len(numbers) for name, numbers in stored.items()},
            "aligned_on_beads": measured,
            "surplus": header.surplus,
            "pairing_uncertain_from": header.uncertain_from,
        },
    )
