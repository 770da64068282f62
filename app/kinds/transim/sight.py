"""How TranSIM's volumes are judged when the focus or the field is held."""

import numpy as np

from acquisition.accessories import Shift
from acquisition.errors import SettingsError
from acquisition.kinds.transim.geometry import PlaneGeometry
from acquisition.plan import Plan
from acquisition.preview import Frame
from app.live.holding.sight import LEAST_SIDE_PX, Sight, check_size, middle
from reconstruction.filters import Image, shrunken
from reconstruction.holding.slopes import PlaneGauge

_PIXEL_UM = 1.6  # a few to a cell
_MOST_SIDE_PX = 160
_TOLERANCE_UM = 1.0


def sight_of(plan: Plan, *, holds_focus: bool) -> Sight:
    geometry = plan.geometry
    assert isinstance(geometry, PlaneGeometry)
    count, rows, columns = geometry.volume_shape
    if holds_focus and count < 2:
        raise SettingsError("hold_focus compares neighbouring planes, but this rig has only one")
    y_um, x_um = geometry.pixel_size_um
    binning = round(_PIXEL_UM / max(y_um, x_um))
    binning = max(min(binning, min(rows, columns) // LEAST_SIDE_PX), 1)
    check_size((rows, columns), binning)
    part = tuple(middle(side, _MOST_SIDE_PX * binning) for side in (rows, columns))

    def picture_of(frame: Frame) -> Image:
        planes = geometry.split(frame.streams)  # views, so that only the part is ever copied
        return np.stack([shrunken(each[part].astype(np.float32), binning) for each in planes])

    gauge = None
    if holds_focus:
        planes = geometry.best_alignment().planes
        centre = np.array([columns / 2, rows / 2, 1])
        origins_px = np.array([(plane.matrix @ centre - centre)[1::-1] for plane in planes])
        depths_um = [plane.z_um for plane in planes]
        gauge = PlaneGauge(depths_um, origins_px / binning, max(y_um, x_um) * binning)
    return Sight(
        picture_of=picture_of,
        pixel_um=(y_um * binning, x_um * binning),
        tolerance=Shift(_TOLERANCE_UM, _TOLERANCE_UM, _TOLERANCE_UM),
        gauge=gauge,
        may_look=False,
    )
