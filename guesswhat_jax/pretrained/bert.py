"""A BERT checkpoint as the starting point of the encoder and the generator head."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ANSWER_WORDS, ModelConfig
from guesswhat_jax.models.listener import ListenerConfig
from guesswhat_jax.models.vlp.layout import POSITIONS, Segment, segment_count
from guesswhat_jax.pretrained import hub

_GENERATOR_PARTS = {
    "generator": "cls.predictions.transform.dense",
    "generator_norm": "cls.predictions.transform.LayerNorm",
}


_SIZES = {
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
    "layer_norm_epsilon": "layer_norm_eps",
}
_TABLES = {"words": "word", "positions": "position", "segments": "token_type"}
_KIND = {"model_type": "bert", "hidden_act": "gelu", "max_position_embeddings": POSITIONS}


def published_sizes(name: str) -> dict[str, Any]:
    """Returns a checkpoint's sizes under our names, and as "words" that of its vocabulary."""
    hub.require_config(name, _KIND)
    published, names = hub.read_config(name), _SIZES | {"words": "vocab_size"}
    for key in set(names.values()) - published.keys():
        raise UsageError(f"the config of {name} has no {key}")
    return {ours: published[theirs] for ours, theirs in names.items()}


def load_bert(name: str, config: ModelConfig, pieces: Callable[[str], list[int]]) -> hub.Loaded:
    """Reads a checkpoint, by hub name or folder, which must have the model's sizes."""
    sizes = {theirs: getattr(config, ours) for ours, theirs in _SIZES.items()}
    hub.require_config(name, _KIND | sizes | {"vocab_size": config.tokens.wordpieces})
    tensors = hub.read_tensors(name, "bert.")
    # As in VLP: regions are BERT's first sentence, and all text is its second.
    text = (Segment.QUESTION, Segment.ANSWER, Segment.GENERATED)
    sentences = [int(segment in text) for segment in range(segment_count(config))]
    return tensors.loaded(convert_encoder(tensors, config, pieces, sentences, {}))


def load_text_encoder(name: str, config: ListenerConfig) -> hub.Loaded:
    """Reads a checkpoint's embeddings and first layers as a listener's text encoder."""
    text = config.text
    sizes = {theirs: getattr(text, ours) for ours, theirs in _SIZES.items() if ours != "layers"}
    hub.require_config(name, _KIND | sizes | {"vocab_size": config.words})
    if text.layers > (most := published_sizes(name)["layers"]):
        raise UsageError(f"model.text_layers is {text.layers}, but {name} has only {most}")
    tensors, parts = hub.read_tensors(name, "bert."), _text_parts("blocks", text.layers)
    params = {
        f"{ours}.embedding": tensors[f"embeddings.{theirs}_embeddings.weight"]
        for ours, theirs in _TABLES.items()
    }
    return tensors.loaded(params | convert_layers(tensors, parts)).under("encoder")


def convert_encoder(
    tensors: hub.Tensors,
    config: ModelConfig,
    pieces: Callable[[str], list[int]],
    segment_rows: list[int],
    more_parts: Mapping[str, str],
) -> dict[str, np.ndarray]:
    """Returns our parameters. [STOP] and the answers start from the mean of their `pieces`."""
    words, positions, segments = (
        tensors[f"embeddings.{kind}_embeddings.weight"]
        for kind in ("word", "position", "token_type")
    )
    if len(words) != config.tokens.wordpieces:
        raise UsageError(
            f"the checkpoint has {len(words)} pieces, and the tokenizer {config.tokens.wordpieces}"
        )
    new_tokens = [pieces(word) for word in ("stop", *ANSWER_WORDS)]

    def with_new_tokens(table: np.ndarray) -> np.ndarray:
        return np.concatenate([table, np.stack([table[ids].mean(0) for ids in new_tokens])])

    params = {
        "encoder.words.embedding": with_new_tokens(words),
        "encoder.positions.embedding": positions,
        "encoder.segments.embedding": segments[segment_rows],
    }
    parts = {"encoder.embedding_norm": "embeddings.LayerNorm", **more_parts}
    for layer in range(config.layers):
        parts |= layer_parts(f"encoder.layers.{layer}", f"encoder.layer.{layer}.")
    if "cls.predictions.bias" in tensors:
        params["token_bias"] = with_new_tokens(tensors["cls.predictions.bias"])
        parts |= _GENERATOR_PARTS
    return params | convert_layers(tensors, parts)


def as_bert(
    params: Mapping[str, np.ndarray], sizes: Any, stack: str, words: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the config and tensors of transformers' BertModel, from a member's `encoder.`.

    `stack` names its list of layers, and only its first `words` tokens are the tokenizer's.
    """
    tensors = {
        f"embeddings.{theirs}_embeddings.weight": params[f"encoder.{ours}.embedding"]
        for ours, theirs in _TABLES.items()
    }
    tensors["embeddings.word_embeddings.weight"] = params["encoder.words.embedding"][:words]
    for ours, theirs in _text_parts(stack, sizes.layers).items():
        weight = params.get(f"encoder.{ours}.kernel", params.get(f"encoder.{ours}.scale"))
        tensors[f"{theirs}.weight"] = np.transpose(np.asarray(weight))
        tensors[f"{theirs}.bias"] = params[f"encoder.{ours}.bias"]
    config = {theirs: getattr(sizes, ours) for ours, theirs in _SIZES.items()} | {
        "architectures": ["BertModel"],
        "vocab_size": words,
        "type_vocab_size": len(params["encoder.segments.embedding"]),
    }
    return _KIND | config, tensors


def _text_parts(stack: str, layers: int) -> dict[str, str]:
    parts = {"embedding_norm": "embeddings.LayerNorm"}
    for layer in range(layers):
        parts |= layer_parts(f"{stack}.{layer}", f"encoder.layer.{layer}.")
    return parts


def attention_parts(ours: str, theirs: str, projections: str = "self") -> dict[str, str]:
    """Returns the paths of an attention block's parts: theirs, by ours."""
    return {
        **{
            f"{ours}.{name}": f"{theirs}.{projections}.{name}" for name in ("query", "key", "value")
        },
        f"{ours}.attention_output": f"{theirs}.output.dense",
        f"{ours}.attention_norm": f"{theirs}.output.LayerNorm",
    }


def layer_parts(
    ours: str, prefix: str, attention: str = "attention", hidden: str = "intermediate"
) -> dict[str, str]:
    """Returns the paths of a whole transformer layer's parts: theirs, by ours."""
    return attention_parts(ours, prefix + attention) | {
        f"{ours}.mlp_hidden": f"{prefix}{hidden}.dense",
        f"{ours}.mlp_output": f"{prefix}output.dense",
        f"{ours}.mlp_norm": f"{prefix}output.LayerNorm",
    }


def convert_layers(
    tensors: Mapping[str, np.ndarray], parts: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """Converts PyTorch's Linear and LayerNorm modules. `parts` maps our paths to theirs."""
    params = {}
    for ours, theirs in parts.items():
        weight = tensors[f"{theirs}.weight"]
        params[f"{ours}.{'kernel' if weight.ndim == 2 else 'scale'}"] = weight.T
        params[f"{ours}.bias"] = tensors[f"{theirs}.bias"]
    return params
