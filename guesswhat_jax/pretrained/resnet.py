"""Converts a ResNet checkpoint of the transformers library to the parameters of `ResNet`."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.resnet import ResNetConfig
from guesswhat_jax.pretrained import hub

_BATCH_NORM_EPSILON = 1e-5


def load_resnet(name: str) -> tuple[ResNetConfig, dict[str, np.ndarray]]:
    """Returns a checkpoint's config and parameters. It must be a transformers ResNet."""
    return resnet_config(hub.read_config(name), name), folded(hub.read_tensors(name, "resnet."))


def resnet_config(published: Mapping[str, Any], name: str) -> ResNetConfig:
    """Returns the sizes in a published config, and refuses any but a ResNet's with ReLUs."""
    if (published.get("model_type"), published.get("hidden_act")) != ("resnet", "relu"):
        raise UsageError(f"{name} is not a transformers ResNet")
    keys = {field.name for field in dataclasses.fields(ResNetConfig)} & published.keys()
    sizes: dict[str, Any] = {key: tuple(published[key]) for key in ("hidden_sizes", "depths")}
    return ResNetConfig(**{key: published[key] for key in keys} | sizes)


def folded(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns our parameters, with each batch norm folded into its convolution."""
    params = {}
    for theirs in (
        key.removesuffix(".convolution.weight") for key in tensors if "convolution" in key
    ):
        scale, shift, mean, variance = (
            tensors[f"{theirs}.normalization.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = scale / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = tensors[f"{theirs}.convolution.weight"].transpose(2, 3, 1, 0)
        ours = re.sub(r"^encoder\.|layers\.", "", theirs).replace("embedder.embedder", "stem")
        params[f"{ours}.kernel"] = (kernel * scale).astype(np.float32)
        params[f"{ours}.bias"] = (shift - mean * scale).astype(np.float32)
    return params
