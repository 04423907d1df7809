"""A Questioner's own copies of its Oracle and its answer model."""

from pathlib import Path

from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.runs.exports import WEIGHTS
from guesswhat_jax.runs.run import ANSWER_MODEL, CONFIG, ORACLE, RECORD, TOKENIZER, Run
from guesswhat_jax.training import checkpoints
from input_pipeline import locations
from input_pipeline.errors import InputError
from input_pipeline.locations import location
from input_pipeline.storage import files

_FILES = (CONFIG, TOKENIZER, RECORD)


def oracle_folder(config: ConfigDict) -> Path | None:
    """Returns the Oracle that a new run is to play with, if it has one."""
    inherited = location(config.init.run) / ORACLE
    if config.oracle:
        return location(config.oracle)
    return inherited if config.init.run and inherited.is_dir() else None


def require_room(run: Run, is_new: bool) -> None:
    """Refuses a folder in which the copies would overwrite something else."""
    for place, source in _to_replace(run, is_new).items():
        if source and place.exists() and not _is_only_a_copy(place):
            raise UsageError(f"{place} holds more than a run's copy, and would be overwritten")


def copy(run: Run, is_new: bool) -> None:
    """Copies into a run's folder all that its Oracle and its answer model need to predict."""
    for place, source in _to_replace(run, is_new).items():
        if place.exists() and _is_only_a_copy(place):
            locations.remove_folder(place)
        if source:
            with files.replacing(place) as partial:
                for best in Run.open(source).weight_files:
                    locations.copy(best, partial.joinpath(*best.parts[len(source.parts) :]))
                for name in _FILES:
                    locations.copy(source / name, partial / name)


def _to_replace(run: Run, is_new: bool) -> dict[Path, Path | None]:
    """Each copy's place and source. Training never reads the answer model, so it may change."""
    sources = {ORACLE: oracle_folder(run.config)} if is_new else {}
    if (answer_model := answer_model_folder(run)) or (is_new and not run.config.answer_model):
        sources[ANSWER_MODEL] = answer_model
    return {
        run.folder / name: source
        for name, source in sources.items()
        if not (source and _same_agent(source, run.folder / name))
    }


def _is_only_a_copy(place: Path) -> bool:
    """Whole, or cut short. A run that was trained there has a log and its latest checkpoints."""
    if not place.is_dir() or (place / checkpoints.LATEST).exists():
        return False
    return {path.name for path in place.iterdir()} <= {*_FILES, WEIGHTS, "checkpoints", "groups"}


def _same_agent(source: Path, place: Path) -> bool:
    try:
        return Run.open(source).identity == Run.open(place).identity
    except (UsageError, InputError):  # There is no copy, or it was cut short.
        return False


def answer_model_folder(run: Run) -> Path | None:
    """Returns the one to copy. A resumed run has its own copy, so the original may be gone."""
    if not (given := run.config.answer_model):
        return None
    gone = not location(given).exists() and (run.folder / ANSWER_MODEL).exists()
    return None if gone else location(given)
