"""A run folder, opened. It holds all that its agent needs, and can be moved."""

import dataclasses
import functools
import math
from itertools import chain
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax.api.building import member_groups, recipe_of
from guesswhat_jax.api.input_checksums import checksum, is_unchanged
from guesswhat_jax.api.outputs import json_with
from guesswhat_jax.api.recipe import Inputs
from guesswhat_jax.api.settings import with_newer_settings
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ModelConfig
from guesswhat_jax.tasks.task import Params, parameter_shapes
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.inference import Predictor
from guesswhat_jax.training.mesh import Devices
from input_pipeline.dataset import MANIFEST, Dataset
from input_pipeline.features.regions import ANNOTATED_BOXES, RegionSource
from input_pipeline.locations import location, resolved
from input_pipeline.storage import files

FORMAT_VERSION = 2
RECORD, CONFIG, TOKENIZER, ORACLE = "run.json", "config.json", "tokenizer.json", "oracle"
ANSWER_MODEL, LABEL_VECTORS = "answer_model", "label_vectors.npy"
VLP_WEIGHTS = "VLP's checkpoint"


def is_run(folder: Path) -> bool:
    return _is_record(json_with(folder / RECORD))


def _is_record(record: object) -> bool:
    """Other tools write a `run.json` too."""
    return isinstance(record, dict) and record.keys() >= {"format_version", "id", "vocabulary"}


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    config: ConfigDict
    record: dict[str, Any]  # What the config does not say: data, labels, regions, versions.
    tokenizer: Any  # WordPiece, or an LSTM's Words.
    label_vectors: np.ndarray | None = None  # The GloVe vector of each of the record's labels.

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not (folder / RECORD).exists():
            stages = sorted(str(path.parent) for path in folder.glob(f"*/{RECORD}"))
            hint = f": its runs are {', '.join(stages)}" if stages else ""
            raise UsageError(f"{folder} is not a run folder{hint}")
        record = files.read_json(folder / RECORD)
        if not _is_record(record):
            raise UsageError(f"{folder} is not a run folder: another program wrote its {RECORD}")
        if (version := record["format_version"]) not in (1, FORMAT_VERSION):
            raise UsageError(
                f"{folder} has format version {version}: it needs a newer guesswhat-jax"
            )
        config = with_newer_settings(files.read_json(folder / CONFIG))
        tokenizer = recipe_of(config).load_tokenizer(config, folder / TOKENIZER)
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
        files.write_json(self.folder / RECORD, self.record)
        files.write_json(self.folder / CONFIG, self.config.to_dict())
        self.tokenizer.save(self.folder / TOKENIZER)
        if self.label_vectors is not None:
            with files.replacing(self.folder / LABEL_VECTORS) as partial:
                np.save(partial, self.label_vectors)

    @property
    def is_oracle(self) -> bool:
        return self.config.task == "oracle"

    @property
    def asks(self) -> bool:
        return self.config.task in ("questioner", "spiel")

    @property
    def guesses(self) -> bool:
        return self.asks or self.config.task == "guesser"

    @property
    def reads_confidences(self) -> bool:
        """A run that does not takes a region's best class probability as its confidence."""
        return self.record.get("confidences", False)

    @property
    def inputs(self) -> Inputs:
        words, special_ids = self.tokenizer.size, self.tokenizer.special_ids
        labels, sizes = self.record["labels"], self.record["sizes"]
        named = self.config.model.get("label_words") and ANNOTATED_BOXES in self.record["regions"]
        pieces = tuple(tuple(self.tokenizer.pieces(name)) for name in labels) if named else ()
        return Inputs(
            words,
            labels=len(labels),
            outputs=len(self.record["outputs"]),
            special_ids=special_ids,
            label_pieces=pieces,
            confidences=self.reads_confidences,
            **sizes,
        )

    @functools.cached_property
    def task(self) -> Any:
        return recipe_of(self.config).build_task(self.config, self.inputs, training=False)

    @property
    def model(self) -> ModelConfig:
        """Of an Oracle or a Questioner."""
        return self.task.config

    @property
    def groups(self) -> dict[Path, range]:
        """The seeds of the members that train together, by the folder of their checkpoints."""
        return {
            self.folder / "groups" / str(number) if number else self.folder: seeds
            for number, seeds in enumerate(member_groups(self.config))
        }

    @functools.cached_property
    def best_steps(self) -> dict[Path, int]:
        """By group, and read once, so that a run that is still training stays one agent."""
        return {folder: checkpoints.best_step(folder) for folder in self.groups}

    @functools.cached_property
    def identity(self) -> str:
        """Tells trained agents apart by their recipe and weights, wherever their folders are."""
        self.require_own_checkpoints(checkpoints.BEST)
        weights = [checkpoints.best_checksum(*best) for best in self.best_steps.items()]
        return f"{files.digest([self.record['id'], weights])[:12]}@{self._steps_in_words}"

    def is_known_as(self, identity: object) -> bool:
        """What was stored beside a run of format 1 names it by its recipe and steps alone."""
        older = self.has_format_1 and identity == f"{self.record['id']}@{self._steps_in_words}"
        return identity == self.identity or older

    @property
    def has_format_1(self) -> bool:
        return self.record["format_version"] == 1

    @property
    def spiel_round(self) -> int | None:
        """The round of self-play that its weights come from. Round 0 is the supervised model."""
        if self.config.task != "spiel":
            return self.record.get("spiel_round")
        return math.ceil(self.best_steps[self.folder] / self.config.train.validate_every)

    @property
    def starting_weights(self) -> str:
        """Those that the first of the runs that led to this one started from."""
        init = self.config.init
        if init.run:
            return self.record.get("starting_weights", f"those of {Path(init.run).name}")
        if init.get("vlp"):
            return VLP_WEIGHTS
        return Path(init.get("bert") or init.get("lxmert") or "random weights").name

    def owner(self, seeds: range) -> str:
        """What the checkpoints of a group of members call it."""
        return f"{self.record['id']}, from seed {seeds.start}"

    def require_own_checkpoints(self, kind: str) -> None:
        for group, seeds in self.groups.items():
            for folder, owner in checkpoints.owners(group, kind).items():
                if owner != self.owner(seeds) and (owner or not self.has_format_1):
                    raise UsageError(
                        f"{folder} is a checkpoint of another run: move it away. To start from "
                        "another run's weights, set init.run"
                    )

    def predictor(self, batch_size: int | None = None) -> Predictor:
        """In exact float32, with each member's best parameters."""
        _ = self.identity  # Checks whose weights they are, and names them while they are there.
        devices = Devices()
        groups = [self._best(folder, len(seeds), devices) for folder, seeds in self.groups.items()]
        params = groups[0]
        if groups[1:]:
            params = jax.tree.map(lambda *parts: jnp.concatenate(parts), *groups)
        return Predictor(self.task, params, devices, batch_size or self.config.inference_batch_size)

    def training_predictor(self, params: Params) -> Predictor:
        """In the training precision, with each member on the devices that train it."""
        devices = Devices(self.config.mesh.members)
        whole = jax.device_put(params, devices.sharding("members"))
        predictor = Predictor(self.task, whole, devices, self.config.inference_batch_size)
        return predictor.in_precision(self.config.train.precision)

    def oracle(self, folder: Path | None = None) -> "Run":
        """The Oracle that this Questioner plays with, or else the one in `folder`."""
        return self._companion(ORACLE, "an Oracle", folder)

    def answer_model(self, folder: Path | None = None, opponent: Path | None = None) -> "Run":
        """With which this Questioner foresees answers. It must not be its opponent in disguise."""
        model, oracle = (
            self._companion(ANSWER_MODEL, "an answer model", folder),
            self.oracle(opponent),
        )
        if set(chain(*model.groups.values())) & set(chain(*oracle.groups.values())):
            raise UsageError(
                f"{model.folder} shares a seed with the opposing Oracle in {oracle.folder}: "
                "train the answer model with another --config.seed"
            )
        return model

    def require_same_inputs(self, other: "Run") -> None:
        labels = ["labels"] if ANNOTATED_BOXES in self.record["regions"] else []
        for key in ("vocabulary", "regions", *labels, "sizes"):
            if other.record[key] != self.record[key]:
                raise UsageError(f"{other.folder} and {self.folder} differ in their {key}")

    def path(self, key: str) -> Path:
        """A file that the config names, unchanged: beside the run if both moved, or as it was."""
        stored = location(self.config[key])
        places = [place for place in (self._beside(key), stored) if place.exists()]
        if not places or key == "glove":  # The run has its own copy of the vectors that it used.
            return next(iter(places), stored)
        for place in places:
            if is_unchanged(key, place, self.record["inputs"]):
                return place
        raise UsageError(
            f"{places[0]} has changed since {self.folder} was trained. To score the run on it as "
            "it is now, name it with --labels"
        )

    def scene_files(self) -> list[Path]:
        """A VQA run's instances files, which must be the ones that it trained with."""
        paths = list(map(location, self.config.scenes))
        if list(map(checksum, paths)) != self.record["inputs"]["scenes"]:
            raise UsageError(
                f"the scenes of {self.folder} have changed: {', '.join(self.config.scenes)}"
            )
        return paths

    def dataset(self, folder: Path | None = None) -> Dataset:
        """The run's own data, beside it or where it was, or else the dataset in `folder`."""
        if folder:
            return Dataset(folder)
        for place in (self._beside("data"), location(self.config.data)):
            if (place / MANIFEST).exists() and Dataset(place).fingerprint == self.record["data"]:
                return Dataset(place)
        raise UsageError(f"this run's data is gone from {self.config.data}: give it with --data")

    def regions(self, data: Path | None = None) -> RegionSource:
        """Annotated boxes need no dataset. Features must come from the run's own source."""
        if not self.record["stores"]:
            return RegionSource(self.record["labels"])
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

    def _companion(self, key: str, kind: str, folder: Path | None) -> "Run":
        if folder is None and not (self.folder / key / RECORD).exists():
            raise UsageError(f"{self.folder} was trained without {kind}: name one with --{key}")
        companion = Run.open(folder or self.folder / key)
        if not companion.is_oracle:
            raise UsageError(f"{companion.folder} is not an Oracle's run")
        self.require_same_inputs(companion)
        if not folder and self.record.get(key) not in (None, companion.identity):
            raise UsageError(
                f"{companion.folder} is not the Oracle that this run trained with: put that one "
                "back. To play with another, name it with --oracle"
            )
        return companion

    @property
    def _steps_in_words(self) -> str:
        return "+".join(map(str, self.best_steps.values()))

    def _beside(self, key: str) -> Path:
        return resolved(self.folder / self.record["paths_from_here"][key])

    def _best(self, folder: Path, members: int, devices: Devices) -> Params:
        shapes: Any = {
            name: jax.ShapeDtypeStruct(
                (members, *leaf.shape), leaf.dtype, sharding=devices.sharding()
            )
            for name, leaf in parameter_shapes(self.task).items()
        }
        return checkpoints.load_best(folder, shapes, self.best_steps[folder])
