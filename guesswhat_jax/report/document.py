"""The report: one HTML file that loads nothing, and its tables and plots as files."""

import base64
import dataclasses
import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from guesswhat_jax.pages import PAGES
from guesswhat_jax.report.plots.figure import Plot
from guesswhat_jax.report.tables.table import Table, file_stem
from guesswhat_jax.report.tables.terms import readable
from guesswhat_jax.runs.outputs import Outputs
from guesswhat_jax.training.hosts import on_first_host


@dataclasses.dataclass(frozen=True)
class Report:
    """All that the page shows."""

    sections: dict[str, Sequence[Table | Plot | str]]
    games: dict[str, dict[str, Any]]  # For the browser, by evaluation.
    photographs: dict[str, str]  # Data URLs, by the key that games give.
    showcase: dict[str, Any] | None  # A game, with what other models make of it.

    def write(self, out: Path, stamp: str | None = None) -> None:
        """Writes the page to `out`, and its tables and plots to a folder beside it."""
        contents = {f"{folder_beside(out)}/{name}": content for name, content in self.files()}
        contents[out.name] = self.as_html(folder_beside(out)).encode()
        on_first_host(report_outputs(out).replace)(contents, stamp)

    def as_html(self, folder: str) -> str:
        """Returns the whole page, with its styles, scripts and pictures inside it.

        It links to the files in `folder`.
        """
        return PAGES.get_template("report.html").render(
            report=self, folder=folder, readable=readable, data_url=data_url, file_stem=file_stem
        )

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Yields the name and content of each file that goes beside the page."""
        for part in (part for section in self.sections.values() for part in section):
            if isinstance(part, Plot):
                yield f"{file_stem(part.title)}.pdf", part.pdf
            elif isinstance(part, Table):
                yield f"{file_stem(part.title)}.csv", part.as_csv().encode()
                yield f"{file_stem(part.title)}.tex", f"{part.as_latex()}\n".encode()
        turns = [
            (title, game["id"], *turn, *_ending(game))
            for title, browsed in self.games.items()
            for game in browsed["games"]
            for turn in [(n, *t) for n, t in enumerate(game["turns"], start=1)] or [(0, "", "")]
        ]
        header = "evaluation", "game", "turn", "question", "answer"
        ending = "target_id", "target", "guess_id", "guess", "outcome"
        yield "dialogues.csv", Table("", header + ending, turns).as_csv().encode()


def _ending(game: dict[str, Any]) -> tuple[str, ...]:
    target, guess = (game["objects"][game[key]] for key in ("target", "guess"))
    outcome = "success" if game["target"] == game["guess"] else "failure"
    return target["id"], target["label"], guess["id"], guess["label"], outcome


def report_outputs(out: Path) -> Outputs:
    """Returns the files that belong to the report at `out`."""

    def recognise() -> list[str]:
        page = out.read_bytes().decode(errors="replace") if out.exists() else ""
        if "<title>GuessWhat?! report</title>" not in page[:1000]:
            return []
        stems = (file_stem(html.unescape(title)) for title in re.findall("<h3>(.*?)</h3>", page))
        names = [f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "csv", "tex")]
        return [out.name, *(f"{folder_beside(out)}/{name}" for name in [*names, "dialogues.csv"])]

    return Outputs(out.parent, f"{folder_beside(out)}/.report.json", recognise)


def folder_beside(out: Path) -> str:
    """Returns the name of the folder for a report's tables and plots."""
    return f"{out.stem}_files"


def data_url(kind: str, content: bytes) -> str:
    """Returns a URL that holds the content itself, whose media type is `kind`."""
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
