"""A focus, a stage, a filter wheel and a shutter, which settle at once, and a trigger input."""

from drivers.errors import DeviceError
from simulators.bench import Bench, now_s
from simulators.trigger_cable import TERMINAL, USUAL_DELAY_S


class _OnBench:
    description = "simulated"

    def __init__(self, bench: Bench) -> None:
        self.bench = bench  # public, so that a test can ask an open rig for the truth

    def close(self) -> None:
        """There is no connection to release."""


class SimulatedFocus(_OnBench):
    """A focus that moves the bench's focal plane."""

    travel_um = (-50.0, 50.0)

    def position_um(self) -> float:
        return self.bench.focus_um

    def move_to(self, z_um: float) -> None:
        if not self.travel_um[0] <= z_um <= self.travel_um[1]:
            raise DeviceError(f"the focus stage cannot reach {z_um:g} µm")
        self.bench.focus_um = z_um


class SimulatedStage(_OnBench):
    """An XY stage that moves the bench's slide, without limits. It reads back what it was told."""

    def position_um(self) -> tuple[float, float]:
        return self.bench.stage_um

    def move_to(self, y_um: float, x_um: float) -> None:
        self.bench.move_stage(y_um, x_um)


class SimulatedWheel(_OnBench):
    """A filter wheel whose filters all pass every dye."""

    slots = 6
    _slot = 0

    def slot(self) -> int:
        return self._slot

    def select(self, slot: int) -> None:
        if slot not in range(self.slots):
            raise DeviceError(f"the filter wheel has no slot {slot}")
        self._slot = slot


class SimulatedShutter(_OnBench):
    """A shutter in the beam of all the bench's lasers."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.set_open(False)

    def set_open(self, is_open: bool) -> None:
        self.bench.set_transmission("shutter", 1.0 if is_open else 0.0)

    def close(self) -> None:
        self.set_open(False)


class SimulatedTrigger(_OnBench):
    """A trigger input whose edge comes a second after it, or the DAQ, is armed."""

    terminal = TERMINAL

    def arm(self) -> None:
        self._edge_s = now_s() + USUAL_DELAY_S

    def has_fired(self) -> bool:
        return now_s() >= self._edge_s

    def edges(self) -> int:
        return self.bench.trigger_cable.edges()
