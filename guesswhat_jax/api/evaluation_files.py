"""The files in an evaluation's folder."""

from pathlib import Path
from typing import Any

from guesswhat_jax.api.outputs import Outputs, json_with
from guesswhat_jax.api.scoring import Scored
from input_pipeline.readers.games import official_layout
from input_pipeline.storage import files

METRICS, PREDICTIONS, PLAYED = "metrics.json", "predictions.jsonl", "played_games.jsonl"
OFFICIAL_ANSWERS = "predictions.json"
_OLDER_STAMP = "request.json"


def evaluation_outputs(folder: Path) -> Outputs:
    def recognise() -> list[str]:
        if not (metrics := stored_metrics(folder)):
            return []
        stamp = [_OLDER_STAMP] * bool(json_with(folder / _OLDER_STAMP, "run", "new_objects"))
        return [*file_names(metrics["task"], metrics["task"] == "gameplay"), *stamp]

    return Outputs(folder, ".evaluation.json", recognise)


def stored_metrics(folder: Path) -> dict[str, Any] | None:
    """None unless `eval` wrote them."""
    metrics = json_with(folder / METRICS, "task", "protocol")
    protocol = metrics and metrics["protocol"]
    return metrics if isinstance(protocol, dict) and protocol.keys() >= {"run", "regions"} else None


def is_an_experiments(folder: Path) -> bool:
    """Whether an experiment asked for this evaluation, and not its user."""
    return bool(evaluation_outputs(folder).stamp or json_with(folder / _OLDER_STAMP, "new_objects"))


def file_names(task: str, play: bool) -> list[str]:
    return [PREDICTIONS, *[PLAYED] * play, *[OFFICIAL_ANSWERS] * (task == "vqa"), METRICS]


def file_contents(metrics: dict[str, Any], scored: Scored) -> dict[str, bytes]:
    writers = {
        PREDICTIONS: lambda: files.as_json_lines(scored.predictions),
        PLAYED: lambda: files.as_json_lines(map(official_layout, scored.played)),
        OFFICIAL_ANSWERS: lambda: files.as_json_lines([scored.predictions]),
        METRICS: lambda: files.as_json(metrics),
    }
    return {name: writers[name]() for name in file_names(metrics["task"], bool(scored.played))}
