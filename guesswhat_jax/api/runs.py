"""A run folder, opened. It holds all that its agent needs, and can be moved."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from guesswhat_jax.api.building import AgentTask, inference_task, model_config
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ModelConfig, Tokens
from guesswhat_jax.tasks.task import Params, parameter_shapes
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.inference import Predictor
from guesswhat_jax.training.mesh import Devices
from input_pipeline import files
from input_pipeline.dataset import MANIFEST, Dataset
from input_pipeline.regions import ANNOTATED_BOXES, RegionSource
from input_pipeline.wordpiece import WordPiece

FORMAT_VERSION = 1
RECORD, CONFIG, TOKENIZER, ORACLE = "run.json", "config.json", "tokenizer.json", "oracle"


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    config: ConfigDict
    record: dict[str, Any]  # What the config does not say: data, labels, regions, versions.
    tokenizer: WordPiece

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not (folder / RECORD).is_file():
            stages = sorted(str(path.parent) for path in folder.glob(f"*/{RECORD}"))
            hint = f": its runs are {', '.join(stages)}" if stages else ""
            raise UsageError(f"{folder} is not a run folder{hint}")
        record = files.read_json(folder / RECORD)
        if (version := record.get("format_version")) != FORMAT_VERSION:
            raise UsageError(
                f"{folder} has format version {version}: it needs a newer guesswhat-jax"
            )
        config = ConfigDict(files.read_json(folder / CONFIG))
        tokenizer = WordPiece.load(folder / TOKENIZER)
        if tokenizer.fingerprint != record["vocabulary"]:
            raise UsageError(
                f"{folder / TOKENIZER} is not the vocabulary that this run trained with"
            )
        return cls(folder, config, record, tokenizer)

    def save(self) -> None:
        files.write_json(self.folder / RECORD, self.record)
        files.write_json(self.folder / CONFIG, self.config.to_dict())
        self.tokenizer.save(self.folder / TOKENIZER)

    @property
    def is_oracle(self) -> bool:
        return self.config.task == "oracle"

    @functools.cached_property
    def model(self) -> ModelConfig:
        tokens = Tokens(self.tokenizer.size, **self.tokenizer.special_ids)
        return model_config(
            self.config, tokens, self.record["feature_size"], self.record["classes"]
        )

    @property
    def task(self) -> AgentTask:
        return inference_task(self.config, self.model)

    @property
    def identity(self) -> str:
        """Tells trained agents apart, wherever their folders are."""
        return f"{self.record['id']}@{checkpoints.best_step(self.folder)}"

    def predictor(self, batch_size: int | None = None, params: Params | None = None) -> Predictor:
        """In float32, with the best checkpoint unless `params` are given."""
        devices = Devices()
        if params is None:
            shapes = {
                name: jax.ShapeDtypeStruct(
                    (self.config.members, *leaf.shape), leaf.dtype, sharding=devices.sharding()
                )
                for name, leaf in parameter_shapes(self.task).items()
            }
            params = checkpoints.load_best(self.folder, shapes)
        params = jax.device_put(params, devices.sharding())
        return Predictor(self.task, params, devices, batch_size or self.config.inference_batch_size)

    def oracle(self, folder: Path | None = None) -> "Run":
        """The Oracle that this Questioner plays with, or else the one in `folder`."""
        if folder is None and not (self.folder / ORACLE / RECORD).is_file():
            raise UsageError(f"{self.folder} was trained without an Oracle: name one with --oracle")
        oracle = Run.open(folder or self.folder / ORACLE)
        if not oracle.is_oracle:
            raise UsageError(f"{oracle.folder} is not an Oracle's run")
        self.require_same_inputs(oracle)
        return oracle

    def require_same_inputs(self, other: "Run") -> None:
        keys = ["vocabulary", "regions", "feature_size", "classes"]
        for key in keys + ["labels"] * (self.record["regions"] == ANNOTATED_BOXES):
            if other.record[key] != self.record[key]:
                name = key.replace("_", " ")
                raise UsageError(f"{other.folder} and {self.folder} differ in their {name}")

    def dataset(self, folder: Path | None = None) -> Dataset:
        """The run's own data, beside it or where it was, or else the dataset in `folder`."""
        if folder:
            return Dataset(folder)
        for place in (self.folder / self.record["data_from_here"], Path(self.config.data)):
            if (place / MANIFEST).is_file() and Dataset(place).fingerprint == self.record["data"]:
                return Dataset(place)
        raise UsageError(f"this run's data is gone from {self.config.data}: give it with --data")

    def regions(self, data: Path | None = None) -> RegionSource:
        """Annotated boxes need no dataset. Features must come from the run's own source."""
        if data is None and self.record["regions"] == ANNOTATED_BOXES:
            return RegionSource(self.record["labels"])
        dataset = self.dataset(data)
        found = RegionSource(self.record["labels"], dataset.regions.stores)
        ours, theirs = (
            "{} ({} features, {} classes)".format(*values)
            for values in (
                [self.record[key] for key in ("regions", "feature_size", "classes")],
                [found.name, found.feature_size, found.classes],
            )
        )
        if ours != theirs:
            raise UsageError(
                f"{self.folder} was trained on {ours}, but {dataset.folder} has {theirs}"
            )
        return found
