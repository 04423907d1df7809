"""The files in an evaluation's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from guesswhat_jax.runs.outputs import Outputs, json_with
from guesswhat_jax.scoring.scored import Scored
from input_pipeline.storage import files

METRICS, PREDICTIONS, PLAYED = "metrics.json", "predictions.jsonl", "played_games.jsonl"
OFFICIAL_ANSWERS = "predictions.json"
_OLDER_STAMP = "request.json"


def evaluation_outputs(folder: Path) -> Outputs:
    """Returns the files that an evaluation has written in a folder."""

    def recognise() -> list[str]:
        if not (metrics := stored_metrics(folder)):
            return []
        stamp = [_OLDER_STAMP] * bool(json_with(folder / _OLDER_STAMP, "run", "new_objects"))
        return file_names("dialogue" in metrics, [OFFICIAL_ANSWERS] * ("a_mpt" in metrics) + stamp)

    return Outputs(folder, ".evaluation.json", recognise)


def stored_metrics(folder: Path) -> dict[str, Any] | None:
    """Returns a folder's metrics, or None unless `eval` wrote them."""
    metrics = json_with(folder / METRICS, "task", "protocol")
    protocol = metrics and metrics["protocol"]
    return metrics if isinstance(protocol, dict) and protocol.keys() >= {"run", "regions"} else None


def is_an_experiments(folder: Path) -> bool:
    """Tells whether an experiment asked for this evaluation, and not its user."""
    return bool(evaluation_outputs(folder).stamp or json_with(folder / _OLDER_STAMP, "new_objects"))


def file_names(play: bool, more: Sequence[str] = ()) -> list[str]:
    """Returns the names that an evaluation will write."""
    return [PREDICTIONS, *[PLAYED] * play, *more, METRICS]


def file_contents(metrics: dict[str, Any], scored: Scored) -> dict[str, bytes]:
    """Returns them by name, with the metrics last, since they vouch for the rest."""
    lines = {PREDICTIONS: scored.predictions, **scored.files}
    contents = {name: files.as_json_lines(rows) for name, rows in lines.items()}
    return contents | {METRICS: files.as_json(metrics)}
