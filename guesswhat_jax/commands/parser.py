"""The flags of every command."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from guesswhat_jax import __version__
from guesswhat_jax.api.request import POLICIES, Request
from input_pipeline.records import SPLITS
from input_pipeline.scripted.phrasing import PHRASINGS

_OVERRIDE = "--config."
_FILES: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "default": []}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("guesswhat", description="GuessWhat?! agents in JAX.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_flags) in _COMMANDS.items():
        add_flags(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))

    overrides = [argument for argument in arguments if argument.startswith(_OVERRIDE)]
    for override in overrides:
        if "=" not in override:
            parser.error(f"write {override}=VALUE")
    flags = parser.parse_args([argument for argument in arguments if argument not in overrides])
    if "config" in flags:
        flags.overrides = [override.removeprefix(_OVERRIDE) for override in overrides]
    elif overrides:
        parser.error(f"{flags.command} takes no config")
    return flags


def _config(parser: argparse.ArgumentParser, examples: str) -> None:
    parser.add_argument("--config", required=True, help=f"{examples} or a Python file")
    parser.epilog = "Change any setting with --config.KEY=VALUE."


def _experiment(parser: argparse.ArgumentParser) -> None:
    _config(parser, "quickstart, scenes_small, spiel_paper, ensembles_paper")
    parser.add_argument("--workdir", type=Path, required=True, help="for data, runs and results")


def _train(parser: argparse.ArgumentParser) -> None:
    _config(parser, "oracle, questioner, spiel, vqa, probe, vlstm_guesser, lxmert_guesser")
    parser.add_argument("--workdir", type=Path, help="the run folder; an existing run resumes")
    parser.add_argument("--dry_run", action="store_true", help="print sizes, and train nothing")


def _eval(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", type=Path, required=True, help="the run folder")
    add("--out", type=Path, required=True, help="the folder for scores and predictions")
    add("--split", choices=SPLITS, help="of the run's data (default: test)")
    add("--games", type=Path, help="a games file to score instead, whole")
    add("--data", type=Path, help="a prepared dataset, if not where the run left it")
    add(
        "--all_statuses",
        action="store_true",
        help="also read failed, incomplete and long dialogues",
    )
    add("--labels", type=Path, help="a VQA run's TDIUC or a probe's attributes, if they moved")
    add("--sample", type=int, help="score a seeded sample of this many games")
    add("--seed", type=int, default=Request.seed)
    add("--batch_size", type=int)
    add = parser.add_argument_group("playing").add_argument
    add("--play", action="store_true", help="play the games instead of reading their dialogues")
    add("--new_objects", action="store_true", help="one random target per training image")
    add("--max_turns", type=int, help="the most questions in a game (default: the run's)")
    add("--policy", choices=POLICIES, help="how questions are decoded (default: greedy)")
    add("--top_p", type=float, default=Request.top_p, help="for nucleus (default: %(default)s)")
    add("--oracle", type=Path, help="an Oracle's run (default: the Questioner's own)")


def _inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="games, COCO instances, features or a dataset")


def _generate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--scenes", type=Path, required=True, help="a COCO instances file")
    add("--out", type=Path, required=True, help="the games file; gzipped if it ends in .gz")
    add("--images", type=Path, help="a folder of its photographs, to ask about colours")
    add("--games_per_image", type=int, default=2, help="(default: %(default)s)")
    add("--seed", type=int, default=0)
    add("--phrasings", choices=PHRASINGS, default="all", help="train and held_out share none")
    add("--unseen", nargs="+", default=[], metavar="CATEGORY", help="to keep out of training")
    add("--images_with", choices=("none", "some", "only"), help="how much of an image is unseen")


def _prepare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    for split in SPLITS:
        add(f"--{split}", type=Path, required=True, help="a games file")
    add("--out", type=Path, required=True, help="the new dataset's folder")
    add("--features", **_FILES, help="TSV, h5 or npz files, or folders of them")
    add("--candidate_features", **_FILES, help="features of the gold boxes, if there are any")
    add("--feature_source", help="names the detector, so that runs accept its other files")


def _extract(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--scenes", **_FILES, required=True, help="games, COCO instances or detection results")
    add("--images", type=Path, required=True, help="the folder of photographs")
    add("--out", type=Path, required=True, help="the features' folder; an unfinished one resumes")
    add("--model", default="microsoft/resnet-152", help="hub name or folder (default: %(default)s)")
    add("--crop_size", type=int, default=224, help="in pixels (default: %(default)s)")


def _score(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--gold", type=Path, required=True, help="TDIUC annotations, or games")
    add("--predictions", type=Path, required=True, help="a JSON list, or JSON lines")
    add("--answer_key", type=Path, help="TDIUC's, to score as its official script does")
    add("--successful", action="store_true", help="of the games, only the successful ones")
    add("--most_turns", type=int, help="of the games, only those with at most this many turns")


_COMMANDS = {
    "experiment": ("Run a whole study, stage by stage.", _experiment),
    "train": ("Train one stage.", _train),
    "eval": ("Score a run on dialogues, or let it play.", _eval),
    "inspect": ("Check a file and say what it holds.", _inspect),
    "generate": ("Write scripted games for COCO-style scenes.", _generate),
    "prepare": ("Turn games and features into a dataset to train on.", _prepare),
    "extract": ("Compute ResNet features of photographs and their boxes.", _extract),
    "score": ("Score anyone's predictions.", _score),
}
