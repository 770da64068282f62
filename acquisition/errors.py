"""Errors whose message is written for the user."""


class AcquisitionError(Exception):
    """A run could not go on."""


class SettingsError(AcquisitionError):
    """A setting or rig file is wrong, or asks for what the instrument cannot do."""


class FileError(AcquisitionError):
    """A file cannot be read or written. The message names it."""
