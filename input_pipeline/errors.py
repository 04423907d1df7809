"""The one error that bad input raises."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path


class InputError(ValueError):
    """A fault in the user's input, which names the file, the line if known, and the cause."""

    def __init__(self, path: Path | str, cause: object, line: int | None = None) -> None:
        super().__init__(f"{path}{f', line {line}' if line else ''}: {cause}")
        self.cause = cause


class RecordError(ValueError):
    """A fault inside one record. The reader that knows the file and line makes it an InputError."""


def some_of(items: Collection[object], shown: int = 5) -> str:
    """Lists the first few items for a message, and says how many more there are."""
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(str, islice(items, shown))) + more
