"""How ISM scans are judged when the focus or the field is held."""

import numpy as np

from acquisition.accessories import Shift
from acquisition.errors import SettingsError
from acquisition.kinds.ism.geometry import ScanGeometry
from acquisition.plan import Plan
from acquisition.preview import Frame
from app.live.holding.sight import LEAST_SIDE_PX, Sight, check_size, middle
from reconstruction.filters import Image, shrunken
from reconstruction.holding.scans import ScanGauge, ring_weights
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.optics import Optics

_PIXELS_PER_AIRY_UNIT = 6  # finer ones add only noise and time
_MOST_SIDE_PX = 128
_FOCUS_TOLERANCE = 0.1  # of the depth of field
_FIELD_TOLERANCE_PX = 2
_LEAST_LIKENESS = 0.93  # a specimen that has changed more would pass for one at another focus


def sight_of(plan: Plan, *, holds_focus: bool) -> Sight:
    geometry = plan.geometry
    assert isinstance(geometry, ScanGeometry)
    if geometry.parked:
        raise SettingsError("a parked beam makes no image, so nothing can be held")
    optics = Optics(**plan.optics.laid_over(geometry.assumed_optics).model_dump())
    detector = detector_named(geometry.detector)
    y_um, x_um = geometry.pixel_size_um
    binning = int(optics.airy_unit_nm / _PIXELS_PER_AIRY_UNIT / (1e3 * max(y_um, x_um)))
    binning = max(min(binning, min(geometry.shape) // LEAST_SIDE_PX), 1)
    check_size(geometry.shape, binning)
    weights = ring_weights(detector) * binning**2  # so that the means of bins are their counts

    def picture_of(frame: Frame) -> Image:
        part = tuple(middle(side, _MOST_SIDE_PX * binning) for side in frame.image_shape)
        rings = np.einsum("yxe,er->ryx", frame.data[part], weights, order="C")
        return np.stack([shrunken(ring, binning) for ring in rings])

    pixel_um = (y_um * binning, x_um * binning)
    pitch_nm = detector.usual_pitch_airy_units * optics.airy_unit_nm
    pose = DetectorPose(plan.calibration.pose.pitch_nm if plan.calibration.pose else pitch_nm)
    focus_um = _FOCUS_TOLERANCE * optics.depth_of_field_nm / 1e3
    return Sight(
        picture_of=picture_of,
        pixel_um=pixel_um,
        tolerance=Shift(focus_um, _FIELD_TOLERANCE_PX * y_um, _FIELD_TOLERANCE_PX * x_um),
        gauge=ScanGauge(optics, detector, pose, pixel_um) if holds_focus else None,
        least_likeness=_LEAST_LIKENESS,
    )
