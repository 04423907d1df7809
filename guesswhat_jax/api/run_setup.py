"""Starts a run folder, or finds the run that it holds."""

from importlib import metadata
from pathlib import Path

from ml_collections import ConfigDict

from guesswhat_jax import __version__
from guesswhat_jax.api import companions, resuming, runs, training_images
from guesswhat_jax.api.building import recipe_of, resolve
from guesswhat_jax.api.run_inputs import (
    fixed_settings,
    label_vectors_of,
    make_paths_absolute,
    named_inputs,
    paths_from,
)
from guesswhat_jax.api.runs import Run
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline.dataset import Dataset
from input_pipeline.features.regions import RegionSource
from input_pipeline.locations import location
from input_pipeline.storage import files

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "transformers")
_WRITTEN = (runs.CONFIG, runs.TOKENIZER, runs.ORACLE, runs.ANSWER_MODEL,
            runs.LABEL_VECTORS, training_images.FILE, "checkpoints", "groups", "rounds",
            "metrics.jsonl", "summary.json", "starting_point.json")  # fmt: skip
_OF_AN_EARLIER_START = ("rounds/[0-9][0-9][0-9][0-9].*", "starting_point.json", runs.LABEL_VECTORS)


def plan_run(config: ConfigDict, dataset: Dataset, folder: Path) -> Run:
    """The run that `config` describes, not yet written. `config` is resolved in place."""
    make_paths_absolute(config)
    if has_started(folder):
        run = resuming.resumed(config, dataset, Run.open(folder))
    else:
        run = new_run(config, dataset, folder)
        if oracle := companions.oracle_folder(config):
            run.record[runs.ORACLE] = run.oracle(oracle).identity
        elif config.train.select_on == "gameplay" or config.task == "spiel":
            raise UsageError("playing needs an Oracle: --config.oracle=RUN")
    companions.check(run)
    return run


def has_started(folder: Path) -> bool:
    """Whether there is a run to resume. A folder that cannot take a new one either is refused."""
    if not runs.is_run(folder):
        if (folder / runs.RECORD).exists():
            Run.open(folder)  # Says what is wrong with its record.
        for name in _WRITTEN:
            if (folder / name).exists():
                raise UsageError(f"{folder} is not a run, and its {name} would be overwritten")
    elif checkpoints.latest_step(folder) is not None:
        return True
    elif (folder / "summary.json").exists() or (
        (folder / checkpoints.BEST).exists() and not (folder / checkpoints.LATEST).exists()
    ):
        raise UsageError(f"{folder} has no {checkpoints.LATEST} to resume from: use a new folder")
    return False


def new_run(config: ConfigDict, dataset: Dataset, folder: Path) -> Run:
    origin = Run.open(location(config.init.run)) if config.init.run else None
    resolve(config, origin.config if origin else None)
    recipe = recipe_of(config)
    # The origin's class probabilities mean its labels, whichever this data has.
    labels = origin.record["labels"] if origin else dataset.manifest["labels"]
    regions = RegionSource(labels, dataset.regions.stores).only(
        recipe.feature_roles(config, dataset)
    )
    for one, other in filter(None, (store.shared_row() for store in regions.stores.values())):
        raise UsageError(f"{dataset.folder} gives {other} the features of {one}: prepare it again")
    vectors = label_vectors_of(config, labels)
    inherits = origin and not config.tokenizer
    tokenizer = origin.tokenizer if origin and inherits else recipe.new_tokenizer(config, dataset)
    record = {
        "format_version": runs.FORMAT_VERSION,
        "data": dataset.fingerprint,
        "paths_from_here": paths_from(folder, config),
        "regions": regions.name,
        "stores": sorted(regions.stores),
        "sizes": regions.sizes,
        "confidences": origin.reads_confidences
        if origin
        else bool(regions.has_confidences and config.model.get("vlp_layout")),
        "vocabulary": tokenizer.fingerprint,
        "inputs": named_inputs(config, vectors),
        "versions": {"guesswhat-jax": __version__} | {n: metadata.version(n) for n in _LIBRARIES},
        # Whether the heads too come from init.run, so that the start is worth validating.
        "starts_trained": bool(origin and origin.asks and "oracle" in config),
        "labels": labels,
    }
    if origin:
        record |= {"starting_weights": origin.starting_weights, "spiel_round": origin.spiel_round}
        Run(folder, config, record, tokenizer).require_same_inputs(origin)
    tokenizer, outputs = recipe.adapt(config, tokenizer)
    record |= {"vocabulary": tokenizer.fingerprint, "outputs": outputs}
    return Run(folder, config, record, tokenizer, vectors)


def recipe_id(run: Run) -> str:
    """Of all that decides what its steps compute. Its schedule must have been resolved."""
    recipe = [fixed_settings(run.config), run.record["data"], run.record["inputs"]]
    return files.digest(recipe)[:12]


@on_first_host
def write_run(run: Run, dataset: Dataset) -> None:
    if is_new := checkpoints.latest_step(run.folder) is None:
        for path in [path for pattern in _OF_AN_EARLIER_START for path in run.folder.glob(pattern)]:
            path.unlink()
    run.save()
    companions.copy(run, is_new)
    if is_new or not (run.folder / training_images.FILE).exists():
        training_images.write(
            run.folder / training_images.FILE, training_images.given(run, dataset)
        )
