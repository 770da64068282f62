"""Bringing the focus, stage and wheel from point to point."""

from collections.abc import Collection

from acquisition.accessories import Accessories, Positions


class Mover:
    """Moves only what was asked for and is not there yet, and knows where everything is."""

    def __init__(self, accessories: Accessories, home: Positions) -> None:
        """Before the first move, the devices are at `home` or are about to be sent there."""
        self._accessories = accessories
        self._place = home
        self._sent: dict[str, float] = {}  # the targets that the devices are known to be at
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
        """A hand may have moved something meanwhile."""
        if self._has_moved:
            self._sent = {}
            self._place = self._accessories.positions().laid_over(self._place)

    def move_back(self, home: Positions, stepped: Collection[str]) -> None:
        """Of the devices, those that the experiment stepped go there."""
        if self._has_moved:
            back = {name: at for name, at in home.given().items() if name in stepped}
            self._accessories.move_to(Positions.of(self._to_restore | back))

    def _unsent(self, wanted: dict[str, float]) -> dict[str, float]:
        return {name: at for name, at in wanted.items() if self._sent.get(name) != at}

    def _send(self, wanted: dict[str, float]) -> Positions:
        new = self._unsent(wanted)
        if new.keys() & {"stage_y_um", "stage_x_um"}:  # a stage is sent both, so none can creep
            new |= {name: wanted[name] for name in wanted.keys() & {"stage_y_um", "stage_x_um"}}
        self._has_moved = True
        self._accessories.move_to(Positions.of(new))
        self._sent |= new
        self._place = self._place.model_copy(update=wanted)
        return self._place
