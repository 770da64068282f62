"""The error that reconstruction raises."""


class ReconstructionError(ValueError):
    """The data or parameters cannot give a meaningful result; the message says why."""
