"""Autofocus on plain cameras goes by the fine detail in the first camera's picture."""

from acquisition.kinds.cameras.geometry import CamerasGeometry
from acquisition.plan import Plan
from acquisition.preview import Frame
from acquisition.settings import Settings
from app.focusing import FocusGauge, check_picture, depth_of_field_um
from reconstruction.focusing.scores import Score, detail_power


def gauge(settings: Settings, plan: Plan) -> FocusGauge:
    """The other cameras are left out, since each may have its own focus."""
    assert isinstance(plan.geometry, CamerasGeometry)
    camera = plan.geometry.cameras[0]
    check_picture(camera.frame_shape)

    def score(frame: Frame) -> list[Score]:
        return [detail_power(frame.streams[camera.name], camera.full_scale)]

    pixel_um = max(camera.pixel_size_um or (0.0,))
    return FocusGauge(
        settings=settings, score=score, step_um=depth_of_field_um(plan.optics, pixel_um)
    )
