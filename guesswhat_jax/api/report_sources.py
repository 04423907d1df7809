"""Finds the runs and evaluations that a report is about."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from guesswhat_jax.api.caveats import marked
from guesswhat_jax.api.evaluation import evaluate
from guesswhat_jax.api.evaluation_files import (
    METRICS,
    PLAYED,
    PREDICTIONS,
    is_an_experiments,
    stored_metrics,
)
from guesswhat_jax.api.outputs import json_with
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import ANSWER_MODEL, ORACLE, RECORD, Run, is_run
from guesswhat_jax.errors import UsageError
from input_pipeline.errors import InputError
from input_pipeline.locations import resolved
from input_pipeline.readers.games import read_games
from input_pipeline.records import Game
from input_pipeline.storage import files


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    name: str  # The run's.
    run: Run
    folder: Path

    @functools.cached_property
    def label(self) -> str:
        return marked(self.name, self.run.spiel_round)

    @property
    def title(self) -> str:
        return f"{self.label}: {self.folder.name}"

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        return files.read_json(self.folder / METRICS)

    @functools.cached_property
    def predictions(self) -> list[dict[str, Any]]:
        return read_rows(self.folder / PREDICTIONS)

    @property
    def protocol(self) -> dict[str, Any]:
        return self.metrics["protocol"]

    @property
    def played(self) -> bool:
        return self.metrics["task"] == "gameplay"

    @property
    def reads_test(self) -> bool:
        return not self.played and self.protocol.get("split") == "test"

    @property
    def guessed(self) -> bool:
        return self.metrics["task"] in ("guesser", "gameplay")

    @functools.cached_property
    def games(self) -> list[Game]:
        """One for each prediction, or none if they are no longer at hand."""
        try:
            offered = self._offered_games()
        except UsageError:
            return []
        by_id = {game.id: game for game in offered}
        return [by_id[str(row["game_id"])] for row in self.predictions] if offered else []

    def _offered_games(self) -> list[Game]:
        if self.played:
            return read_games(self.folder / PLAYED)
        if self.protocol["data"] != self.run.record["data"]:
            return []
        return self.run.dataset().games(self.protocol["split"])


def open_runs(folders: Sequence[Path]) -> dict[str, Run]:
    """By the shortest names that tell them apart. An experiment stands for all its stages."""
    paths = list(dict.fromkeys(resolved(run) for folder in folders for run in _stages(folder)))
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {"/".join(path.parts[-depth:]): Run.open(path) for path in paths}


def find_evaluations(
    runs: dict[str, Run], given: Sequence[Path], scratch: Path
) -> list[Evaluation]:
    """An experiment's own, and the `given` ones. A run that has neither is evaluated now."""
    of_run = {name: [f for f in given if _is_of(f, run)] for name, run in runs.items()}
    for folder in given:
        if not any(folder in folders for folders in of_run.values()):
            files.read_json(folder / METRICS)  # Says what is wrong, if it cannot be read.
            raise InputError(folder, "not an evaluation of any of these runs' best checkpoints")
    evaluations = []
    for number, (name, run) in enumerate(runs.items()):
        beside = (run.folder.parent / "evaluations" / run.folder.name).glob(f"*/{METRICS}")
        stored = sorted((path.parent for path in beside), key=lambda f: (f.name != "test", f.name))
        current = [f for f in stored if _is_of(f, run) and not _is_outdated(f, run)]
        folders = list({resolved(f): f for f in [*current, *of_run[name]]}.values())
        if not folders and run.folder.name != "answer_model":
            folders = list(_evaluate(run, scratch / str(number)))
        evaluations += [Evaluation(name, run, folder) for folder in folders]
    return evaluations


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [files.parse_json(path, text, line) for line, text in files.read_lines(path)]


def _stages(folder: Path) -> list[Path]:
    if is_run(folder):
        return [folder]
    stages = sorted(record.parent for record in folder.glob(f"*/{RECORD}") if is_run(record.parent))
    if results := json_with(folder / "results.json", "scores", "gameplay_gains"):
        order = list(results["scores"])
        stages.sort(key=lambda stage: [*order, stage.name].index(stage.name))
    return stages or [folder]  # Opening it says what is wrong.


def _is_of(folder: Path, run: Run) -> bool:
    metrics = stored_metrics(folder)
    return bool(metrics and run.is_known_as(metrics["protocol"]["run"]))


def _is_outdated(folder: Path, run: Run) -> bool:
    """An experiment's games were played with the run's own answer model, which may be replaced."""
    played_with = files.read_json(folder / METRICS)["protocol"].get("answer_model")
    if not (played_with and is_an_experiments(folder) and is_run(run.folder / ANSWER_MODEL)):
        return False
    return not Run.open(run.folder / ANSWER_MODEL).is_known_as(played_with)


def _evaluate(run: Run, out: Path) -> Iterator[Path]:
    requests = {"test": Request()}
    if (run.folder / ORACLE).exists():
        requests["new_games"] = Request(play=True)
    for title, request in requests.items():
        evaluate(run.folder, out / title, request)
        yield out / title
