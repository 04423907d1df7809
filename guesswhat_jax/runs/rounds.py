"""The files of SPIEL's rounds. Each says which run played it, and with which weights."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.spiel import Experience
from guesswhat_jax.runs.run import Run
from guesswhat_jax.runs.seen import Seen, targets_of, write_seen
from input_pipeline.records import Scene
from input_pipeline.storage import files

SEEN = ".images.gz"


def round_path(run: Run, number: int, suffix: str = ".npz") -> Path:
    """Returns one of a round's files: by default, that of its games."""
    return run.folder / "rounds" / f"{number:04}{suffix}"


def seen_in(scenes: Sequence[Scene], played: Experience) -> Seen:
    """Lists the images and targets of a round that was played on `scenes`."""
    return targets_of(zip((scenes[n] for n in played.scenes), played.targets.tolist(), strict=True))


def write_round(
    run: Run, number: int, played: Experience, weights: int, scenes: Sequence[Scene]
) -> None:
    """Stores a round's games, with a checksum of the `weights` that played them."""
    write_seen(round_path(run, number, SEEN), seen_in(scenes, played))
    player = {"run": np.array(run.record["id"]), "weights": np.array(weights)}
    with files.replacing(round_path(run, number)) as partial:
        np.savez_compressed(partial, allow_pickle=False, **played._asdict(), **player)


def read_round(run: Run, number: int) -> Experience:
    """Reads a round's games. Refuses a file that is missing, damaged or of another run."""
    arrays = _arrays(run, number)
    return Experience(*(arrays[name] for name in Experience._fields))


def was_played_with(run: Run, number: int, weights: int) -> bool:
    """Tells whether a round is stored, and was played by weights with this checksum."""
    try:
        return int(_arrays(run, number).get("weights", -1)) == weights
    except UsageError:
        return False


def _arrays(run: Run, number: int) -> dict[str, np.ndarray]:
    path = round_path(run, number)
    try:
        with files.open_bytes(path) as file, np.load(file) as archive:
            arrays = dict(archive)
    except FileNotFoundError:
        fault = "is missing"
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        fault = "is damaged"
    else:
        if arrays.get("run") == run.record["id"] or (run.has_format_1 and "run" not in arrays):
            return arrays
        fault = "is of another run"
    raise UsageError(
        f"{path} {fault}, and the weights that played it are gone: restore it from a copy, or "
        "start again in a new folder"
    )
