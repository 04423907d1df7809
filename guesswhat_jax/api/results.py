"""Gathers an experiment's evaluations, and compares its Questioners on the same games."""

import json
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.api.evaluation_files import METRICS, PLAYED, PREDICTIONS
from guesswhat_jax.metrics.intervals import paired_gain
from input_pipeline.dataset import Dataset
from input_pipeline.storage import files

_BASELINES = ("questioner", "control")


def gather_results(
    evaluations: Mapping[tuple[str, str], Path], dataset: Dataset, scripted: bool
) -> dict[str, Any]:
    """`evaluations` holds the folder of each (stage, evaluation)."""
    scores: dict[str, dict[str, Any]] = {}
    for (stage, title), folder in evaluations.items():
        scores.setdefault(stage, {})[title] = files.read_json(folder / METRICS)
    played = {
        stage: folder for (stage, title), folder in evaluations.items() if title == "new_games"
    }
    gains = [
        {
            "stage": stage,
            "over": baseline,
            **paired_gain(_hits(played[stage]), _hits(played[baseline])),
        }
        for stage in played
        for baseline in _BASELINES
        if stage not in _BASELINES and baseline in played
    ]
    shown = played.get("spiel") or next(iter(played.values()), None)
    return {
        "dialogues": "scripted" if scripted else "given",
        "data": dataset.fingerprint,
        "regions": dataset.manifest["regions"],
        "scores": scores,
        "gameplay_gains": gains,
        "policy_gains": {
            stage: paired_gain(_hits(folder), _hits(evaluations[stage, "short_greedy"]))
            for (stage, title), folder in evaluations.items()
            if title == "short_information_gain"
        },
        "sample_game": shown and _sample_game(shown / PLAYED),
    }


def ensemble_tables(
    scores: Mapping[str, Any], titles: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """The ensembles that ran, under the config's titles or else all under one."""
    ensembles = [stage for stage in scores if "ensemble" in scores[stage].get("test", {})]
    tables = {title: [s for s in stages if s in ensembles] for title, stages in titles.items()}
    return {
        title: stages for title, stages in (tables or {"Ensembles": ensembles}).items() if stages
    }


def _hits(folder: Path) -> np.ndarray:
    rows = (json.loads(text) for _, text in files.read_lines(folder / PREDICTIONS))
    return np.array([row["guess_id"] == row["target_id"] for row in rows])


def _sample_game(path: Path) -> dict[str, Any]:
    """The first game with a few turns, won or lost."""
    games = [json.loads(text) for _, text in islice(files.read_lines(path), 50)]
    return next((game for game in games if 3 <= len(game["qas"]) <= 6), games[0])
