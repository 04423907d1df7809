"""A table, and how it is written as text, Markdown, CSV and LaTeX."""

import csv
import dataclasses
import io
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple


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

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, the line break before it would take either of these.
    "*": "{*}",
    "\n": " ",
}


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
        sides = ["<" if isinstance(cell, str) else ">" for cell in self.rows[0]]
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
        header, *rows = (
            " & ".join(_escaped(shown(cell)) for cell in row) + r" \\"
            for row in (self.header, *self.rows)
        )
        columns = "".join("l" if isinstance(cell, str) else "r" for cell in self.rows[0])
        return "\n".join([
            r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{{columns}}}", r"\toprule",
            header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}",
            rf"\caption{{{_escaped(f'{self.title}. {self.note}'.strip())}}}", r"\end{table}",
        ])  # fmt: skip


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


def _escaped(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _unmarked(text: str) -> str:
    return re.sub(r"[\\`*<>|\[\]&]|\b_|_\b", r"\\\g<0>", printable(text))
