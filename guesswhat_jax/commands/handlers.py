"""One function per command. Each imports what it needs, so that no command waits for another's."""

from pathlib import Path
from typing import Any

from guesswhat_jax.errors import UsageError


def run_experiment(config: str, overrides: list[str], workdir: Path) -> str:
    from guesswhat_jax.api.settings import load_config

    settings = load_config(config, overrides)
    from guesswhat_jax.api import experiment
    from guesswhat_jax.commands.summary import describe

    return describe(experiment.run_experiment(settings, workdir))


def run_train(config: str, overrides: list[str], workdir: Path | None, dry_run: bool) -> Any:
    from guesswhat_jax.api.settings import load_config

    settings = load_config(config, overrides)
    from guesswhat_jax.api import training

    if dry_run:
        return training.dry_run(settings)
    if workdir is None:
        raise UsageError("give the run folder: --workdir RUN")
    return training.train(settings, workdir)


def run_eval(workdir: Path, out: Path, **flags: Any) -> Any:
    from guesswhat_jax.api.evaluation import evaluate
    from guesswhat_jax.api.request import Request

    return evaluate(workdir, out, Request(**flags))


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
    **game_files: Path,
) -> Any:
    from input_pipeline.prepare import prepare
    from input_pipeline.region_files import open_feature_files

    by_role = {"detections": features, "candidates": candidate_features}
    sources = {
        role: open_feature_files(paths, feature_source) for role, paths in by_role.items() if paths
    }
    manifest = prepare(game_files, sources, out)
    return manifest | {"labels": len(manifest["labels"])}
