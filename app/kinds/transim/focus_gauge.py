"""Autofocus on TranSIM goes by the fine detail in each of its planes."""

from acquisition.kinds.transim.geometry import PlaneGeometry
from acquisition.plan import Plan
from acquisition.preview import Frame
from acquisition.settings import Settings
from app.focusing import FocusGauge, check_picture, depth_of_field_um
from reconstruction.focusing.scores import Score, detail_power

_GATED_SHARE = 0.08  # of the rows at the top and bottom, where the laser's gate makes an edge


def gauge(settings: Settings, plan: Plan) -> FocusGauge:
    """The planes lie at their measured depths, if the rig has an alignment."""
    geometry = plan.geometry
    assert isinstance(geometry, PlaneGeometry)
    _, rows, columns = geometry.volume_shape
    check_picture((rows, columns))
    depths_um = [plane.z_um for plane in geometry.best_alignment().planes]
    return FocusGauge(
        settings=settings,
        score=_score,
        step_um=depth_of_field_um(plan.optics, min(geometry.pixel_size_um)),
        planes_um=tuple(depth_um - depths_um[0] for depth_um in depths_um),
    )


def _score(frame: Frame) -> list[Score]:
    rows, _ = frame.image_shape
    margin = int(_GATED_SHARE * rows)
    return [detail_power(plane[margin : rows - margin], frame.full_scale) for plane in frame.data]
