"""Time points that began well after they were due."""

from dataclasses import dataclass

_TOLERATED_DELAY_S = 0.5


@dataclass
class Lateness:
    """Counts them, for time points that were to be that far apart."""

    interval_s: float
    _count: int = 0
    _longest_s: float = 0.0

    def note(self, delay_s: float) -> None:
        if self.interval_s and delay_s > min(_TOLERATED_DELAY_S, self.interval_s / 2):
            self._count += 1
            self._longest_s = max(self._longest_s, delay_s)

    @property
    def warning(self) -> str:
        """Empty if none was late."""
        if not self._count:
            return ""
        return (
            f"{self._count} of the time points started late, by up to {self._longest_s:.2g} s, "
            f"so they are not {self.interval_s:g} s apart. The file holds their true times."
        )
