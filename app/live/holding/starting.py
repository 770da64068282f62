"""Choosing who holds an experiment's focus and field."""

from acquisition.errors import SettingsError
from acquisition.experiment import Experiment
from acquisition.holding import Holder
from app.kind import Kind


def holder_of(kind: Kind, experiment: Experiment) -> Holder | None:
    """None unless its settings ask for one, and it takes a place more than once."""
    settings = experiment.settings
    if not (settings.hold_focus or settings.hold_position):
        return None
    name = "hold_focus" if settings.hold_focus else "hold_position"
    if kind.sight is None:
        raise SettingsError(f"{name} is not supported by this kind of microscope")
    if settings.time_points == 1 and not experiment.may_break:
        raise SettingsError(
            f"{name} could never act, since a point with stimuli or a trigger of its own cannot "
            "break off for a correction: divide the run into time_points"
        )
    sight = kind.sight.load()(experiment.plan, holds_focus=settings.hold_focus)
    if settings.hold_position and not sight.knows_scale:
        raise SettingsError("hold_position needs the size of a pixel: give the camera's pixel_um")
    if settings.time_points == 1 and experiment.frames == experiment.plan.turns:
        return None

    from app.live.holding.holder import DriftHolder  # SciPy is slow to import

    return DriftHolder(sight, experiment)
