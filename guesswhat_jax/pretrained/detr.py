"""Converts a DETR checkpoint of the transformers library to the parameters of `Detr`."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.detr import DetrConfig
from guesswhat_jax.models.resnet import ResNetConfig
from guesswhat_jax.pretrained import hub
from guesswhat_jax.pretrained.bert import convert_layers
from guesswhat_jax.pretrained.resnet import folded, resnet_config

_KIND = {"model_type": "detr", "activation_function": "relu", "position_embedding_type": "sine"}
_SIZES = {"width": "d_model", "heads": "encoder_attention_heads", "mlp_width": "encoder_ffn_dim",
          "encoder_layers": "encoder_layers", "decoder_layers": "decoder_layers",
          "queries": "num_queries"}  # fmt: skip
_TIMM_DEPTHS = {"resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
_PROJECTIONS = {
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "attention_output": "out_proj",
}


def load_detr(name: str) -> tuple[DetrConfig, dict[str, np.ndarray]]:
    """Returns the config and parameters of a DETR on a ResNet, by hub name or folder."""
    hub.require_config(name, _KIND)
    published = hub.read_config(name)
    for key in {*_SIZES.values(), "id2label"} - published.keys():
        raise UsageError(f"the config of {name} has no {key}")
    hub.require_config(name, {"decoder_attention_heads": published[_SIZES["heads"]]})
    names = published["id2label"]
    config = DetrConfig(
        backbone=_backbone(published, name),
        labels=tuple(names.get(str(n), f"category {n}") for n in range(len(names))),
        **{ours: published[theirs] for ours, theirs in _SIZES.items()},
    )
    tensors = hub.read_tensors(name, "model.", "backbone.", "conv_encoder.", "model.")
    tensors = tensors.renamed(_as_transformers_names_it)
    tensors["input_projection.weight"] = tensors["input_projection.weight"][:, :, 0, 0]
    params = {f"backbone.{key}": values for key, values in folded(tensors).items()}
    params["queries.embedding"] = tensors["query_position_embeddings.weight"]
    return config, params | convert_layers(tensors, dict(_parts(config)))


def _backbone(published: dict[str, Any], name: str) -> ResNetConfig:
    described = published.get("backbone_config") or {}
    if described.get("model_type") == "resnet":
        return resnet_config(described, name)
    depths = _TIMM_DEPTHS.get(described.get("backbone") or published.get("backbone", ""))
    if not depths or published.get("dilation"):
        raise UsageError(
            f"the backbone of {name} is not a ResNet-50 or ResNet-101 without dilation"
        )
    return ResNetConfig(64, (256, 512, 1024, 2048), depths, "bottleneck")


def _as_transformers_names_it(name: str) -> str:
    """The published backbones have the names of the timm library."""
    timm = re.fullmatch(r"(?:layer(\d)\.(\d+)\.)?(conv|bn|downsample\.)(\d)\.(\w+)", name)
    if not timm:
        return name
    stage, block, kind, number, tensor = timm.groups()
    is_norm = kind == "bn" or (kind, number) == ("downsample.", "1")
    part = "shortcut" if kind == "downsample." else f"layer.{int(number) - 1}"
    home = (
        f"encoder.stages.{int(stage) - 1}.layers.{block}.{part}" if stage else "embedder.embedder"
    )
    return f"{home}.{'normalization' if is_norm else 'convolution'}.{tensor}"


def _parts(config: DetrConfig) -> Iterator[tuple[str, str]]:
    """Our path and theirs, of each linear layer and norm."""
    yield from (("projection", "input_projection"), ("norm", "decoder.layernorm"))
    yield "classes", "class_labels_classifier"
    for number, ours in enumerate(("box_input", "box.hidden", "box.output")):
        yield ours, f"bbox_predictor.layers.{number}"
    for stack, layers in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
        blocks = {"own": "self_attn"} | ({"image": "encoder_attn"} if stack == "decoder" else {})
        parts = {"mlp.hidden": "fc1", "mlp.output": "fc2", "norm": "final_layer_norm"}
        for ours, theirs in blocks.items():
            parts |= {f"{ours}.{key}": f"{theirs}.{name}" for key, name in _PROJECTIONS.items()}
            parts[f"{ours}.attention_norm"] = f"{theirs}_layer_norm"
        for number in range(layers):
            for ours, theirs in parts.items():
                yield f"{stack}.{number}.{ours}", f"{stack}.layers.{number}.{theirs}"
