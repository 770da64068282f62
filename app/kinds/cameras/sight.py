"""How the first camera's frames are judged when the focus or the field is held."""

import numpy as np

from acquisition.accessories import Shift
from acquisition.errors import SettingsError
from acquisition.kinds.cameras.geometry import CamerasGeometry
from acquisition.optics import KnownOptics
from acquisition.plan import Plan
from acquisition.preview import Frame
from app.live.holding.sight import LEAST_SIDE_PX, Sight, check_size, middle
from reconstruction.binning import binning_to_fit
from reconstruction.filters import Image, shrunken
from reconstruction.holding.slopes import CameraGauge
from reconstruction.ism.optics import usual_refractive_index

_MOST_SENSOR_PX = 768
_MOST_SIDE_PX = 192
_SPAN_DEPTHS = 2.0  # of field, between the two references
_FOCUS_TOLERANCE = 0.5  # likewise
_FIELD_TOLERANCE_PX = 2
_USUAL_EMISSION_NM = 550.0


def sight_of(plan: Plan, *, holds_focus: bool) -> Sight:
    assert isinstance(plan.geometry, CamerasGeometry)
    camera = plan.geometry.cameras[0]
    check_size(camera.frame_shape, binning=1)
    rows, columns = (middle(side, _MOST_SENSOR_PX) for side in camera.frame_shape)
    shape = (rows.stop - rows.start, columns.stop - columns.start)
    binning = min(binning_to_fit(shape, _MOST_SIDE_PX), min(shape) // LEAST_SIDE_PX)

    def picture_of(frame: Frame) -> Image | None:
        if camera.name not in frame.streams:
            return None
        return shrunken(frame.streams[camera.name][rows, columns].astype(np.float32), binning)[None]

    # With no scale only the focus is held, and the field is followed in pixels.
    y_um, x_um = camera.pixel_size_um or (1.0, 1.0)
    depth_um = 1.0
    if holds_focus:
        depth_um = _depth_of_field_um(plan.optics, max(camera.pixel_size_um or (0.0,)))
    return Sight(
        picture_of=picture_of,
        pixel_um=(y_um * binning, x_um * binning),
        tolerance=Shift(
            _FOCUS_TOLERANCE * depth_um, _FIELD_TOLERANCE_PX * y_um, _FIELD_TOLERANCE_PX * x_um
        ),
        gauge=CameraGauge(_SPAN_DEPTHS * depth_um) if holds_focus else None,
        knows_scale=camera.pixel_size_um is not None,
    )


def _depth_of_field_um(optics: KnownOptics, pixel_um: float) -> float:
    """n λ / NA² + n pixel / NA."""
    if optics.na is None:
        raise SettingsError("hold_focus needs the depth of field: give na under [optics]")
    index = optics.refractive_index or usual_refractive_index(optics.na)
    wavelength_um = (optics.emission_nm or _USUAL_EMISSION_NM) / 1e3
    return index * (wavelength_um / optics.na + pixel_um) / optics.na
