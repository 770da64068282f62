"""How long jobs report their progress."""

from collections.abc import Callable

# Called with the share done, from 0 to 1. It may raise to abandon the job.
OnProgress = Callable[[float], None]


def ignore_progress(share: float) -> None:
    """For callers that show none."""
