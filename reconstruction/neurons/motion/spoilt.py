"""Which frames show something other than the cells' activity."""

from enum import IntEnum


class Spoilt(IntEnum):
    """What is wrong with a frame. Results store these numbers."""

    NO = 0
    MOTION = 1  # that could not be undone, in the plane or along z
    DARK = 2
    STRAY_LIGHT = 3
