"""A whole study, stage by stage. Run again, it goes on from where it stopped."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from configs._stage import stage
from guesswhat_jax.api.evaluation import METRICS, evaluate
from guesswhat_jax.api.experiment_data import HELD_OUT, TOY_QUESTIONS, experiment_dataset
from guesswhat_jax.api.folder_lock import only_writer
from guesswhat_jax.api.paper_tables import as_markdown, paper_tables
from guesswhat_jax.api.report import write_report
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.results import ensemble_tables, gather_results
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import check_experiment, own_copy
from guesswhat_jax.api.training import train
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training.hosts import anyone, on_first_host
from input_pipeline import files, tdiuc
from input_pipeline.files import plain_or_gzipped
from input_pipeline.games import read_games
from input_pipeline.locations import location
from input_pipeline.regions import RegionSource

logger = logging.getLogger(__name__)

REPORT = "report.html"
_SHORT_GAME = 5  # The questions that policies get when they are compared.
# The evaluations of stages that only serve others.
_FEWER = {"control": {"new_games": Request(play=True)}, "answer_model": {}}


def run_experiment(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """Returns what it writes to `results.json`."""
    check_experiment(config)
    for name in config.stages:
        if "glove" in config[name].get("candidates", "") and not Path(config[name].glove).is_file():
            raise UsageError(f"{name} needs a file of GloVe vectors: set its glove")
    with only_writer(workdir):
        dataset = experiment_dataset(config, workdir)
        _check_extra_inputs(config, dataset.regions)
        stages = {name: _placed(name, config, workdir, dataset.folder) for name in config.stages}
        for name, settings in list(stages.items()):
            if "" in (settings.get("tdiuc"), settings.get("attributes")):
                logger.info("skipping %s, which was given no questions or attributes", name)
                del stages[name]
        steps = {
            name: train(settings, workdir / name)["steps"] for name, settings in stages.items()
        }
        if config.control:
            stages["control"] = _control(
                stages["spiel"], Run.open(workdir / "spiel"), steps["spiel"]
            )
            train(stages["control"], workdir / "control")

        evaluations = {}
        for name in stages:
            run = Run.open(workdir / name)
            requests = _requests(config, run, workdir) if name not in _FEWER else _FEWER[name]
            for title, request in requests.items():
                evaluations[name, title] = workdir / "evaluations" / name / title
                _evaluate_once(run, request, evaluations[name, title])
        results = gather_results(evaluations, dataset, scripted=config.source != "data")
        results["tables"] = ensemble_tables(results["scores"], config.tables.to_dict())
        if config.paper_tables:
            results["paper_tables"] = paper_tables(
                results["scores"], dataset.manifest["splits"]["test"]
            )
        _write_results(results, workdir)
        if anyone(not (workdir / REPORT).exists()):
            logger.info("writing the report")
            write_report([workdir / name for name in stages], workdir / REPORT)
    return results


@on_first_host
def _write_results(results: dict[str, Any], workdir: Path) -> None:
    path = workdir / "results.json"
    if not path.exists() or files.digest(files.read_json(path)) != files.digest(results):
        (workdir / REPORT).unlink(missing_ok=True)
    if "paper_tables" in results:
        files.write_lines(workdir / "tables.md", as_markdown(results["paper_tables"]))
    files.write_json(path, results)


def _check_extra_inputs(config: ConfigDict, regions: RegionSource) -> None:
    """So that a broken file or an image without features is found before training, not after."""
    for path in (*map(Path, config.evaluation.games), *_compguesswhat_files(config).values()):
        scenes = [game.scene for game in read_games(path)]
        for store in regions.stores.values():
            store.rows(scenes, path)
    if config.get("tdiuc"):
        for scenes in tdiuc.read_images(location(config.tdiuc)).values():
            if "detections" in regions.stores:
                regions.stores["detections"].rows(scenes, config.tdiuc)


def _placed(name: str, config: ConfigDict, workdir: Path, data: Path) -> ConfigDict:
    settings = own_copy(config[name])
    if config.source == "built_in" and settings.get("tdiuc") == "":
        settings.tdiuc = str(workdir / TOY_QUESTIONS)
    settings.data = str(data)
    for parent, key in ((settings, "oracle"), (settings, "answer_model"), (settings.init, "run")):
        if parent.get(key) in config.stages:
            parent[key] = str(workdir / parent[key])
    if settings.get("answer_model") == "answer_model":  # A stage that was left out.
        settings.answer_model = ""
    return settings


def _control(settings: ConfigDict, spiel: Run, steps: int) -> ConfigDict:
    """SPIEL without self-play: the same start, steps, rates and selection, on gold dialogues."""
    control = stage("questioner")
    control.update(
        {key: value for key, value in settings.to_dict().items() if key not in ("task", "spiel")}
    )
    lengths = {key: spiel.config.train[key] for key in ("schedule_steps", "validate_every")}
    control.train.update(steps=steps, patience=0, **lengths)
    control.answer_model = ""
    control.schedule_seed += 1  # Or it would replay the supervised run's first batches.
    control.seed += 1
    return control


def _requests(config: ConfigDict, run: Run, workdir: Path) -> dict[str, Request]:
    requests = {"test": Request()}
    if config.source != "data" and (run.is_oracle or run.guesses):
        requests["held_out_phrasings"] = Request(
            games=workdir / HELD_OUT, sample=config.evaluation.sample
        )
    if run.guesses:
        for number, path in enumerate(config.evaluation.games, start=1):
            requests[f"file_{number}"] = Request(games=location(path))
    if run.asks:
        requests["new_games"] = Request(play=True)
        requests["new_objects"] = Request(
            play=True, new_objects=True, sample=config.evaluation.sample
        )
        if run.config.answer_model:
            turns = min(_SHORT_GAME, run.config.max_turns)
            for policy in ("greedy", "information_gain"):
                requests[f"short_{policy}"] = Request(
                    play=True, policy=policy, max_turns=turns, sample=config.evaluation.sample
                )
        for title, path in _compguesswhat_files(config).items():
            requests[title] = Request(games=path, play=True)
    return requests


def _compguesswhat_files(config: ConfigDict) -> dict[str, Path]:
    if not (folder := config.evaluation.compguesswhat):
        return {}
    parts = {"compguesswhat": "test", "near_domain": "nd_test", "out_of_domain": "od_test"}
    return {
        title: plain_or_gzipped(Path(folder, f"compguesswhat.{part}.jsonl"))
        for title, part in parts.items()
    }


def _evaluate_once(run: Run, request: Request, out: Path) -> None:
    games = request.games and files.checksum(request.games)
    asked = dataclasses.asdict(request) | {"games": games, "run": run.identity}
    stamp = out / "request.json"
    done = stamp.exists() and (out / METRICS).exists() and files.read_json(stamp) == asked
    if anyone(not done):
        evaluate(run.folder, out, request)
        on_first_host(files.write_json)(stamp, asked)
