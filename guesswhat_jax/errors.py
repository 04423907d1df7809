"""Failures that the user can put right. The command line prints them without a traceback."""


class UsageError(ValueError):
    """A config, run folder or checkpoint cannot be used as asked."""


class DivergedError(RuntimeError):
    """Training met a non-finite loss, gradient or parameter."""


class StoppedError(RuntimeError):
    """Training was asked to stop by a signal, and saved its state first."""
