"""One function per command. Each imports what it needs, so that no command waits for another's."""

import functools
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _later(home: str, within: str = "guesswhat_jax.") -> Callable[..., Any]:
    return lambda *given, **flags: pkgutil.resolve_name(within + home)(*given, **flags)


def _run_or_plan(
    run: str,
    plan: str,
    config: str,
    overrides: list[str],
    workdir: Path,
    dry_run: bool,
    devices: Any,
) -> Any:
    settings = _later("api.settings:load_config")(config, overrides)
    return _later(plan)(settings, devices) if dry_run else _later(run)(settings, workdir)


run_train = functools.partial(_run_or_plan, "api.training:train", "api.dry_run:dry_run")
run_experiment = functools.partial(
    _run_or_plan, "experiments.experiment:run_experiment", "api.dry_run:dry_run_experiment"
)
run_inspect = _later("input_pipeline.inspection:inspect", within="")
run_generate = _later("api.generation:generate")
run_detect = _later("api.detection:detect")
run_export = _later("api.export:export")
run_extract = _later("api.extraction:extract")
run_score = _later("api.outside_predictions:score_predictions")
run_serve = _later("api.serving:serve")
run_report = _later("api.report:write_report")


def run_sweep(config: str, overrides: list[str], rows: list[list[str]], **flags: Any) -> str:
    """Returns the sweep's table."""
    settings = _later("api.settings:load_config")(config, overrides)
    return _later("experiments.sweep:sweep")(settings, rows, **flags)["table"]


def run_configs(config: str | None, overrides: list[str]) -> Any:
    """Returns the list of configs, or one config resolved."""
    if config is None:
        return _later("api.settings:list_configs")()
    settings = _later("api.settings:load_config")(config, overrides)
    return _later("lifecycle.planning:resolved_config")(settings)


def run_eval(**flags: Any) -> Any:
    """Returns the main metrics."""
    return _headlines(_later("api.evaluation:evaluate")(**flags))


def _headlines(metrics: dict[str, Any]) -> dict[str, Any]:
    """Without the long breakdowns, which are in the file."""
    return {
        key: _headlines(value) if isinstance(value, dict) else value
        for key, value in metrics.items()
        if not str(key).startswith(("by_", "calibration", "risk_coverage"))
    }


def run_prepare(
    out: Path,
    features: list[Path],
    candidate_features: list[Path],
    feature_source: str | None,
    max_regions: int | None,
    only_images_of: list[Path] | None,
    **game_files: Path,
) -> Any:
    """Returns the new dataset's manifest, with its labels counted."""
    from input_pipeline.features.formats.opening import open_features
    from input_pipeline.features.trimming import Trimming
    from input_pipeline.prepare import prepare

    opener = functools.partial(open_features, features, candidate_features, feature_source)
    manifest = prepare(game_files, opener, out, Trimming(max_regions, only_images_of))
    for splits, count in manifest["images_in_two_splits"].items():
        print(f"warning: {count} images are in both {splits}", file=sys.stderr)
    return manifest | {"labels": len(manifest["labels"])}
