"""TranSIM's frames: the planes that lie side by side on its cameras, in order of depth."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from acquisition.kinds.transim.geometry import PlaneGeometry
from acquisition.preview import CameraPreview, Frame
from app.viewing.slide.glimpses import Overview


class VolumeFrame(Frame):
    """The planes of one trigger."""

    @property
    def geometry(self) -> PlaneGeometry:
        assert isinstance(self.plan.geometry, PlaneGeometry)
        return self.plan.geometry

    @cached_property
    def data(self) -> NDArray[np.uint16]:
        """(plane, y, x), not aligned."""
        return np.stack(self.geometry.split(self.streams))

    @property
    def overview(self) -> Overview:
        """Of the first plane, which is the one at the focus."""
        geometry = self.geometry
        first_plane, *_ = geometry.split(self.streams)
        return Overview.of(first_plane, geometry.pixel_size_um, (geometry.pan_y_um, 0.0))

    @property
    def image_shape(self) -> tuple[int, ...]:
        _, rows, columns = self.geometry.volume_shape
        return rows, columns

    def _on_first_plane_px(self, y_px: float, x_px: float, plane: int) -> NDArray[np.float64]:
        matrix = self.geometry.best_alignment().planes[plane].matrix
        first_x_px, first_y_px, _ = np.dot(matrix, (x_px, y_px, 1))
        return np.array([first_y_px, first_x_px])


class VolumePreview(CameraPreview):
    """Makes a VolumeFrame of each trigger's pictures."""

    frame_type = VolumeFrame

    def pixel_size_um(self, camera: str) -> tuple[float, float]:
        assert isinstance(self.plan.geometry, PlaneGeometry)
        return self.plan.geometry.pixel_size_um
