"""The recipe of the SPIEL paper's models: Oracle, Questioner, VQA and the probe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from configs._stage import MODEL_SIZES
from guesswhat_jax.api.recipe import Inputs, named_in, new_wordpiece
from guesswhat_jax.api.vqa_questions import answer_vocabulary, split_questions
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ModelConfig, Tokens
from guesswhat_jax.models.vlp.layout import POSITIONS, TEXT_OFFSET
from guesswhat_jax.pretrained.bert import check_bert, load_bert
from guesswhat_jax.pretrained.hub import Loaded
from guesswhat_jax.pretrained.vlp import load_vlp
from guesswhat_jax.tasks.noise import Noise
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.tasks.probe import ProbeTask
from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.tasks.vqa import VqaTask
from input_pipeline.dataset import Dataset
from input_pipeline.locations import location
from input_pipeline.readers.attributes import open_attributes
from input_pipeline.text.wordpiece import WordPiece

VlpTask = OracleTask | QuestionerTask | ProbeTask

_VLP_VOCABULARY = "bert-base-cased"
_VLP_CHECKPOINT = {"vlp_layout": True, "layer_norm_epsilon": 1e-5}


def resolve(config: ConfigDict, inherited_model: Mapping[str, Any] | None) -> None:
    model, init = config.model, config.init
    if not (model.size or init.run or config.task == "spiel"):
        model.size = "base"
    defaults = MODEL_SIZES[model.size] if model.size else inherited_model
    if defaults is None:
        raise UsageError("give the run to start from: --config.init.run=RUN")
    defaults = dict(defaults) | (_VLP_CHECKPOINT if init.vlp else {})
    model.update({key: defaults[key] for key in MODEL_SIZES["base"] if model[key] is None})
    if init.bert == "auto":
        init.bert = _VLP_VOCABULARY if model.size == "base" and not (init.run or init.vlp) else ""
    if init.vlp:
        config.tokenizer = config.tokenizer or _VLP_VOCABULARY

    if sum(map(bool, (init.bert, init.vlp, init.run))) > 1:
        raise UsageError("a model has one starting point: set one of init.bert, init.vlp, init.run")
    if init.vlp and not model.vlp_layout:
        raise UsageError("init.vlp needs model.vlp_layout")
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


def adapt(config: ConfigDict, tokenizer: WordPiece) -> tuple[WordPiece, list[str]]:
    if config.task not in ("vqa", "probe"):
        return tokenizer, []
    key = "tdiuc" if config.task == "vqa" else "attributes"
    if not config[key]:
        raise UsageError(f"a {config.task} stage needs --config.{key}=PATH")
    if config.task == "probe":
        return tokenizer, open_attributes(Path(config.attributes)).names
    training = split_questions(location(config.tdiuc), "train", config.validation_share)
    if not (config.init.bert or config.init.vlp):  # A published vocabulary can spell any word.
        tokenizer = tokenizer.extended((q.text for q in training), config.vocabulary_size)
    return tokenizer, answer_vocabulary(config, training)


def load_tokenizer(config: ConfigDict, path: Path) -> WordPiece:
    return WordPiece.load(path)


def build_task(config: ConfigDict, inputs: Inputs, training: bool) -> VlpTask:
    model = ModelConfig(
        Tokens(inputs.words, **inputs.special_ids),
        inputs.feature_size,
        inputs.classes,
        confidences=inputs.confidences,
        label_pieces=inputs.label_pieces,
        dtype=config.train.precision if training else "float32",
        rematerialise=training and config.train.rematerialise,
        **named_in(ModelConfig, config.model),
    )
    noise = Noise(**config.noise) if training else Noise()
    if config.task == "oracle":
        return OracleTask(model, noise)
    if config.task == "vqa":
        return VqaTask(model, noise, inputs.outputs)
    if config.task == "probe":
        return ProbeTask(model, inputs.outputs)
    return QuestionerTask(model, noise, config.train.generator_loss)


def check_pretrained(config: ConfigDict, task: VlpTask) -> None:
    if config.init.bert:
        check_bert(config.init.bert, task.config)


def pretrained_params(config: ConfigDict, task: VlpTask, tokenizer: WordPiece) -> Loaded:
    if config.init.vlp:
        return load_vlp(Path(config.init.vlp), task.config, tokenizer.pieces)
    if config.init.bert:
        return load_bert(config.init.bert, task.config, tokenizer.pieces)
    return Loaded({})
