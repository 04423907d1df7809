"""Converts an LXMERT checkpoint of the transformers library to the parameters of `Lxmert`."""

from guesswhat_jax.models.lxmert import LxmertConfig
from guesswhat_jax.pretrained import hub
from guesswhat_jax.pretrained.bert import attention_parts, convert_layers, layer_parts

_EMBEDDINGS = {"words": "word", "positions": "position", "segments": "token_type"}
_INPUTS_AND_POOLER = {
    "embedding_norm": "embeddings.LayerNorm",
    "features": "encoder.visn_fc.visn_fc",
    "features_norm": "encoder.visn_fc.visn_layer_norm",
    "boxes": "encoder.visn_fc.box_fc",
    "boxes_norm": "encoder.visn_fc.box_layer_norm",
    "pooler": "pooler.dense",
}
_SIZES = {
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
    "language_layers": "l_layers",
    "vision_layers": "r_layers",
    "cross_layers": "x_layers",
    "positions": "max_position_embeddings",
}


def published_sizes(name: str) -> dict[str, int]:
    """Returns the sizes that a checkpoint's config states, by their names in `LxmertConfig`."""
    published = hub.read_config(name)
    return {ours: published[theirs] for ours, theirs in _SIZES.items() if theirs in published}


def load_lxmert(name: str, config: LxmertConfig) -> hub.Loaded:
    """Returns a checkpoint's weights as parameters, and refuses one that differs from `config`."""
    sizes = {theirs: getattr(config, ours) for ours, theirs in _SIZES.items()}
    inputs = {"vocab_size": config.words, "visual_feat_dim": config.feature_size}
    hub.require_config(name, {"model_type": "lxmert", "hidden_act": "gelu"} | inputs | sizes)
    parts = dict(_INPUTS_AND_POOLER)
    for n in range(config.language_layers):
        parts |= layer_parts(f"language.{n}", f"encoder.layer.{n}.")
    for n in range(config.vision_layers):
        parts |= layer_parts(f"vision.{n}", f"encoder.r_layers.{n}.")
    for n in range(config.cross_layers):
        parts |= attention_parts(f"cross.{n}", f"encoder.x_layers.{n}.visual_attention", "att")
        for ours, theirs in (("language", "lang"), ("vision", "visn")):
            prefix = f"encoder.x_layers.{n}.{theirs}_"
            parts |= layer_parts(f"cross_{ours}.{n}", prefix, "self_att", "inter")
    tensors = hub.read_tensors(name, "module.", "lxmert.", "bert.")
    embeddings = {
        f"{ours}.embedding": tensors[f"embeddings.{theirs}_embeddings.weight"]
        for ours, theirs in _EMBEDDINGS.items()
    }
    return tensors.loaded(embeddings | convert_layers(tensors, parts))
