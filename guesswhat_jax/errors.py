"""Failures that the user can put right. The command line prints them without a traceback."""

import contextlib
from collections.abc import Iterator


class UsageError(ValueError):
    """A config, run folder or checkpoint cannot be used as asked."""


class DivergedError(RuntimeError):
    """Training met a non-finite loss, gradient or parameter."""


class StoppedError(RuntimeError):
    """Training was asked to stop by a signal, and saved its state first."""


@contextlib.contextmanager
def callers_mistakes() -> Iterator[None]:
    """Makes a wrong path a ValueError, as every other mistake of the caller's is."""
    try:
        yield
    except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise UsageError(str(error)) from error
