"""A run folder, opened. It holds all that its agent needs, and can be moved."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.runs import exports
from guesswhat_jax.runs.outputs import json_with
from guesswhat_jax.tasks.task import Architecture, Params, parameter_shapes
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.vision.new_features import stores_for
from input_pipeline.dataset import MANIFEST, Dataset
from input_pipeline.features.regions import ANNOTATED_BOXES, RegionSource
from input_pipeline.locations import location, resolved
from input_pipeline.records import Scene
from input_pipeline.storage import files
from input_pipeline.text.wordpiece import WordPiece
from input_pipeline.text.words import Words

FORMAT_VERSION = 2
RECORD, CONFIG, TOKENIZER, ORACLE = "run.json", "config.json", "tokenizer.json", "oracle"
ANSWER_MODEL, LABEL_VECTORS = "answer_model", "label_vectors.npy"


def is_run(folder: Path) -> bool:
    """Tells whether a folder holds one of our runs. Other tools write a `run.json` too."""
    return bool(json_with(folder / RECORD, "format_version", "id", "vocabulary"))


@dataclasses.dataclass(frozen=True)
class Run:
    """What a run's folder says. It builds no model: `open_stage` gives the stage that does."""

    folder: Path
    config: ConfigDict
    record: dict[str, Any]  # What the config does not say: data, labels, regions, versions.
    tokenizer: Any  # WordPiece, or an LSTM's Words.
    label_vectors: np.ndarray | None = None  # The GloVe vector of each of the record's labels.

    @classmethod
    def open(cls, folder: Path) -> "Run":
        """Reads a run's folder, and imports nothing that it names."""
        if not (folder / RECORD).exists():
            stages = sorted(str(path.parent) for path in folder.glob(f"*/{RECORD}"))
            hint = f": its runs are {', '.join(stages)}" if stages else ""
            raise UsageError(f"{folder} is not a run folder{hint}")
        record = files.read_json(folder / RECORD)
        if not is_run(folder):
            raise UsageError(f"{folder} is not a run folder: another program wrote its {RECORD}")
        if (version := record["format_version"]) not in (1, FORMAT_VERSION):
            raise UsageError(
                f"{folder} has format version {version}: it needs a newer guesswhat-jax"
            )
        exports.require_readable(folder, record)
        config = ConfigDict(files.read_json(folder / CONFIG))
        kind: Any = Words if json_with(folder / TOKENIZER, "word2i") else WordPiece
        tokenizer = kind.load(folder / TOKENIZER)
        if tokenizer.fingerprint != record["vocabulary"]:
            raise UsageError(
                f"{folder / TOKENIZER} is not the vocabulary that this run trained with"
            )
        vectors = None
        if "glove" in record["inputs"]:
            with files.open_bytes(folder / LABEL_VECTORS) as file:
                vectors = np.load(file)
        return cls(folder, config, record, tokenizer, vectors)

    def save(self) -> None:
        """Writes its record, config and vocabulary."""
        files.write_json(self.folder / RECORD, self.record)
        files.write_json(self.folder / CONFIG, self.config.to_dict())
        self.tokenizer.save(self.folder / TOKENIZER)
        if self.label_vectors is not None:
            with files.replacing(self.folder / LABEL_VECTORS) as partial:
                np.save(partial, self.label_vectors)

    @property
    def exported(self) -> dict[str, Any] | None:
        """What stands in for its checkpoints, if `guesswhat export` wrote this folder."""
        return self.record.get(exports.KEY)

    @property
    def weight_files(self) -> list[Path]:
        """The files or folders that hold its best parameters."""
        if self.exported:
            return [self.folder / exports.WEIGHTS]
        return [group / checkpoints.BEST / str(step) for group, step in self.best_steps.items()]

    @property
    def reads_confidences(self) -> bool:
        """Whether it reads a detector's confidences, and not a region's best class probability."""
        return self.record.get("confidences", False)

    @property
    def groups(self) -> dict[Path, range]:
        """The seeds of the members that train together, by the folder of their checkpoints."""
        seeds = range(self.config.seed, self.config.seed + self.config.members)
        size = self.config.members_at_once or len(seeds)
        return {
            self.folder / "groups" / str(n // size) if n else self.folder: seeds[n : n + size]
            for n in range(0, len(seeds), size)
        }

    @functools.cached_property
    def best_steps(self) -> dict[Path, int]:
        """Each group's best step. It is read once, so that a run in training stays one agent."""
        if self.exported:
            return dict(zip(self.groups, self.exported["best_steps"], strict=True))
        return {folder: checkpoints.best_step(folder) for folder in self.groups}

    @functools.cached_property
    def identity(self) -> str:
        """Tells trained agents apart by their settings and weights, wherever their folders are."""
        if self.exported:
            return self.exported["identity"]
        self.require_own_checkpoints(checkpoints.BEST)
        weights = [checkpoints.best_checksum(*best) for best in self.best_steps.items()]
        return f"{files.digest([self.record['id'], weights])[:12]}@{self._steps_in_words}"

    def is_known_as(self, identity: object) -> bool:
        """Tells whether an identity is its own. In format 1, that was its id and steps alone."""
        older = self.has_format_1 and identity == f"{self.record['id']}@{self._steps_in_words}"
        return identity == self.identity or older

    @property
    def has_format_1(self) -> bool:
        """Whether it was stored in the first format, whose files do not name their run."""
        return self.record["format_version"] == 1

    def owner(self, seeds: range) -> str:
        """Returns what the checkpoints of a group of members call it."""
        return f"{self.record['id']}, from seed {seeds.start}"

    def require_own_checkpoints(self, kind: str) -> None:
        """Refuses any checkpoint in `BEST` or `LATEST` that another run saved."""
        for group, seeds in self.groups.items():
            for folder, owner in checkpoints.owners(group, kind).items():
                if owner != self.owner(seeds) and (owner or not self.has_format_1):
                    raise UsageError(
                        f"{folder} is a checkpoint of another run: move it away. To start from "
                        "another run's weights, set init.run"
                    )

    def best_params(self, task: Architecture, devices: Devices) -> Params:
        """Loads each member's best parameters, which must be those of `task`'s model."""
        if self.exported:
            params = exports.read_weights(self.folder, self.exported, task)
            return jax.device_put(params, devices.sharding())
        _ = self.identity  # Checks whose weights they are, and names them while they are there.
        groups = []
        for folder, seeds in self.groups.items():
            shapes: Any = {
                name: jax.ShapeDtypeStruct(
                    (len(seeds), *p.shape), p.dtype, sharding=devices.sharding()
                )
                for name, p in parameter_shapes(task).items()
            }
            groups.append(checkpoints.load_best(folder, shapes, self.best_steps[folder]))
        return jax.tree.map(lambda *p: jnp.concatenate(p), *groups) if groups[1:] else groups[0]

    def other_inputs(self, other: "Run") -> list[str]:
        """Returns what keeps another run from reading this one's tokens and regions."""
        labels = ["labels"] if ANNOTATED_BOXES in self.record["regions"] else []
        keys = "vocabulary", "regions", *labels, "sizes"
        return [key for key in keys if other.record[key] != self.record[key]]

    def require_same_inputs(self, other: "Run") -> None:
        """Refuses a run that cannot read this one's tokens and regions."""
        for key in self.other_inputs(other):
            raise UsageError(f"{other.folder} and {self.folder} differ in their {key}")

    def places(self, key: str) -> list[Path]:
        """Returns where a file that the config names may be: beside the run, or where it was."""
        relative = self.record["paths_from_here"].get(key)
        beside = [resolved(self.folder / relative)] if relative else []
        return [*beside, location(self.config[key])] if self.config[key] else []

    def own_dataset(self, folder: Path | None) -> Dataset:
        """Returns the data that it trained on, which may have moved to `folder`."""
        is_it = folder and Dataset(folder).fingerprint == self.record["data"]
        return self.dataset(folder if is_it else None)

    def dataset(self, folder: Path | None = None) -> Dataset:
        """Opens its own data, beside it or where it was, or else the dataset in `folder`."""
        if place := folder or self.own_data:
            return Dataset(place)
        cause = "was not exported with it" if self.exported else f"is gone from {self.config.data}"
        raise UsageError(f"this run's data {cause}: give it with --data")

    def regions(self, data: Path | None = None, scenes: Sequence[Scene] = ()) -> RegionSource:
        """Returns its regions. Annotated boxes need no dataset, and nor do `scenes` that name their
        photographs, if it knows how its features were made."""
        if not self.record["stores"]:
            return RegionSource(self.record["labels"])
        if not (scenes and all(scene.photograph for scene in scenes)):
            return self._stored_regions(data)
        if self.makes_features:
            return RegionSource(self.record["labels"], stores_for(scenes, self.record["recipes"]))
        if not self.has_features_of(scenes, data):
            raise UsageError(
                f"{self.folder} reads {self.record['regions']}, and no recipe says how to make "
                f"those for {scenes[0].photograph}. Make them as its training features were made, "
                "`prepare` a dataset with them, and give that as the data"
            )
        return self._stored_regions(data)

    @property
    def makes_features(self) -> bool:
        """Whether it can make all that it reads of a new photograph."""
        return self.record.get("recipes", {}).keys() >= set(self.record["stores"])

    def has_features_of(self, scenes: Sequence[Scene], data: Path | None) -> bool:
        """Tells whether a dataset is at hand that has all it reads of these scenes."""
        if not (data or self.own_data):
            return not self.record["stores"]
        return all((s.find(scenes)[0] >= 0).all() for s in self.regions(data).stores.values())

    def reader_for(self, other: "Run") -> "Run":
        """Returns the run whose regions serve a companion. Its copy would not find moved data."""
        return other if self.other_inputs(other) else self

    @functools.cached_property
    def _stored_regions(self) -> Callable[[Path | None], RegionSource]:
        return functools.cache(self._open_stores)

    def _open_stores(self, data: Path | None) -> RegionSource:
        dataset = self.dataset(data)
        found = RegionSource(self.record["labels"], dataset.regions.stores).only(
            self.record["stores"]
        )
        if (found.name, found.sizes) != (self.record["regions"], self.record["sizes"]):
            raise UsageError(
                f"{self.folder} was trained on {self.record['regions']} {self.record['sizes']}, "
                f"but {dataset.folder} has {dataset.regions.name} {found.sizes}"
            )
        if self.reads_confidences and not found.has_confidences:
            raise UsageError(
                f"{self.folder} was trained with the detector's confidences, "
                f"and {dataset.folder} has none"
            )
        return found

    @property
    def own_data(self) -> Path | None:
        """Where the data that it trained on is, if it is still beside it or where it was."""
        present = (place for place in self.places("data") if (place / MANIFEST).exists())
        return next((p for p in present if Dataset(p).fingerprint == self.record["data"]), None)

    @property
    def _steps_in_words(self) -> str:
        return "+".join(map(str, self.best_steps.values()))
