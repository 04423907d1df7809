"""What each family of models must say of itself, and the inputs that they all start from."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.pretrained.hub import Loaded
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.text.wordpiece import WordPiece


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What a model takes from its tokenizer and its data."""

    words: int
    feature_size: int
    classes: int
    image_size: int
    labels: int
    outputs: int  # A VQA model's answers, or a probe's attributes.
    special_ids: Mapping[str, int]
    label_pieces: tuple[tuple[int, ...], ...] = ()
    confidences: bool = False


class Recipe(Protocol):
    """A module that turns its family's configs into tasks."""

    def resolve(self, config: ConfigDict, inherited_model: Mapping[str, Any] | None) -> None:
        """Fills in the settings that were left open, and refuses those that cannot work."""

    def feature_roles(self, config: ConfigDict, dataset: Dataset) -> list[str]:
        """Which of the dataset's feature stores the model reads."""

    def new_tokenizer(self, config: ConfigDict, dataset: Dataset) -> Any: ...

    def adapt(self, config: ConfigDict, tokenizer: Any) -> tuple[Any, list[str]]:
        """The tokenizer with any words that the task adds, and the names of the model's outputs."""

    def load_tokenizer(self, config: ConfigDict, path: Path) -> Any: ...

    def build_task(self, config: ConfigDict, inputs: Inputs, training: bool) -> Any:
        """Unless for `training`, in float32 and without noise."""

    def check_pretrained(self, config: ConfigDict, task: Any) -> None: ...

    def pretrained_params(self, config: ConfigDict, task: Any, tokenizer: Any) -> Loaded: ...


def new_wordpiece(config: ConfigDict, checkpoint: str, dataset: Dataset) -> WordPiece:
    """The one that the config names, or else the checkpoint's, or else one trained on the data."""
    if not (config.tokenizer or checkpoint):
        questions = (turn.question for game in dataset.games("train") for turn in game.turns)
        return WordPiece.trained(questions, config.vocabulary_size)
    tokenizer = WordPiece.pretrained(config.tokenizer or checkpoint)
    if not (config.tokenizer and checkpoint):
        return tokenizer
    try:
        its_own = WordPiece.pretrained(checkpoint)
    except InputError:  # Saved without one, which is why the config names another.
        return tokenizer
    if its_own.fingerprint != tokenizer.fingerprint:
        raise UsageError(f"{checkpoint} has another vocabulary than {config.tokenizer}")
    return tokenizer


def named_in(kind: type, settings: ConfigDict) -> dict[str, Any]:
    """The settings that a dataclass has fields for."""
    return {
        field.name: settings[field.name]
        for field in dataclasses.fields(kind)
        if field.name in settings
    }
