"""A table, and how it is written as text, Markdown, CSV and LaTeX."""

import csv
import dataclasses
import io
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from guesswhat_jax.report.tables import latex
from guesswhat_jax.report.tables.terms import definitions, heading, readable


class Estimate(NamedTuple):
    """A score with its 95% interval."""

    value: float
    interval: Sequence[float]

    @classmethod
    def of(cls, score: Mapping[str, Any], key: str = "accuracy") -> "Estimate":
        """Takes it from a dict of metrics."""
        return cls(score[key], score["interval"])

    def __str__(self) -> str:
        return "{:.1f} ({:.1f} to {:.1f})".format(self.value, *self.interval)


class Fine(float):
    """A number that needs three decimals."""


Cell = str | int | float | Estimate | None


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells that keep their numbers, so that each format can write them in its own way."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def without(self, *columns: str) -> "Table":
        """Returns the table with its other columns."""
        kept = [name not in columns for name in self.header]
        header, *rows = (list(compress(row, kept)) for row in (self.header, *self.rows))
        return Table(self.title, list(map(str, header)), rows, self.note)

    def as_text(self) -> str:
        """Returns aligned columns, for a terminal."""
        rows = [[printable(shown(cell)) for cell in row] for row in (self.header, *self.rows)]
        sides = ["<" if is_text else ">" for is_text in self.is_text]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        forms = list(map("{}{}".format, sides, widths))
        lines = ["  ".join(map(format, row, forms)).rstrip() for row in rows]
        return "\n".join([self.title, *lines, *textwrap.wrap(printable(self.note), 100)])

    def as_markdown(self) -> str:
        """Returns a section of a page."""
        if not self.rows:
            return f"## {self.title}\n\nIts data was not given.\n"
        cells = (map(_unmarked, map(shown, row)) for row in (self.header, *self.rows))
        header, *rows = (f"| {' | '.join(row)} |" for row in cells)
        rule = "|---" * len(self.header) + "|"
        return "\n".join([f"## {self.title}\n", header, rule, *rows, f"\n{_unmarked(self.note)}\n"])

    def as_csv(self) -> str:
        """Returns CSV, in which an estimate takes three columns and numbers keep all digits."""
        wide = [
            any(isinstance(row[n], Estimate) for row in self.rows) for n in range(len(self.header))
        ]
        header = [
            _inert(name) + suffix
            for name, is_wide in zip(self.header, wide, strict=True)
            for suffix in (("", " low", " high") if is_wide else ("",))
        ]
        text = io.StringIO()
        csv.writer(text).writerows([header, *(list(_spread(row, wide)) for row in self.rows)])
        return text.getvalue()

    def as_latex(self) -> str:
        """Returns a table for the booktabs package."""
        header, *rows = self.in_words
        return latex.as_latex(readable(self.title), readable(self.note), header, rows, self.is_text)

    @property
    def is_text(self) -> list[bool]:
        """Whether each column holds text, and not numbers."""
        return [isinstance(cell, str) for cell in self.rows[0]]

    @property
    def in_words(self) -> list[list[str]]:
        """Its header and rows as a reader gets them, without internal names."""
        rows = ([readable(shown(cell)) for cell in row] for row in self.rows)
        return [list(map(heading, self.header)), *rows]

    @property
    def terms(self) -> list[tuple[str, str]]:
        """The terms that it uses, with their meanings."""
        named = [name in ("evaluation", "over", "policy") for name in self.header]
        cells = (str(cell) for row in self.rows for cell in compress(row, named))
        return definitions([*cells, *self.header])


def shown(cell: Cell) -> str:
    """Returns a cell as people read it."""
    if isinstance(cell, float):
        return f"{cell:.{3 if isinstance(cell, Fine) else 1}f}"
    return "" if cell is None else str(cell)


def printable(text: str) -> str:
    """Returns the text without any character that would control a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def file_stem(title: str) -> str:
    """Returns a title in letters, digits and underscores, to name a file."""
    return "_".join(re.findall(r"[a-z0-9]+", title.lower().replace("'", "")))[:80]


def _spread(row: Sequence[Cell], wide: Sequence[bool]) -> Iterator[object]:
    for cell, is_wide in zip(row, wide, strict=True):
        if isinstance(cell, Estimate):
            yield from (cell.value, *cell.interval)
        else:
            yield from (_inert(cell) if isinstance(cell, str) else cell, *[None] * 2 * is_wide)


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _unmarked(text: str) -> str:
    return re.sub(r"[\\`*<>|\[\]&]|\b_|_\b", r"\\\g<0>", printable(text))
