"""One function per command. Each imports what it needs, so that no command waits for another's."""

import functools
import sys
from pathlib import Path
from typing import Any


def run_experiment(
    config: str, overrides: list[str], workdir: Path, dry_run: bool, devices: int | None
) -> Any:
    from guesswhat_jax.api.settings import load_config

    settings = load_config(config, overrides)
    if dry_run:
        from guesswhat_jax.api.dry_run import dry_run_experiment

        return dry_run_experiment(settings, devices)
    from guesswhat_jax.api import experiment
    from guesswhat_jax.commands.summary import describe

    results = experiment.run_experiment(settings, workdir)
    return f"{describe(results)}\n\nThe report is {workdir / experiment.REPORT}"


def run_train(
    config: str, overrides: list[str], workdir: Path, dry_run: bool, devices: int | None
) -> Any:
    from guesswhat_jax.api.settings import load_config

    settings = load_config(config, overrides)
    if dry_run:
        from guesswhat_jax.api.dry_run import dry_run as sizes

        return sizes(settings, devices)
    from guesswhat_jax.api.training import train

    return train(settings, workdir)


def run_eval(workdir: Path, out: Path, **flags: Any) -> Any:
    from guesswhat_jax.api.evaluation import evaluate
    from guesswhat_jax.api.request import Request
    from guesswhat_jax.commands.summary import headlines

    return headlines(evaluate(workdir, out, Request(**flags)))


def run_inspect(file: Path) -> Any:
    from input_pipeline.inspection import inspect

    return inspect(file)


def run_generate(**flags: Any) -> Any:
    from guesswhat_jax.api.generation import generate

    return generate(**flags)


def run_prepare(
    out: Path,
    features: list[Path],
    candidate_features: list[Path],
    feature_source: str | None,
    max_regions: int | None,
    only_images_of: list[Path] | None,
    **game_files: Path,
) -> Any:
    from input_pipeline.features.formats.opening import open_features
    from input_pipeline.features.trimming import Trimming
    from input_pipeline.prepare import prepare

    opener = functools.partial(open_features, features, candidate_features, feature_source)
    manifest = prepare(game_files, opener, out, Trimming(max_regions, only_images_of))
    for splits, count in manifest["images_in_two_splits"].items():
        print(f"warning: {count} images are in both {splits}", file=sys.stderr)
    return manifest | {"labels": len(manifest["labels"])}


def run_extract(**flags: Any) -> Any:
    from guesswhat_jax.api.extraction import extract

    return extract(**flags)


def run_score(**flags: Any) -> Any:
    from guesswhat_jax.api.score import score

    return score(**flags)


def run_report(**flags: Any) -> Any:
    from guesswhat_jax.api.report import write_report

    return write_report(**flags)


def run_serve(**flags: Any) -> None:
    from guesswhat_jax.api.serving import open_server

    open_server(**flags).run()
