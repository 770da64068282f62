"""Autofocus on the ISM goes by the central element's share of the light, in a coarse scan."""

from acquisition.kinds.ism.geometry import ScanGeometry
from acquisition.kinds.ism.rig import IsmSettings
from acquisition.plan import Plan
from acquisition.preview import Frame
from acquisition.settings import Settings
from app.focusing import FocusGauge, depth_of_field_um
from reconstruction.focusing.scores import Score, central_excess

_PIXELS = 64  # along the longer side. The share needs photons, and no resolution
_FEWEST_PIXELS = 8
_LARGEST_PIXEL_NM = 1000  # the lines of a coarser scan could pass between small things
_SHORTEST_LINE_US = 1000  # the mirror is not hurried much beyond this, unless the user did
_LEAST_EXCESS = 0.3  # of an even share. Light from far out of focus gives less


def gauge(settings: Settings, plan: Plan) -> FocusGauge:
    """Its scan covers the same field, so that the little light is spread over all of it."""
    assert isinstance(settings, IsmSettings) and isinstance(plan.geometry, ScanGeometry)
    coarse = _coarse(settings)
    depth_um = depth_of_field_um(plan.optics.laid_over(plan.geometry.assumed_optics))
    return FocusGauge(
        settings=coarse,
        score=_score,
        step_um=depth_um / 2 if depth_um else None,
        light_share=_lit_us(coarse) / _lit_us(settings),
        least_score=_LEAST_EXCESS / plan.geometry.elements,
    )


def _coarse(settings: IsmSettings) -> IsmSettings:
    longer_side = max(settings.pixels_x, settings.pixels_y)
    shorter_side = min(settings.pixels_x, settings.pixels_y)
    limits = (
        longer_side // _PIXELS,
        shorter_side // _FEWEST_PIXELS,
        int(_LARGEST_PIXEL_NM / settings.pixel_nm),
    )
    factor = max(min(limits), 1)
    pixels_x = settings.pixels_x // factor
    line_us = min(settings.pixels_x * settings.dwell_us, _SHORTEST_LINE_US)
    # A whole multiple suits the time bins and a lifetime's cycle as well as the dwell itself does.
    slowing = max(round(line_us / (pixels_x * settings.dwell_us)), 1)
    changes = {
        "pixel_nm": settings.pixel_nm * factor,
        "pixels_x": pixels_x,
        "pixels_y": settings.pixels_y // factor,
        "dwell_us": settings.dwell_us * slowing,
        "parked": False,
    }
    return settings.model_copy(update=changes)


def _lit_us(settings: IsmSettings) -> float:
    return settings.pixels_x * settings.pixels_y * settings.dwell_us


def _score(frame: Frame) -> list[Score]:
    fingerprint = frame.data.sum(axis=(0, 1), dtype=float)
    return [central_excess(fingerprint, central=len(fingerprint) // 2)]
