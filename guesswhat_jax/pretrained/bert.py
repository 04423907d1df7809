"""A BERT checkpoint as the starting point of the encoder and the generator head."""

from collections.abc import Callable, Mapping

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ANSWER_WORDS, ModelConfig
from guesswhat_jax.models.layout import POSITIONS, Segment
from guesswhat_jax.pretrained import hub

_LAYER_PARTS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "mlp_hidden": "intermediate.dense",
    "mlp_output": "output.dense",
    "mlp_norm": "output.LayerNorm",
}
_GENERATOR_PARTS = {
    "generator": "cls.predictions.transform.dense",
    "generator_norm": "cls.predictions.transform.LayerNorm",
}


def check_bert(name: str, config: ModelConfig) -> None:
    published = {"hidden_act": "gelu", "layer_norm_eps": 1e-12} | hub.read_config(name)
    needed = {
        "model_type": "bert",
        "hidden_act": "gelu",
        "vocab_size": config.tokens.wordpieces,
        "hidden_size": config.width,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "intermediate_size": config.mlp_width,
        "layer_norm_eps": config.layer_norm_epsilon,
        "max_position_embeddings": POSITIONS,
    }
    for key, ours in needed.items():
        if published.get(key) != ours:
            raise UsageError(
                f"{name} has {key} {published.get(key)}, but this run's model has {ours}"
            )


def load_bert(
    name: str, config: ModelConfig, pieces: Callable[[str], list[int]]
) -> dict[str, np.ndarray]:
    """`pieces` tokenizes. [STOP] and the answers start from the mean of their words' pieces."""
    check_bert(name, config)
    tensors = hub.read_tensors(name, prefix="bert.")
    new_tokens = [pieces(word) for word in ("stop", *ANSWER_WORDS)]

    def with_new_tokens(table: np.ndarray) -> np.ndarray:
        return np.concatenate([table, np.stack([table[ids].mean(0) for ids in new_tokens])])

    parts = {"encoder.embedding_norm": "embeddings.LayerNorm"} | {
        f"encoder.layers.{layer}.{ours}": f"encoder.layer.{layer}.{theirs}"
        for layer in range(config.layers)
        for ours, theirs in _LAYER_PARTS.items()
    }
    try:
        params = {
            "encoder.words.embedding": with_new_tokens(
                tensors["embeddings.word_embeddings.weight"]
            ),
            "encoder.positions.embedding": tensors["embeddings.position_embeddings.weight"],
            # As in VLP: regions are BERT's first sentence, and all text is its second.
            "encoder.segments.embedding": tensors["embeddings.token_type_embeddings.weight"][
                [int(segment != Segment.REGION) for segment in Segment]
            ],
        }
        if "cls.predictions.bias" in tensors:
            params["token_bias"] = with_new_tokens(tensors["cls.predictions.bias"])
            parts |= _GENERATOR_PARTS
        return params | convert_layers(tensors, parts)
    except KeyError as error:
        raise UsageError(f"{name} lacks the tensor {error}") from None


def convert_layers(
    tensors: Mapping[str, np.ndarray], parts: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """PyTorch's Linear and LayerNorm modules as Flax's. `parts` maps our paths to theirs."""
    params = {}
    for ours, theirs in parts.items():
        weight = tensors[f"{theirs}.weight"]
        params[f"{ours}.{'kernel' if weight.ndim == 2 else 'scale'}"] = weight.T
        params[f"{ours}.bias"] = tensors[f"{theirs}.bias"]
    return params
