"""From the newest TranSIM frame to the picture that the window shows."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from acquisition.kinds.transim.geometry import PlaneGeometry
from acquisition.preview import FULL_16_BITS
from app.kinds.transim.analysis import Planes, VolumeOptions, VolumePicture
from app.kinds.transim.preview import VolumeFrame
from app.viewing.aligned import aligner_for
from reconstruction.binning import any_in_bins, binned, binning_to_fit
from reconstruction.filters import as_type
from reconstruction.sharpness import sharpness

if TYPE_CHECKING:
    from reconstruction.volumes.networks import Network

_LARGEST_PLANE_PX = 480


class _Grid:
    """How one geometry's planes are binned, and then aligned."""

    def __init__(self, geometry: PlaneGeometry) -> None:
        self.geometry = geometry
        _, rows, columns = geometry.volume_shape
        self.binning = binning_to_fit((rows, columns), _LARGEST_PLANE_PX)
        y_um, x_um = geometry.pixel_size_um
        self.pixel_size_um = (y_um * self.binning, x_um * self.binning)
        shape = (rows // self.binning, columns // self.binning)
        alignment = geometry.best_alignment().fitted_to(shape, self.pixel_size_um)
        self.alignment = alignment
        self.align = aligner_for(alignment)
        self.depths_um = alignment.depths_um


class LiveVolumes:
    """Bins and aligns the volumes of one run."""

    def __init__(self, options: VolumeOptions, previous: "LiveVolumes | None") -> None:
        self._options = options
        self._grid: _Grid | None = previous._grid if previous else None

    def __call__(self, frame: VolumeFrame) -> VolumePicture:
        geometry = frame.geometry
        if self._grid is None or self._grid.geometry != geometry:
            self._grid = _Grid(geometry)
        grid = self._grid
        full_size = geometry.split(frame.streams)  # views, where `frame.data` would be a copy
        planes = np.array([binned(plane, grid.binning) for plane in full_size])
        saturated = _saturated(full_size, planes, grid.binning)
        by_camera = {
            camera.name: sharpness(planes[camera.planes[0]]) for camera in geometry.cameras
        }
        if self._options.destripe:
            planes = _destriped(planes)
        volume = grid.align(list(planes))
        if self._options.network and len(volume) > 1:
            volume = _densified(planes, volume)
        return VolumePicture(
            values={f"sharpness of {camera}": value for camera, value in by_camera.items()},
            planes=planes,
            saturated=saturated,
            depths_um=[frame.z_um + depth_um for depth_um in grid.depths_um],
            sharpness=by_camera,
            volume=volume,
            aligned_on_beads=geometry.alignment is not None,
            pixel_size_um=grid.pixel_size_um,
            binning=grid.binning,
            alignment=grid.alignment,
        )


def _saturated(
    full_size: list[NDArray[np.uint16]], planes: Planes, binning: int
) -> NDArray[np.bool_] | None:
    if planes.max() < FULL_16_BITS // binning**2:  # too dim for any bin to hold a full pixel
        return None
    return np.array([any_in_bins(plane == FULL_16_BITS, binning) for plane in full_size])


@cache
def _built_in_network() -> "Network":
    from app.networks.files import load_model

    return load_model().network


def _densified(planes: Planes, volume: Planes) -> Planes:
    from reconstruction.volumes.densify import Densifier
    from reconstruction.volumes.normalisation import intensity_scale

    network = _built_in_network()
    scale = intensity_scale(planes)
    background, _ = scale
    # Where a plane saw nothing, its zeros would look like an edge to the network.
    filled = np.where(volume == 0, np.float32(background), volume)
    return as_type(Densifier(network, network.factor, scale)(filled), volume.dtype)


def _destriped(planes: Planes) -> Planes:
    """Each row is lit at its own moment, so stripes lie along the rows."""
    from reconstruction.lightsheet.destripe import Destriper
    from reconstruction.lightsheet.stripes import Stripes

    destriper = Destriper("left-right", stripes=Stripes(one_sided=False))
    return as_type(np.array([destriper(plane) for plane in planes]), planes.dtype)
