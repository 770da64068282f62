"""When a simulated detector has to render the specimen anew."""

import math

from simulators.bench import Bench, Place

REFRESH_S = 0.2


class Follower:
    """The place in the specimen that one detector shows.

    A move or a jump shows at once. Drift and bleaching never rest, and rendering takes a while,
    so they show in steps of REFRESH_S.
    """

    def __init__(self, bench: Bench) -> None:
        self.field_um: Place = (0.0, 0.0, 0.0)
        self._bench = bench
        self._moved_to_um: Place | None = None
        self._since_s = -math.inf

    def needs_rendering(self, at_s: float) -> bool:
        """Whether what was rendered before is out of date. If so, `field_um` is the new place."""
        bench = self._bench
        moved_to_um = bench.undrifted_field_um
        is_old = bench.keeps_changing and at_s >= self._since_s + REFRESH_S
        if moved_to_um == self._moved_to_um and not is_old:
            return False
        self._moved_to_um = moved_to_um
        self._since_s = at_s
        self.field_um = bench.field_um(at_s)
        return True
