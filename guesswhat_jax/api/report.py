"""Writes the report on some runs."""

import contextlib
import dataclasses
import html
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from guesswhat_jax.api import report_tables
from guesswhat_jax.api.caveats import marked
from guesswhat_jax.api.outputs import Outputs, json_with
from guesswhat_jax.api.report_games import browsed_games
from guesswhat_jax.api.report_showcase import showcase
from guesswhat_jax.api.report_sources import Evaluation, find_evaluations, open_runs, read_rows
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.scene_pictures import Album, picture_key
from guesswhat_jax.errors import UsageError
from guesswhat_jax.report.document import Report, data_url
from guesswhat_jax.report.guesser_plots import System, guesser_plots
from guesswhat_jax.report.plots import Plot, learning_curves, spiel_curves, validation_curves
from guesswhat_jax.report.tables import Table, file_stem
from guesswhat_jax.training.hosts import on_first_host
from guesswhat_jax.training.log import METRICS_LOG
from input_pipeline.storage import files

_GAMES_PER_EVALUATION, _GAMES_IN_ALL = 150, 2400
_PHOTOGRAPH_SIDE, _PHOTOGRAPH_BYTES = 400, 12_000_000  # Which keeps the whole under 20 MB.
_NOT_OFFICIAL = {"games": 0, "images": 0}


def write_report(
    runs: Sequence[Path], out: Path, evaluations: Sequence[Path] = (), images: Path | None = None
) -> dict[str, str]:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise UsageError(f"--out {out} must be a file whose name ends in .html")
    if images and not images.is_dir():
        raise UsageError(f"--images {images} is not a folder")
    report_outputs(out).require_free([out.name])
    opened = open_runs(runs)
    with tempfile.TemporaryDirectory() as scratch:
        write_report_of(opened, find_evaluations(opened, evaluations, Path(scratch)), out, images)
    return {"report": str(out), "tables_and_plots": str(out.with_name(_beside(out)))}


def write_report_of(
    runs: dict[str, Run],
    evaluations: list[Evaluation],
    out: Path,
    images: Path | None = None,
    stamp: str | None = None,
) -> None:
    report = _assemble(runs, evaluations, images)
    contents = {f"{_beside(out)}/{name}": content for name, content in report.files()}
    on_first_host(report_outputs(out).replace)(
        contents | {out.name: report.as_html().encode()}, stamp
    )


def report_outputs(out: Path) -> Outputs:
    def recognise() -> list[str]:
        page = out.read_bytes().decode(errors="replace") if out.exists() else ""
        if "<title>GuessWhat?! report</title>" not in page[:1000]:
            return []
        stems = (file_stem(html.unescape(title)) for title in re.findall("<h3>(.*?)</h3>", page))
        names = [f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "csv", "tex")]
        return [out.name, *(f"{_beside(out)}/{name}" for name in [*names, "dialogues.csv"])]

    return Outputs(out.parent, f"{_beside(out)}/.report.json", recognise)


def _beside(out: Path) -> str:
    return f"{out.stem}_files"


def _assemble(runs: dict[str, Run], evaluations: list[Evaluation], images: Path | None) -> Report:
    if not evaluations:
        raise UsageError("an answer model has no report of its own: name its Questioner too")
    studies, models = [_study(run) for run in runs.values()], list(runs.values())
    browsed = [each for each in evaluations if each.played or (each.guessed and each.reads_test)]
    count = min(_GAMES_PER_EVALUATION, _GAMES_IN_ALL // max(len(browsed), 1))
    games = {e.title: shown for e in browsed if (shown := browsed_games(e, models, count))}
    example = showcase(evaluations, models)
    drawn = chain([example["game"]] if example else [], *games.values())
    photographs = _photographs([game["image"] for game in drawn], browsed, images)
    sections = _sections(runs, evaluations, studies)
    return Report(_description(runs, studies), sections, games, photographs, example)


def _sections(
    runs: dict[str, Run], evaluations: list[Evaluation], studies: list[dict[str, Any]]
) -> dict[str, Sequence[Table | Plot | str]]:
    tests: dict[str, Evaluation] = {}  # Each run's first.
    for each in evaluations:
        if each.reads_test:
            tests.setdefault(each.name, each)
    systems = [_system(each) for each in tests.values() if each.guessed]
    sections: dict[str, Sequence[Table | Plot | str]] = {
        "Results": list(report_tables.score_tables(evaluations)),
        "The papers' tables": [
            *report_tables.spiel_tables(evaluations, tests, _test_split(runs, studies), runs),
            *report_tables.ensemble_tables(tests, studies[0].get("tables", {})),
        ],
        "Training": list(_curves(runs)),
        "The ensembles paper's figures": list(guesser_plots(systems)) if systems else [],
    }
    if _scripted(studies):  # Tables leave the report as files, and must still say so.
        return {title: list(map(_called_scripted, parts)) for title, parts in sections.items()}
    return sections


def _study(run: Run) -> dict[str, Any]:
    """The results of the experiment that the run is a stage of, if it is one."""
    results = json_with(run.folder.parent / "results.json", "data")
    return results if results and results["data"] == run.record["data"] else {}


def _description(runs: Mapping[str, Run], studies: Sequence[dict[str, Any]]) -> str:
    regions = " / ".join(sorted({run.record["regions"] for run in runs.values()}))
    scripted = "The dialogues are scripted, so no figure can be compared with the papers'. "
    return f"{scripted * _scripted(studies)}Regions: {regions}. Brackets hold 95% intervals."


def _scripted(studies: Sequence[dict[str, Any]]) -> bool:
    return any(study.get("dialogues") == "scripted" for study in studies)


def _called_scripted(part: Table | Plot | str) -> Table | Plot | str:
    if not isinstance(part, Table):
        return part
    return dataclasses.replace(part, note=f"{part.note} Scripted dialogues.".strip())


def _test_split(runs: Mapping[str, Run], studies: Sequence[dict[str, Any]]) -> Mapping[str, Any]:
    """Its sizes decide whether the published figures may stand beside ours."""
    if not _scripted(studies) and len({run.record["data"] for run in runs.values()}) == 1:
        with contextlib.suppress(UsageError):
            return next(iter(runs.values())).dataset().manifest["splits"]["test"]
    return _NOT_OFFICIAL


def _system(evaluation: Evaluation) -> System:
    categories = [game.scene.labels[game.target] for game in evaluation.games]
    encoder = evaluation.run.config.model.get("encoder", "vlp")
    return System(evaluation.label, encoder, evaluation.metrics, evaluation.predictions, categories)


def _curves(runs: Mapping[str, Run]) -> Iterator[Plot]:
    logs = {
        name: [read_rows(group / METRICS_LOG) for group in run.groups]
        for name, run in runs.items()
        if (run.folder / METRICS_LOG).exists()
    }
    if logs:
        yield from (learning_curves(logs), validation_curves(logs))
    rounds = {
        marked(name, runs[name].spiel_round): (
            log[0],
            [files.read_json(p) for p in sorted(runs[name].folder.glob("rounds/*.json"))],
        )
        for name, log in logs.items()
        if runs[name].config.task == "spiel"
    }
    if rounds:
        yield spiel_curves(rounds)


def _photographs(
    images: list[str], evaluations: list[Evaluation], folder: Path | None
) -> dict[str, str]:
    """As many as fit. The other scenes are drawn as boxes."""
    scenes = {picture_key(game.scene): game.scene for each in evaluations for game in each.games}
    album, urls, room = Album(folder, scenes.values()), {}, _PHOTOGRAPH_BYTES
    for image in dict.fromkeys(images):
        if room > 0 and (jpeg := album.jpeg(scenes[image], _PHOTOGRAPH_SIDE)):
            urls[image] = data_url("image/jpeg", jpeg)
            room -= len(urls[image])
    return urls
