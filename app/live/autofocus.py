"""Focusing an open microscope, for scripts, the command line and the window alike."""

import numpy as np

from acquisition.errors import SettingsError
from acquisition.experiment import Experiment
from acquisition.microscope import Microscope
from acquisition.settings import Settings
from acquisition.validation import validated
from app.focusing import FoundFocus
from app.kind import Kind
from app.live.focus_search import NotFound, Search, Span
from app.live.focus_sweeps import Sweeper
from app.rigs.settings_files import in_first_colour
from app.tuning import Play

__all__ = ["FoundFocus", "find_focus"]


def find_focus(
    kind: Kind,
    microscope: Microscope,
    settings: Settings,
    play: Play,
    range_um: float | None = None,
) -> FoundFocus:
    """Focus an open microscope, within `range_um` either way of the focus that the settings have.

    What cannot work is refused before anything moves or lights. Unless a focus is found, the
    focus goes back to where it was, also when `play` raises.
    """
    focus = microscope.accessories.focus
    if focus is None:
        raise SettingsError("autofocus has to move the focus, but this rig has no [focus]")
    if kind.focus_gauge is None:
        raise SettingsError(f"a rig with microscope = '{kind.name}' has no autofocus")
    point = validated(type(settings), in_first_colour(settings.model_dump()), "settings")
    plan = Experiment(microscope, point, frames=1).plan
    gauge = kind.focus_gauge.load()(point, plan)
    sweeper = Sweeper(kind, microscope, gauge, play)
    search = Search(sweeper.sweep, gauge, plan.point.z_um, Span(*focus.travel_um), range_um)

    was_um = focus.position_um()
    end_um = plan.point.z_um if was_um is None else was_um
    found_um = None
    try:
        found_um, message = search.find()
        end_um = found_um
    except NotFound as reason:
        message = f"No focus was found, since {reason}."
        if microscope.rig.laser and not plan.point.light:
            message = f"No focus was found in the dark: {point.power_setting} is 0."
    finally:
        if sweeper.has_moved:
            focus.move_to(end_um)

    depths_um = [np.resize(sweep.depths_um, sweep.scores.size) for sweep in sweeper.sweeps]
    scores = np.concatenate([sweep.scores.ravel() for sweep in sweeper.sweeps])
    return FoundFocus(
        focus_um=found_um,
        message=message,
        depths_um=tuple(np.concatenate(depths_um).tolist()),
        scores=tuple(scores.tolist()),
        frames=len(scores),
        light_frames=len(scores) * gauge.light_share,
    )
