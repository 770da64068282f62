"""Whether a run has live cells. One that has none imports nothing that they need."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from acquisition.errors import SettingsError
from acquisition.experiment import Experiment
from app.live.neurons.activity import Activity

if TYPE_CHECKING:
    from app.live.neurons.watcher import LiveCells


def live_cells_of(
    experiment: Experiment,
    show: Callable[[Activity], None] = lambda activity: None,
    keep_found_as: Path | None = None,
) -> "LiveCells | None":
    settings = experiment.settings
    if settings.live_cells or settings.live_spots:
        from app.live.neurons.watcher import LiveCells

        return LiveCells(settings, experiment.plan, show, keep_found_as)
    if any(rule.cells for rule in settings.rules):
        raise SettingsError("a rule watches cells, so set live_cells or live_spots too")
    return None
