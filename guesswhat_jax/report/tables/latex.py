"""Lays a table out for a paper's page. It needs no package but booktabs."""

import re
from collections.abc import Iterator, Sequence

# In points. The page is the article class's, which is narrower than most, and the font 8 points.
_PAGE, _HEIGHT, _BETWEEN, _LINE = 345, 400, 8, 9.5
_WIDEST_CELL, _LONGEST_RUN, _CAPTION = 90, 8, 600
_SPECIALS = {character: f"\\{character}" for character in "&%$#_{}"} | {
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


def as_latex(
    title: str, note: str, header: Sequence[str], rows: Sequence[Sequence[str]], is_text: list[bool]
) -> str:
    """Columns that do not fit go on below, after the first ones again, and rows in new floats."""
    widths = [
        min(max(map(_width, [*name.split(), *cells])), _WIDEST_CELL)
        for name, *cells in zip(header, *rows, strict=True)
    ]
    floats, room = list[list[str]](), 0.0
    for columns in _side_by_side(widths, is_text):
        head, *body = (
            [(row[n], widths[n], is_text[n]) for n in columns] for row in (header, *rows)
        )
        sides = "".join("l" if is_text[n] else "r" for n in columns)
        while body:
            if room < _height(head) + sum(map(_height, body[:8])) + 3 * _LINE:
                floats.append([])
                room = _HEIGHT
            room, lines = room - _height(head) - 3 * _LINE, list[str]()
            while body and (not lines or _height(body[0]) <= room):
                room -= _height(body[0])
                lines.append(_row(body.pop(0)))
            floats[-1] += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", _row(head), r"\midrule"]
            floats[-1] += [*lines, r"\bottomrule", r"\end{tabular}\par\medskip"]
    return "\n".join(
        line for number, lines in enumerate(floats) for line in _float(lines, title, note, number)
    )


def _float(lines: list[str], title: str, note: str, number: int) -> Iterator[str]:
    """A note that is too long for a caption follows as a paragraph, which may span pages."""
    is_short = len(note) <= _CAPTION
    caption = f"{title}, continued." if number else f"{title}. {note if is_short else ''}".strip()
    yield from (
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\tabcolsep={_BETWEEN / 2}pt",
        *lines,
    )
    yield from (rf"\caption{{\protect\sloppy {_breakable(caption)}}}", r"\end{table*}")
    if not (number or is_short):
        yield rf"\par{{\sloppy\footnotesize {_breakable(note)}\par}}"


def _side_by_side(widths: Sequence[float], is_text: list[bool]) -> Iterator[list[int]]:
    """The first column names a row, and so does the second if it is text."""
    keys = [0, 1] if is_text[1:2] == [True] else [0]
    columns = list(keys)
    for column in range(len(keys), len(widths)):
        if sum(widths[n] + _BETWEEN for n in (*columns, column)) > _PAGE:
            yield columns
            columns = list(keys)
        columns.append(column)
    yield columns


def _row(cells: Sequence[tuple[str, float, bool]]) -> str:
    def cell(text: str, width: float, is_text: bool) -> str:
        if _width(text) <= width:
            return _escaped(text)
        ragged = r"\raggedright" if is_text else r"\raggedleft"
        return rf"\parbox[t]{{{width:.0f}pt}}{{{ragged} {_breakable(text)}\strut}}"

    return " & ".join(cell(*each) for each in cells) + r" \\"


def _height(cells: Sequence[tuple[str, float, bool]]) -> float:
    lines = (1 if _width(t) <= width else 1.6 * _width(t) // width + 1 for t, width, _ in cells)
    return _LINE * max(lines)


def _width(text: str) -> float:
    """No character of Computer Modern is wider than is counted for it here."""
    return 1 + sum(
        3.4
        if c in " ().,-ijlftr"
        else 4.3
        if c.isdigit()
        else 4.8
        if c in "abcdeghknopqsuvxyz"
        else 9
        for c in text
    )


def _breakable(text: str) -> str:
    """A long name has no spaces, and TeX would not break it."""

    def word(found: str) -> str:
        if found.isalpha() and found.islower() and len(found) <= 2 * _LONGEST_RUN:
            return found
        runs = re.findall(rf"[^_/]{{1,{_LONGEST_RUN}}}[_/]?|[_/]", found)
        return r"\allowbreak{}".join(map(_escaped, runs))

    return " ".join(map(word, text.split()))


def _escaped(text: str) -> str:
    return text.translate(str.maketrans(_SPECIALS))
