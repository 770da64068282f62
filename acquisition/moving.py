"""Bringing the focus, stage and wheel from point to point."""

from collections.abc import Collection

from acquisition.accessories import STAGE, Accessories, Positions

_WANDER_UM = 0.25  # by which a device's reading may change without a hand on it


class Mover:
    """Moves only what was asked for and is not there yet, and knows where everything is."""

    def __init__(self, accessories: Accessories, home: Positions, free: Collection[str]) -> None:
        """Before the first move, the devices are at `home` or are about to be sent there.

        The `free` settings are those that the experiment does not step, and so a hand may change.
        """
        self._accessories = accessories
        self._place = home
        self._free = set(free)
        self._sent: dict[str, float] = {}  # the targets that the devices are known to be at
        self._read: dict[str, float] = {}  # what they reported after a free one last moved
        self._to_restore: dict[str, float] = {}  # of those that no point may send anywhere
        self._has_moved = False

    def move_to(self, targets: Positions) -> Positions:
        """Returns where all the devices are."""
        wanted = self._to_restore | targets.given()
        self._to_restore = {}
        return self._send(wanted)

    def visit(self, targets: Positions) -> Positions:
        """As `move_to`, but the next move undoes it for the devices that it does not name."""
        present = self._place.given()
        wanted = targets.given()
        changed = {name: at for name, at in present.items() if wanted.get(name, at) != at}
        self._to_restore = changed | self._to_restore
        return self._send(wanted)

    def doubt(self) -> None:
        """A hand may have moved what the experiment steps, so that is sent anew."""
        self._sent = {name: at for name, at in self._sent.items() if name in self._free}

    def moved_by_hand(self) -> Positions:
        """Where the free devices are that have moved by themselves since the last call."""
        if not (self._has_moved and self._free):
            return Positions()
        read, place = self._accessories.positions().given(), self._place.given()
        moved = {}
        for name in self._free & read.keys() & self._read.keys():
            step_um = read[name] - self._read[name]
            if abs(step_um) > _WANDER_UM:
                self._read[name] = read[name]
                moved[name] = round(place[name] + step_um, 3)
        self._sent |= moved
        self._place = self._place.model_copy(update=moved)
        return Positions.of(moved)

    def move_back(self, home: Positions, stepped: Collection[str]) -> None:
        """Of the devices, those that the experiment stepped go there."""
        if self._has_moved:
            back = {name: at for name, at in home.given().items() if name in stepped}
            self._accessories.move_to(Positions.of(self._to_restore | back))

    def _unsent(self, wanted: dict[str, float]) -> dict[str, float]:
        return {name: at for name, at in wanted.items() if self._sent.get(name) != at}

    def _send(self, wanted: dict[str, float]) -> Positions:
        new = self._unsent(wanted)
        if new.keys() & STAGE:  # a stage is sent both, so none can creep
            new |= {name: wanted[name] for name in wanted.keys() & STAGE}
        is_first, self._has_moved = not self._has_moved, True
        self._accessories.move_to(Positions.of(new))
        if self._free and (is_first or self._free & new.keys()):
            self._read = self._accessories.positions().given()
        self._sent |= new
        self._place = self._place.model_copy(update=wanted)
        return self._place
