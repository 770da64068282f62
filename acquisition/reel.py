"""What a run's frames are counted on and written to. A script's runs follow each other on one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acquisition.accounting import Ledger, Outcome
from acquisition.experiment import Experiment
from acquisition.files.header import MOST_LISTED_POINTS
from acquisition.files.writer import RecordingWriter
from acquisition.plan import Segment


@dataclass
class Reel:
    """A run reads from it where to begin, and leaves in it where it ended."""

    ledger: Ledger
    writer: RecordingWriter | None = None
    stays_open: bool = False  # for a further run
    first_segment: int = 0
    next_block: int = 0
    input_samples: int = 0
    started_s: float = 0.0  # from which its times count, on the computer's clock
    has_dark_levels: bool = False
    # For each of the run's positions, its number in the file and the time points that it has there.
    places: Sequence[tuple[int, int]] = ()

    def stored_position(self, position: int) -> int:
        return self.places[position][0] if self.places else position

    def stored(self, point: Segment) -> Segment:
        """Numbered as the file has it."""
        if not self.places:
            return point
        position, times_before = self.places[point.position]
        numbers = {"position": position, "time_point": times_before + point.time_point}
        return point.model_copy(update=numbers)

    def end_run(self, outcome: Outcome) -> None:
        if self.writer and self.stays_open:
            self.writer.commit(outcome.account)
        elif self.writer:
            self.writer.finish(outcome)


def reel_for(experiment: Experiment, path: Path | None) -> Reel:
    """For one run, with its new file if it has a path, which must have been checked."""
    plan = experiment.plan
    ledger = Ledger(plan.geometry.streams, plan.blocks)
    if path is None:
        return Reel(ledger)
    is_listed = plan.extent.points <= MOST_LISTED_POINTS and plan.continues is None
    writer = RecordingWriter(path, plan, list(experiment.planned_segments()) if is_listed else None)
    writer.add_positions([site.name for site in experiment.sites])
    return Reel(ledger, writer)
