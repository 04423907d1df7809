"""The file of the games that people have played, with those that they abandoned."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from guesswhat_jax.errors import UsageError
from input_pipeline.errors import InputError
from input_pipeline.storage import files

Row = Mapping[str, Any]


@contextlib.contextmanager
def open_record(path: Path) -> Iterator["Record"]:
    """Holds it alone, since a second server would take this one's open games for abandoned."""
    with path.open("ab"):
        lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except TimeoutError:
        raise UsageError(f"another server is adding to {path}: choose another --out") from None
    try:
        yield Record(path)
    finally:
        lock.release()


class Record:
    """It only grows. Open games are noted beside it, so that not even a crash can hide one."""

    def __init__(self, path: Path) -> None:
        """Refuses a file that the page did not write, and adds what the last server left open."""
        self._path, self._open = path, path.with_name(f".{path.name}.open")
        self.rows = self._read() if path.stat().st_size else []
        if self._open.exists():
            kept = {row["id"] for row in self.rows}
            self.add(*(row for row in files.read_json(self._open) if row["id"] not in kept))
            self._open.unlink()

    def add(self, *rows: Row) -> None:
        """Adds all of them, or else none."""
        try:
            with self._path.open("ab", buffering=0) as file:
                end, content = file.tell(), files.as_json_lines(rows)
                try:
                    while content:
                        content = content[file.write(content) :]
                except OSError:
                    file.truncate(end)
                    raise
        except OSError as error:
            raise self._unsaved(error) from None
        self.rows += rows

    def note_open(self, rows: Iterable[Row]) -> None:
        """Replaces the list of the games that are still being played."""
        try:
            if listed := list(rows):
                files.write_lines(self._open, [json.dumps(listed)])
            else:
                self._open.unlink(missing_ok=True)
        except OSError as error:
            raise self._unsaved(error) from None

    def _read(self) -> list[Row]:
        rows = list[Row]()
        for line, text in files.read_lines(self._path):
            row = files.parse_json(self._path, text, line)
            if not (isinstance(row, dict) and row.keys() >= {"id", "status", "person", "agents"}):
                raise InputError(
                    self._path, "not games from the play page: choose another --out", line
                )
            rows.append(row)
        if not self._path.read_bytes().endswith(b"\n"):
            raise InputError(
                self._path, "its last line has no end: add one, or choose another --out"
            )
        return rows

    def _unsaved(self, error: OSError) -> UsageError:
        return UsageError(
            f"The server could not save to {self._path.name}: {error.strerror}. Your move did not "
            "count. Make it again once whoever runs the server has put that right"
        )
