"""Who sees every point of a run."""

from collections.abc import Callable

from acquisition.experiment import Experiment
from acquisition.lookout import Observers
from acquisition.preview import Frame
from app.kind import Kind
from app.live.holding.starting import holder_of


def observers_of(
    kind: Kind, experiment: Experiment, keep: Callable[[Frame], None] | None = None
) -> Observers | None:
    """Its holder, if it has one, and `keep`, which gets at least the last frame of each point."""
    holder = holder_of(kind, experiment)
    return Observers(kind.preview_into, holder, keep) if holder or keep else None
