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

    @property
    def is_running(self) -> bool:
        return self in (Mode.LIVE, Mode.SNAP, Mode.RECORDING, Mode.TUNING)

    @property
    def may_start(self) -> bool:
        """Whether another run may take the microscope over."""
        return self in (Mode.IDLE, Mode.LIVE)

    @property
    def locks_settings(self) -> bool:
        """Whether the rig and its settings must stay as they are until it has ended."""
        return self in (Mode.RECORDING, Mode.TUNING)
