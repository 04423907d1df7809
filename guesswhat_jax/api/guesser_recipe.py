"""The recipe of the ensembles paper's guessers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from configs._stage import LXMERT_BASE
from guesswhat_jax.api.recipe import Inputs, named_in, new_wordpiece
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.guesser import CANDIDATE_PARTS, GuesserConfig
from guesswhat_jax.models.lxmert import LxmertConfig
from guesswhat_jax.pretrained.hub import Loaded
from guesswhat_jax.pretrained.lxmert import check_lxmert, load_lxmert, published_sizes
from guesswhat_jax.tasks.guesser import GuesserTask
from input_pipeline.dataset import Dataset
from input_pipeline.text.wordpiece import WordPiece
from input_pipeline.text.words import Words

_COCO_CATEGORY_ROWS = 91  # The paper's table has a row for each of COCO's ids, used or not.


def resolve(config: ConfigDict, inherited_model: Mapping[str, Any] | None) -> None:
    parts = config.candidates.split("+")
    if not set(parts) <= set(CANDIDATE_PARTS):
        raise UsageError(
            f"candidates is {config.candidates!r}: join any of {', '.join(CANDIDATE_PARTS)} with +"
        )
    config.candidates = "+".join(part for part in CANDIDATE_PARTS if part in parts)
    if config.model.encoder != "lxmert":
        config.init.lxmert = ""
        return
    sizes, checkpoint = config.model.lxmert, config.init.lxmert
    defaults = dict(LXMERT_BASE)
    if inherited_model and inherited_model["encoder"] == "lxmert":
        defaults |= inherited_model["lxmert"]
    elif checkpoint and Path(checkpoint).is_dir():  # A hub name is checked later: this is offline.
        defaults |= published_sizes(checkpoint)
    sizes.update({key: defaults[key] for key in LXMERT_BASE if sizes[key] is None})
    if config.init.run:
        config.init.lxmert = ""
    if sizes.width % sizes.heads:
        raise UsageError(f"model.lxmert.heads={sizes.heads} does not divide its width")
    if not 2 <= config.model.max_tokens <= sizes.positions:
        raise UsageError(f"model.max_tokens must be from 2 to LXMERT's {sizes.positions} positions")


def feature_roles(config: ConfigDict, dataset: Dataset) -> list[str]:
    def first_of(roles: tuple[str, ...], needed_by: str, way_out: str) -> str:
        for role in roles:
            if role in dataset.regions.stores:
                return role
        raise UsageError(
            f"{needed_by} needs features, and {dataset.folder} has none for it: "
            f"prepare it with --features, or {way_out}"
        )

    roles, encoder, blind = [], config.model.encoder, "set model.encoder=lstm"
    if "visual" in config.candidates:
        roles.append(
            first_of(("candidates", "detections"), "candidates=visual", "leave visual out")
        )
    if encoder == "vlstm":
        roles.append(first_of(("image", "detections", "candidates"), "V-LSTM", blind))
    if encoder == "lxmert":
        roles.append(first_of(("detections", "candidates"), "LXMERT", blind))
    return roles


def new_tokenizer(config: ConfigDict, dataset: Dataset) -> Words | WordPiece:
    if config.model.encoder == "lxmert":
        return new_wordpiece(config, config.init.lxmert, dataset)
    if config.tokenizer:
        return Words.load(Path(config.tokenizer))
    questions = (turn.question for game in dataset.games("train") for turn in game.turns)
    return Words.trained(questions, config.min_word_count)


def adapt(config: ConfigDict, tokenizer: Any) -> tuple[Any, list[str]]:
    return tokenizer, []


def load_tokenizer(config: ConfigDict, path: Path) -> Words | WordPiece:
    return (WordPiece if config.model.encoder == "lxmert" else Words).load(path)


def build_task(config: ConfigDict, inputs: Inputs, training: bool) -> GuesserTask:
    sizes = named_in(GuesserConfig, config.model)
    sizes["lxmert"] = None
    if config.model.encoder == "lxmert":
        sizes["lxmert"] = LxmertConfig(
            inputs.words,
            inputs.feature_size,
            rematerialise=training and config.train.rematerialise,
            **config.model.lxmert,
        )
    model = GuesserConfig(
        candidates=tuple(config.candidates.split("+")),
        words=inputs.words,
        categories=max(_COCO_CATEGORY_ROWS, inputs.labels + 1),
        feature_size=inputs.feature_size,
        image_size=inputs.image_size,
        dtype=config.train.precision if training else "float32",
        **sizes,
    )
    return GuesserTask(model)


def check_pretrained(config: ConfigDict, task: GuesserTask) -> None:
    if config.init.lxmert and task.config.lxmert:
        check_lxmert(config.init.lxmert, task.config.lxmert)


def pretrained_params(config: ConfigDict, task: GuesserTask, tokenizer: object) -> Loaded:
    if not (config.init.lxmert and task.config.lxmert):
        return Loaded({})
    params, unused = load_lxmert(config.init.lxmert, task.config.lxmert)
    return Loaded({f"encoder.lxmert.{name}": values for name, values in params.items()}, unused)
