"""The errors that name a user's mistake or a failed run. The command line prints them without a traceback."""


class HmxError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(HmxError, ValueError):
    """A file, setting or argument that cannot be used."""


class DeformationError(HmxError, ValueError):
    """A deformation gradient that is not finite or has det F ≤ 0."""

    def __init__(self, message: str, index: int = -1) -> None:
        super().__init__(message)
        self.index = index  # of the point, in the flattened batch


class SolveError(HmxError, RuntimeError):
    """A simulation that could not go on."""


class OutOfRangeError(SolveError):
    """Too much of a material left the range that its model answers for."""
