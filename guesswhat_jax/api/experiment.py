"""A whole study, stage by stage. Run again, it does only what is missing or out of date."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.api.evaluation_files import evaluation_outputs, file_names
from guesswhat_jax.api.experiment_data import experiment_dataset
from guesswhat_jax.api.experiment_evaluations import (
    EVALUATIONS,
    compguesswhat_files,
    evaluate_once,
    planned_evaluations,
    remove_dropped,
)
from guesswhat_jax.api.experiment_stages import CONTROL, check_stages, stage_settings, train_stages
from guesswhat_jax.api.folder_lock import only_writer
from guesswhat_jax.api.outputs import Outputs, json_with
from guesswhat_jax.api.paper_differences import differences
from guesswhat_jax.api.paper_tables import as_markdown, paper_tables
from guesswhat_jax.api.report import report_outputs, write_report_of
from guesswhat_jax.api.report_sources import Evaluation
from guesswhat_jax.api.results import ensemble_tables, gather_results
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import check_experiment
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.hosts import anyone, on_first_host
from input_pipeline.features.regions import RegionSource
from input_pipeline.locations import location
from input_pipeline.readers import tdiuc
from input_pipeline.readers.games import read_games
from input_pipeline.storage import files

logger = logging.getLogger(__name__)

REPORT, RESULTS, TABLES = "report.html", "results.json", "tables.md"


def run_experiment(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """Returns what it writes to `results.json`."""
    check_experiment(config)
    for name in config.stages:
        if "glove" in config[name].get("candidates", "") and not Path(config[name].glove).is_file():
            raise UsageError(f"{name} needs a file of GloVe vectors: set its glove")
    with only_writer(workdir):
        _outputs(workdir).require_free([RESULTS, *[TABLES] * config.paper_tables])
        report_outputs(workdir / REPORT).require_free([REPORT])
        dataset = experiment_dataset(config, workdir)
        _check_extra_inputs(config, dataset.regions)
        stages = stage_settings(config, workdir, dataset.folder)
        check_stages(stages, config.control, workdir, dataset)
        requests = planned_evaluations(config, stages, workdir)
        folders = {key: workdir.joinpath(EVALUATIONS, *key) for key in requests}
        for (name, title), request in requests.items():
            names = file_names(stages.get(name, {}).get("task"), request.play)
            evaluation_outputs(folders[name, title]).require_free(names)

        train_stages(stages, config.control, workdir, dataset)
        runs = {name: Run.open(workdir / name) for name in [*stages, *[CONTROL] * config.control]}
        for (name, title), request in requests.items():
            evaluate_once(runs[name], request, folders[name, title])
        remove_dropped(workdir, runs, list(folders.values()))

        results = gather_results(folders, dataset, scripted=config.source != "data")
        results["tables"] = ensemble_tables(results["scores"], config.tables.to_dict())
        if config.paper_tables:
            rounds = {name: run.spiel_round for name, run in runs.items()}
            tables = paper_tables(results["scores"], dataset.manifest["splits"]["test"], rounds)
            results["paper_tables"] = tables
            results["differences_from_the_paper"] = {t: differences(t, runs) for t in tables}
        _write_results(results, workdir)
        _write_report_once(results, runs, folders, workdir / REPORT)
    return results


def _outputs(workdir: Path) -> Outputs:
    def recognise() -> list[str]:
        results = json_with(workdir / RESULTS, "scores", "gameplay_gains")
        return [RESULTS, *[TABLES] * ("paper_tables" in results)] if results else []

    return Outputs(workdir, ".experiment.json", recognise)


@on_first_host
def _write_results(results: dict[str, Any], workdir: Path) -> None:
    contents = {}
    if "paper_tables" in results:
        lines = as_markdown(results["paper_tables"], results["differences_from_the_paper"])
        contents[TABLES] = "\n".join([*lines, ""]).encode()
    _outputs(workdir).replace(contents | {RESULTS: files.as_json(results)})


def _write_report_once(
    results: dict[str, Any],
    runs: dict[str, Run],
    folders: Mapping[tuple[str, str], Path],
    out: Path,
) -> None:
    # Steps that found no better checkpoint change no score, but they lengthen the curves.
    steps = [checkpoints.latest_step(group) for run in runs.values() for group in run.groups]
    stamp = files.digest([results, list(runs), steps])
    if anyone(not report_outputs(out).are_from(stamp)):
        logger.info("writing the report")
        evaluations = [Evaluation(name, runs[name], at) for (name, _), at in folders.items()]
        write_report_of(runs, evaluations, out, stamp=stamp)


def _check_extra_inputs(config: ConfigDict, regions: RegionSource) -> None:
    """So that a broken file or an image without features is found before training, not after."""
    for path in (*map(Path, config.evaluation.games), *compguesswhat_files(config).values()):
        scenes = [game.scene for game in read_games(path)]
        for store in regions.stores.values():
            store.rows(scenes, path)
    if config.get("tdiuc"):
        for scenes in tdiuc.read_images(location(config.tdiuc)).values():
            if "detections" in regions.stores:
                regions.stores["detections"].rows(scenes, config.tdiuc)
