"""What the window is doing with its microscope."""

from enum import Enum, auto


class Mode(Enum):
    """What the user last asked for, until the microscope has answered everything."""

    NO_RIG = auto()
    IDLE = auto()
    LIVE = auto()
    SNAP = auto()
    RECORDING = auto()
    TUNING = auto()
    FOCUSING = auto()

    @property
    def is_running(self) -> bool:
        return self not in (Mode.NO_RIG, Mode.IDLE)

    @property
    def is_sweeping(self) -> bool:
        """Whether it takes several runs, which report together at their end."""
        return self in (Mode.TUNING, Mode.FOCUSING)

    @property
    def may_start(self) -> bool:
        """Whether another run may take the microscope over."""
        return self in (Mode.IDLE, Mode.LIVE)

    @property
    def locks_settings(self) -> bool:
        """Whether the rig and its settings must stay as they are until it has ended."""
        return self is Mode.RECORDING or self.is_sweeping
