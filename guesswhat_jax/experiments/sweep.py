"""Trains one stage under several settings and seeds, and compares them on validation data."""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.api.request import Request
from guesswhat_jax.api.settings import load_config
from guesswhat_jax.api.training import train
from guesswhat_jax.errors import UsageError, callers_mistakes
from guesswhat_jax.experiments.evaluations import EVALUATIONS, evaluate_once
from guesswhat_jax.lifecycle.planning import resolve_without_data
from guesswhat_jax.plugins import STAGES
from guesswhat_jax.report.tables.table import Table
from guesswhat_jax.runs.folder_lock import only_writer
from guesswhat_jax.runs.outputs import Outputs
from guesswhat_jax.scoring.evaluation_files import METRICS
from guesswhat_jax.settings.config import flatten
from guesswhat_jax.settings.overrides import Overrides
from guesswhat_jax.settings.stage import checked_copy
from guesswhat_jax.stages.stage import open_stage
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline.dataset import Dataset
from input_pipeline.locations import AnyPath, location
from input_pipeline.storage import files

_SEEDS = ("seed", "schedule_seed")
_FILES = ("sweep.md", "sweep.csv", "sweep.tex", "sweep.json")


@callers_mistakes()
def sweep(
    config: AnyPath | ConfigDict, overrides: Sequence[Overrides], workdir: AnyPath, seeds: int = 1
) -> dict[str, Any]:
    """Trains a run for each item of `overrides` and each seed. Returns what `sweep.json` holds.

    An item is what `load_config` takes, such as ["train.learning_rate=1e-3"]. Runs that differ
    only in their seed share a row. Run again, a sweep trains only what it lacks.
    """
    configs, folder = _configs(config, overrides, seeds), location(workdir)
    settings = [flatten(each) for each in configs]
    keys = dict.fromkeys(key for each in settings for key in each if key not in _SEEDS)
    varied = [key for key in keys if any(s.get(key) != settings[0].get(key) for s in settings)]
    runs = {folder / _name(each): c for each, c in zip(settings, configs, strict=True)}
    plays = all(each.train.select_on == "gameplay" for each in configs)
    outputs = Outputs(folder, ".sweep.json", list)
    scores = defaultdict[str, dict[str, float]](dict)
    with only_writer(folder):
        outputs.require_free(_FILES)
        for run, each in runs.items():
            train(each, run)
            stage, out = open_stage(run), folder / EVALUATIONS / run.name / "valid"
            evaluate_once(stage, Request(split="valid", play=plays), out)
            for task, (score, _) in stage.headlines(files.read_json(out / METRICS)).items():
                values = {key: flatten(each).get(key) for key in varied}
                scores[json.dumps([values, task])][run.name] = score
        rows = [_row(row, by_run) for row, by_run in scores.items()]
        table = _table(rows, varied, {open_stage(run).run.record["data"][:8] for run in runs})
        results = {"split": "valid", "rows": rows, "table": table.as_text()}
        texts = table.as_markdown(), table.as_csv(), f"{table.as_latex()}\n"
        contents = [*(text.encode() for text in texts), files.as_json(results)]
        on_first_host(outputs.replace)(dict(zip(_FILES, contents, strict=True)))
    return results


def _configs(config: Any, overrides: Sequence[Overrides], seeds: int) -> list[ConfigDict]:
    """All are checked before any is trained."""
    if not (isinstance(overrides, list | tuple) and overrides):
        raise UsageError("a sweep needs a list of overrides, with an item for each row")
    if type(seeds) is not int or seeds < 1:
        raise UsageError("seeds must be a whole number of at least 1")
    configs = [each for item in overrides for each in _seeded(load_config(config, item), seeds)]
    for each in configs:
        STAGES.find(each.task).check_inputs(each)
        if each.data:  # Or else `train` says that it is needed.
            Dataset(location(each.data))
    return configs


def _seeded(config: ConfigDict, seeds: int) -> Iterator[ConfigDict]:
    resolve_without_data(checked_copy(config))  # It refuses settings that do not work together.
    for number in range(seeds):
        seeded = checked_copy(config)
        seeded.seed += number * seeded.members  # So that no two runs share a member.
        seeded.schedule_seed += number
        yield seeded


def _name(settings: dict[str, Any]) -> str:
    """It depends on nothing but the run's own settings, so that more rows can be added later."""
    task = re.sub(r"\W", "_", settings["task"])
    return f"{task}-{files.digest(settings)[:8]}-seed_{settings['seed']}"


def _row(described: str, by_run: dict[str, float]) -> dict[str, Any]:
    settings, task = json.loads(described)
    scores = list(by_run.values())
    deviation = statistics.stdev(scores) if scores[1:] else None
    summary = {"mean": statistics.fmean(scores), "deviation": deviation, "seeds": len(scores)}
    return {"settings": settings, "task": task, **summary, "runs": by_run}


def _table(rows: Sequence[dict[str, Any]], varied: Sequence[str], data: set[str]) -> Table:
    cells = [
        (*map(str, r["settings"].values()), r["task"], r["mean"], r["deviation"], r["seeds"])
        for r in rows
    ]
    note = (
        f"Scores in percent on the validation split of the data {', '.join(sorted(data))}, which "
        "also selected the checkpoints. The deviation is the sample's, over seeds."
    )
    return Table("Sweep", (*varied, "task", "mean", "deviation", "seeds"), cells, note)
