"""The error that devices raise."""


class DeviceError(Exception):
    """A device refused a request or failed. Drivers turn their vendor's errors into this."""
