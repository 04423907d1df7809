"""Times what users wait for: each command, and each call of an agent.

python -m benchmarks.waits STUDY SCENES [--photographs FOLDER]

STUDY is a finished `quickstart` or `scenes_small`, and SCENES a COCO instances file. FOLDER holds
`images` and `instances_valid.json`. Each command runs twice, with an empty cache of compiled
programs and then with the cache that it left.
"""

import argparse
import functools
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import guesswhat_jax

_SPLITS = ("train", "valid", "test")
_GAMES_AT_ONCE, _DETECTED = 500, 32


def commands(
    study: Path, scenes: Path, photographs: Path | None, out: Path
) -> dict[str, list[Any]]:
    """By title. Each writes in `out`, where later ones find its files."""
    games = {split: study / "games" / f"{split}.jsonl.gz" for split in _SPLITS}
    oracle = ["--config", "oracle", f"--config.data={study / 'data'}", "--config.model.size=small"]
    one_step = [*oracle, "--config.train.steps=1", "--config.train.validation_games=100"]
    evaluate = ["eval", "--workdir", study / "questioner", "--out"]
    informed = ["--policy", "information_gain", "--answer_model", study / "answer_model"]
    scored, splits = out / "eval" / "predictions.jsonl", [f"--{s}={games[s]}" for s in _SPLITS]
    timed: dict[str, list[Any]] = {
        "configs": ["configs"],
        "experiment --dry_run": ["experiment", "--config", "spiel_paper", "--dry_run"],
        "generate": ["generate", "--scenes", scenes, "--out", out / "games.jsonl.gz"],
        "inspect": ["inspect", games["train"]],
        "prepare": ["prepare", *splits, "--out", out / "data"],
        "train, one step": ["train", *one_step, "--workdir", out / "run"],
        "sweep, two such runs": [
            "sweep",
            *one_step,
            "--row",
            "--seeds=2",
            "--workdir",
            out / "rows",
        ],
        "eval": [*evaluate, out / "eval"],
        "eval --play": [*evaluate, out / "play", "--play"],
        "the same, by information gain": [*evaluate, out / "informed", "--play", *informed],
        "score": ["score", "--gold", games["test"], "--predictions", scored, "--successful"],
        "report": [
            "report",
            study / "questioner",
            "--evaluations",
            out / "play",
            "--out",
            out / "r.html",
        ],
        "serve, until it listens": [
            "serve",
            "--workdir",
            study / "questioner",
            "--port=0",
            "--scenes",
            scenes,
            "--out",
            out / "played.jsonl",
        ],
        "export": ["export", "--workdir", study / "questioner", "--out", out / "agent"],
    }
    if not (study / "answer_model").exists():
        del timed["the same, by information gain"]
    if photographs:
        files = [
            "--scenes",
            photographs / "instances_valid.json",
            "--images",
            photographs / "images",
        ]
        model = ["--model", "microsoft/resnet-50", "--crop_size=96"]
        timed["extract"] = ["extract", *files, *model, "--out", out / "features"]
        (few := out / "photographs").mkdir()
        for path in sorted((photographs / "images").iterdir())[:_DETECTED]:
            shutil.copy(path, few)
        timed[f"detect, {_DETECTED} photographs"] = [
            "detect",
            "--images",
            few,
            "--out",
            out / "found",
        ]
    return timed


def run(arguments: list[Any], cache: Path) -> None:
    """A server is stopped once it gives its address."""
    command = [sys.executable, "-m", "guesswhat_jax", *map(str, arguments)]
    cached = {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    }
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    log = ""
    with subprocess.Popen(command, env=os.environ | cached, **pipes) as process:
        for line in process.stdout or ():
            log += line
            if arguments[0] == "serve" and "http://" in line:
                return process.kill()
    if process.returncode:
        raise SystemExit(log)


def calls(study: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """The Python calls, on the study's test games."""
    yield "load", (load := functools.partial(guesswhat_jax.load, study / "questioner"))
    with gzip.open(study / "games" / "test.jsonl.gz") as file:
        games = [json.loads(line) for line in file][:_GAMES_AT_ONCE]
    agent, opening = load(), [game | {"qas": game["qas"][:1]} for game in games]
    for title, given in (("one game", opening[0]), (f"{len(games)} games", opening)):
        asked = "is it red?" if isinstance(given, dict) else ["is it red?"] * len(given)
        yield f"ask, {title}", functools.partial(agent.ask, given)
        yield f"answer, {title}", functools.partial(agent.answer, given, asked)
        yield f"guess, {title}", functools.partial(agent.guess, given)
        yield f"encode, {title}", functools.partial(agent.encode, given)
    yield f"play, {len(games)} games", lambda: guesswhat_jax.play(agent, agent, games)


def seconds(function: Callable[..., object], *arguments: Any) -> str:
    start = time.perf_counter()
    function(*arguments)
    return f"{time.perf_counter() - start:.3g}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--photographs", type=Path)
    flags = parser.parse_args()
    print("| Seconds | First | Again |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2)]
        first, again = (commands(flags.study, flags.scenes, flags.photographs, f) for f in folders)
        for title in first:
            cache = Path(tempfile.mkdtemp(dir=scratch))
            times = (seconds(run, each[title], cache) for each in (first, again))
            print(f"| `{title}` | {' | '.join(times)} |", flush=True)
    for title, call in calls(flags.study):
        print(f"| `{title}` | {seconds(call)} | {seconds(call)} |", flush=True)
