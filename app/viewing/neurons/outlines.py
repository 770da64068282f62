"""The outlines of neurons, and where they lie in each kind of picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from acquisition.calibrations import Alignment
from acquisition.files.series import Series
from app.viewing.aligned import aligner_for, is_padded
from app.viewing.sheet import Cell
from app.viewing.slices import pixel_of
from app.viewing.view import View

# Corners (corner, [x, y]) in pixels, of which the first covers 0 to 1 each way.
Polygon = NDArray[np.float32]
_CIRCLE_CORNERS = 24
_FINER = 4  # the edge is traced on a grid that is so much finer, to lie between the pixels


@dataclass(frozen=True, eq=False)
class Outline:
    """A neuron's edge, in its own plane."""

    plane: int
    polygon: Polygon


def outline_of(plane: int, y: NDArray[Any], x: NDArray[Any]) -> Outline:
    """Around those pixels."""
    if not len(y):
        return Outline(plane, np.zeros((0, 2), np.float32))
    top, left = y.min() - 1, x.min() - 1
    mask = np.zeros((y.max() - top + 2, x.max() - left + 2), np.uint8)
    mask[y - top, x - left] = 255
    fine = cv2.resize(mask, None, fx=_FINER, fy=_FINER, interpolation=cv2.INTER_LINEAR)
    inside = (fine > 100).astype(np.uint8)
    parts, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    edge = parts[0] if len(parts) == 1 else cv2.convexHull(np.concatenate(parts))
    corners = cv2.approxPolyDP(edge, _FINER / 6, closed=True)
    if len(corners) < 3:
        corners = edge
    return Outline(plane, ((corners[:, 0] + 0.5) / _FINER + (left, top)).astype(np.float32))


def circle(x: float, y: float, diameter_px: float) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, _CIRCLE_CORNERS, endpoint=False)
    around = np.column_stack([np.cos(angles), np.sin(angles)])
    return (diameter_px / 2 * around + (x, y)).astype(np.float32)


def pixels_inside(polygon: Polygon, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """A mask (y, x) of the pixels whose middles lie in the polygon."""
    mask = np.zeros(shape, bool)
    left, top = np.maximum(np.floor(polygon.min(axis=0)), 0).astype(int)
    right, bottom = np.minimum(np.ceil(polygon.max(axis=0)), shape[::-1]).astype(int)
    y, x = np.mgrid[top : max(top, bottom), left : max(left, right)] + 0.5
    box = mask[top : top + y.shape[0], left : left + y.shape[1]]
    for (x0, y0), (x1, y1) in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
        if y0 != y1:
            box ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return mask


def neurons_at(polygons: dict[int, Polygon], x: float, y: float, reach_px: float) -> list[int]:
    """Those around the point, the smallest first, or else the nearest one within reach."""
    depths = {
        neuron: cv2.pointPolygonTest(polygon, (x, y), measureDist=True)
        for neuron, polygon in polygons.items()
    }
    around = [neuron for neuron, depth in depths.items() if depth >= 0]
    if around:
        return sorted(around, key=lambda neuron: cv2.contourArea(polygons[neuron]))
    near = [neuron for neuron, depth in depths.items() if depth >= -reach_px]
    return sorted(near, key=lambda neuron: -depths[neuron])[:1]


class Grids:
    """The planes of a series as they were taken, and as its volume has them."""

    def __init__(self, series: Series) -> None:
        count = series.shape.z
        self._planes = list(range(count))  # at each z of the volume
        self._affines = np.tile(np.eye(2, 3), (count, 1, 1))  # from each plane to the volume
        if staggered := series.provenance.staggered:
            self._planes = np.argsort(staggered.depths_um, kind="stable").tolist()
            self._affines = _to_volume(staggered.alignment)[np.arange(count) % staggered.count]

    def plane_in(self, picture: Cell) -> int | None:
        """The one plane that it shows, if it shows only one."""
        view = picture.view
        if view is None or view.mode.is_projection:
            return None
        return self._planes[view.z] if is_padded(picture.series) else view.z

    def z_of(self, plane: int, series: Series) -> int:
        return self._planes.index(plane) if is_padded(series) else plane

    def polygon_in(self, outline: Outline, series: Series) -> Polygon:
        if is_padded(series):
            return _moved(outline.polygon, self._affines[outline.plane])
        return outline.polygon

    def placed(self, outlines: Sequence[Outline], picture: Cell, view: View) -> dict[int, Polygon]:
        """Those that it shows, by neuron, in its own pixels. `view` is of its whole sheet."""
        plane = self.plane_in(picture)
        polygons = {}
        for neuron, outline in enumerate(outlines):
            if plane in (None, outline.plane) and len(outline.polygon):
                polygons[neuron] = self.polygon_in(outline, picture.series)
        if picture.view:
            return polygons
        return self._cut(polygons, outlines, picture, view)

    def in_its_plane(self, polygon: Polygon, picture: Cell) -> Polygon:
        """From the pixels of a picture of one plane to those of the plane as it was taken."""
        plane = self.plane_in(picture)
        if plane is None or not is_padded(picture.series):
            return polygon
        return _moved(polygon, cv2.invertAffineTransform(self._affines[plane]))

    def _cut(
        self, polygons: dict[int, Polygon], outlines: Sequence[Outline], side: Cell, view: View
    ) -> dict[int, Polygon]:
        """In a side slice, a neuron that is cut is a box of the thickness of its plane."""
        row, column = pixel_of(view.point, side.series.shape.image)
        is_zy = side.still.axes == "yz"
        across, along = (0, 1) if is_zy else (1, 0)
        cut_px = (column if is_zy else row) + 0.5
        planes = np.take(self._planes, side.still.planes)
        boxes = {}
        for neuron, polygon in polygons.items():
            least, most = polygon.min(axis=0), polygon.max(axis=0)
            if not least[across] <= cut_px <= most[across]:
                continue
            (steps,) = np.nonzero(planes == outlines[neuron].plane)
            if len(steps):
                near, far = steps[0], steps[-1] + 1
                first, last = least[along], most[along]
                box = np.array([(near, first), (far, first), (far, last), (near, last)], "f4")
                boxes[neuron] = box if is_zy else box[:, ::-1].copy()
        return boxes


class LiveGrids(Grids):
    """Of a live picture. Its planes are in order of depth, and its volume may have more."""

    def __init__(self, alignment: Alignment | None, volume_planes: int) -> None:
        self._affines = _to_volume(alignment) if alignment else np.eye(2, 3)[None]
        nearest = np.linspace(0, len(self._affines) - 1, volume_planes).round()
        self._planes = nearest.astype(int).tolist()


def _to_volume(alignment: Alignment) -> NDArray[np.float64]:
    affines = np.array([plane.matrix for plane in alignment.planes])[:, :2]
    affines[:, :, 2] -= aligner_for(alignment).origin_xy
    # The matrices count from the middle of the first pixel, and polygons from its corner.
    affines[:, :, 2] += 0.5 - affines[:, :, :2].sum(axis=2) / 2
    return affines


def _moved(polygon: Polygon, affine: NDArray[Any]) -> Polygon:
    return (polygon @ affine[:, :2].T + affine[:, 2]).astype(np.float32)
