"""Turns a stage's config into the frozen objects that models and the trainer take."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
from ml_collections import ConfigDict

from configs._stage import MODEL_SIZES
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ModelConfig, Tokens
from guesswhat_jax.models.layout import POSITIONS, TEXT_OFFSET
from guesswhat_jax.tasks.noise import Noise
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.optimiser import Optimiser
from guesswhat_jax.training.step import Learner

AgentTask = OracleTask | QuestionerTask


def resolve(config: ConfigDict, inherited_model: Mapping[str, Any] | None) -> None:
    """Fills in the settings that were left to the model's size, init.run or the device."""
    model = config.model
    defaults = MODEL_SIZES[model.size] if model.size else inherited_model
    if defaults is None:
        raise UsageError("give the run to start from: --config.init.run=RUN")
    model.update({key: defaults[key] for key in MODEL_SIZES["base"] if model[key] is None})
    if config.init.bert == "auto":
        fits = model.size == "base" and not config.init.run
        config.init.bert = "bert-base-cased" if fits else ""
    if config.train.precision == "auto":
        config.train.precision = "float32" if jax.default_backend() == "cpu" else "bfloat16"

    if config.init.bert and config.init.run:
        raise UsageError("init.bert and init.run are both set: a model has one starting point")
    if model.width % model.heads:
        raise UsageError(f"model.heads={model.heads} does not divide model.width={model.width}")
    last_position = TEXT_OFFSET + (model.max_turns + 1) * (model.max_question_tokens + 1)
    if last_position >= POSITIONS and not model.turn_embeddings:
        raise UsageError(
            f"model.max_turns={model.max_turns} of {model.max_question_tokens} tokens need "
            f"{last_position + 1} positions, and BERT has {POSITIONS}"
        )
    if config.get("max_turns", 0) > model.max_turns:
        raise UsageError(f"max_turns={config.max_turns} exceeds model.max_turns={model.max_turns}")


def model_config(
    config: ConfigDict, tokens: Tokens, feature_size: int, classes: int
) -> ModelConfig:
    fields = {field.name for field in dataclasses.fields(ModelConfig)} & set(config.model)
    return ModelConfig(tokens, feature_size, classes, **{key: config.model[key] for key in fields})


def inference_task(config: ConfigDict, model: ModelConfig) -> AgentTask:
    return OracleTask(model) if config.task == "oracle" else QuestionerTask(model)


def build_learner(config: ConfigDict, model: ModelConfig) -> Learner:
    train = config.train
    task = inference_task(config, dataclasses.replace(model, dtype=train.precision))
    task = dataclasses.replace(task, noise=Noise(**config.noise))
    if isinstance(task, QuestionerTask):
        task = dataclasses.replace(task, generator_loss=train.generator_loss)
    optimiser = Optimiser(
        **{field.name: train[field.name] for field in dataclasses.fields(Optimiser)}
    )
    devices = Devices(config.mesh.members, config.mesh.fsdp)
    devices.check(config.members, train.batch_size, train.accumulation)
    return Learner(task, optimiser, devices)
