"""The recipe of the SPIEL paper's Oracle and Questioner."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from configs._stage import MODEL_SIZES
from guesswhat_jax.api.recipe import Inputs, named_in, new_wordpiece
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ModelConfig, Tokens
from guesswhat_jax.models.layout import POSITIONS, TEXT_OFFSET
from guesswhat_jax.pretrained.bert import check_bert, load_bert
from guesswhat_jax.tasks.noise import Noise
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.tasks.questioner import QuestionerTask
from input_pipeline.dataset import Dataset
from input_pipeline.wordpiece import WordPiece

VlpTask = OracleTask | QuestionerTask


def resolve(config: ConfigDict, inherited_model: Mapping[str, Any] | None) -> None:
    model = config.model
    defaults = MODEL_SIZES[model.size] if model.size else inherited_model
    if defaults is None:
        raise UsageError("give the run to start from: --config.init.run=RUN")
    model.update({key: defaults[key] for key in MODEL_SIZES["base"] if model[key] is None})
    if config.init.bert == "auto":
        fits = model.size == "base" and not config.init.run
        config.init.bert = "bert-base-cased" if fits else ""

    if config.init.bert and config.init.run:
        raise UsageError("init.bert and init.run are both set: a model has one starting point")
    if model.width % model.heads:
        raise UsageError(f"model.heads={model.heads} does not divide model.width={model.width}")
    turns = 1 if model.turn_embeddings else model.max_turns + 1
    if (positions := TEXT_OFFSET + turns * (model.max_question_tokens + 1) + 1) > POSITIONS:
        raise UsageError(
            f"model.max_turns={model.max_turns} of {model.max_question_tokens} tokens need "
            f"{positions} positions, and BERT has {POSITIONS}"
        )
    if config.get("max_turns", 0) > model.max_turns:
        raise UsageError(f"max_turns={config.max_turns} exceeds model.max_turns={model.max_turns}")


def feature_roles(config: ConfigDict, dataset: Dataset) -> list[str]:
    return [role for role in dataset.regions.stores if role != "image"]


def new_tokenizer(config: ConfigDict, dataset: Dataset) -> WordPiece:
    return new_wordpiece(config, config.init.bert, dataset)


def load_tokenizer(config: ConfigDict, path: Path) -> WordPiece:
    return WordPiece.load(path)


def build_task(config: ConfigDict, inputs: Inputs, training: bool) -> VlpTask:
    model = ModelConfig(
        Tokens(inputs.words, **inputs.special_ids),
        inputs.feature_size,
        inputs.classes,
        label_pieces=inputs.label_pieces,
        dtype=config.train.precision if training else "float32",
        **named_in(ModelConfig, config.model),
    )
    noise = Noise(**config.noise) if training else Noise()
    if config.task == "oracle":
        return OracleTask(model, noise)
    return QuestionerTask(model, noise, config.train.generator_loss)


def check_pretrained(config: ConfigDict, task: VlpTask) -> None:
    if config.init.bert:
        check_bert(config.init.bert, task.config)


def pretrained_params(
    config: ConfigDict, task: VlpTask, tokenizer: WordPiece
) -> dict[str, np.ndarray]:
    return load_bert(config.init.bert, task.config, tokenizer.pieces) if config.init.bert else {}
