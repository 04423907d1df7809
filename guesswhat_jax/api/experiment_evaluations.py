"""Which evaluations an experiment has, and which of the stored ones still hold."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

from ml_collections import ConfigDict

from guesswhat_jax.api.evaluation import evaluate
from guesswhat_jax.api.evaluation_files import METRICS, evaluation_outputs, is_an_experiments
from guesswhat_jax.api.experiment_data import HELD_OUT
from guesswhat_jax.api.experiment_stages import CONTROL
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.training.hosts import anyone, on_first_host
from input_pipeline.locations import is_remote, location
from input_pipeline.storage import files
from input_pipeline.storage.files import plain_or_gzipped

EVALUATIONS = "evaluations"
_SHORT_GAME = 5  # The questions that policies get when they are compared.


def planned_evaluations(
    config: ConfigDict, stages: Mapping[str, ConfigDict], workdir: Path
) -> dict[tuple[str, str], Request]:
    """By stage and title."""
    planned = {
        (name, title): request
        for name, settings in stages.items()
        if name != "answer_model"  # It only serves another stage.
        for title, request in _requests(config, settings, workdir).items()
    }
    return planned | ({(CONTROL, "new_games"): Request(play=True)} if config.control else {})


def evaluate_once(run: Run, request: Request, out: Path) -> None:
    """Unless `out` holds this very evaluation, of these very agents, untouched."""
    agents = [run, run.oracle()] if request.play else [run]
    if request.policy == "information_gain":
        agents.append(run.answer_model())
    games = request.games and [request.games.name, files.checksum(request.games)]
    asked = dataclasses.asdict(request) | {"games": games}
    if "glove" in run.record["inputs"]:  # Labels that training never saw are looked up there.
        asked["glove"] = files.checksum(run.path("glove"))
    stamp = files.digest([asked, [agent.identity for agent in agents]])
    if anyone(not evaluation_outputs(out).are_from(stamp)):
        evaluate(run.folder, out, request, stamp)


@on_first_host
def remove_dropped(workdir: Path, stages: Collection[str], kept: Collection[Path]) -> None:
    """The evaluations of these stages that an earlier start asked for, and this one does not."""
    for name in stages:
        for metrics in list((workdir / EVALUATIONS / name).glob(f"*/{METRICS}")):
            if (folder := metrics.parent) not in kept and is_an_experiments(folder):
                evaluation_outputs(folder).replace({})
                if not is_remote(folder):
                    with contextlib.suppress(OSError):  # The user keeps something there.
                        folder.rmdir()


def compguesswhat_files(config: ConfigDict) -> dict[str, Path]:
    if not (folder := config.evaluation.compguesswhat):
        return {}
    parts = {"compguesswhat": "test", "near_domain": "nd_test", "out_of_domain": "od_test"}
    return {
        title: plain_or_gzipped(Path(folder, f"compguesswhat.{part}.jsonl"))
        for title, part in parts.items()
    }


def _requests(config: ConfigDict, stage: ConfigDict, workdir: Path) -> dict[str, Request]:
    asks = stage.task in ("questioner", "spiel")
    guesses = asks or stage.task == "guesser"
    requests = {"test": Request()}
    if config.source != "data" and (stage.task == "oracle" or guesses):
        requests["held_out_phrasings"] = Request(
            games=workdir / HELD_OUT, sample=config.evaluation.sample
        )
    if guesses:
        for number, path in enumerate(config.evaluation.games, start=1):
            requests[f"file_{number}"] = Request(games=location(path))
    if asks:
        requests["new_games"] = Request(play=True)
        requests["new_objects"] = Request(
            play=True, new_objects=True, sample=config.evaluation.sample
        )
        if stage.answer_model:
            turns = min(_SHORT_GAME, stage.max_turns)
            for policy in ("greedy", "information_gain"):
                requests[f"short_{policy}"] = Request(
                    play=True, policy=policy, max_turns=turns, sample=config.evaluation.sample
                )
        for title, path in compguesswhat_files(config).items():
            requests[title] = Request(games=path, play=True)
    return requests
