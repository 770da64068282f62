"""One call of a job, which makes a request for each position."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acquisition.errors import SettingsError
from acquisition.files.caveats import some_numbers
from app.jobs.destinations import Files, Memory
from app.jobs.inputs import Inputs
from app.jobs.job import Positions
from reconstruction.progress import OnProgress


@dataclass(frozen=True, kw_only=True)
class JobRun:
    """What the requests for all positions share."""

    job: str
    inputs: Inputs
    destination: Files | Memory
    positions: Positions
    overwrite: bool
    share: range | None
    made_live: Path | None
    on_progress: OnProgress
    on_size: Callable[[int], object]
    shared: dict[object, Any] = field(default_factory=dict)

    def check_positions(self, path: Path) -> None:
        """Of a file that has just been opened."""
        own, first = self.inputs.positions(path), self.inputs.positions()
        if self.positions == "together":
            return
        if own != first:
            raise SettingsError(
                f"{path} and {self.inputs.files[0]} differ in their positions: give --position"
            )
        if len(own) > 1 and self.positions == "one":
            raise SettingsError(
                f"{self.job} takes one position of {path}: "
                f"give --position, one of {some_numbers(own)}"
            )
        if len(own) > 1 and isinstance(self.destination, Memory):
            raise SettingsError(
                f"{path} has {len(own)} positions: give `position`, or `out` for all of them"
            )
