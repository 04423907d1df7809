"""The report: one HTML file that loads nothing, and its tables and plots as files."""

import base64
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2

from guesswhat_jax.report.plots import Plot
from guesswhat_jax.report.tables import Table, file_stem, shown

PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("guesswhat_jax.report", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


@dataclasses.dataclass(frozen=True)
class Report:
    description: str
    sections: dict[str, Sequence[Table | Plot | str]]
    games: dict[str, list[dict[str, Any]]]  # For the browser, by evaluation.
    photographs: dict[str, str]  # Data URLs, by the key that games give.
    showcase: dict[str, Any] | None  # A game, with what other models make of it.

    def as_html(self) -> str:
        return PAGES.get_template("report.html").render(
            report=self, shown=shown, data_url=data_url, file_stem=file_stem
        )

    def files(self) -> Iterator[tuple[str, bytes]]:
        for part in (part for section in self.sections.values() for part in section):
            if isinstance(part, Plot):
                yield f"{file_stem(part.title)}.pdf", part.pdf
            elif isinstance(part, Table):
                yield f"{file_stem(part.title)}.csv", part.as_csv().encode()
                yield f"{file_stem(part.title)}.tex", f"{part.as_latex()}\n".encode()
        turns = [
            (title, game["id"], number, *turn)
            for title, games in self.games.items()
            for game in games
            for number, turn in enumerate(game["turns"], start=1)
        ]
        header = "evaluation", "game", "turn", "question", "answer"
        yield "dialogues.csv", Table("", header, turns).as_csv().encode()


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
