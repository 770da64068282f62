"""NI-DAQmx's errors, as the drivers of NI cards report or ignore them."""

from collections.abc import Iterator
from contextlib import contextmanager

from nidaqmx.error_codes import DAQmxErrors
from nidaqmx.errors import DaqError, DaqNotFoundError, DaqNotSupportedError, Error

from drivers.connections import reporting
from drivers.errors import DeviceError

RESERVED = -50103  # by another task
# An expired watchdog locks the lines. X Series cards then ignore writes; others may refuse them.
LOCKED_BY_WATCHDOG = (
    DAQmxErrors.WRITE_FAILED_BECAUSE_WATCHDOG_EXPIRED,
    DAQmxErrors.CONFIG_FAILED_BECAUSE_WATCHDOG_EXPIRED,
)


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    try:
        yield
    except DaqError as error:
        if error.error_code not in codes:
            raise


@contextmanager
def reporting_ni(who: str) -> Iterator[None]:
    with reporting(who, Error):
        try:
            yield
        except (DaqNotFoundError, DaqNotSupportedError):
            raise DeviceError(f"{who} needs the NI-DAQmx driver, which is not installed") from None
