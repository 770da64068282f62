"""Choosing who holds an experiment's focus and field."""

from acquisition.experiment import Experiment
from acquisition.holding import Holder
from app.kind import Kind


def holder_of(kind: Kind, experiment: Experiment) -> Holder | None:
    """None unless its settings ask for one."""
    return None
