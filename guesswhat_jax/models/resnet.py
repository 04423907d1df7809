"""A ResNet for features and for the detector. Its batch norms are folded into the convolutions."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Inside = Any  # A mask [B, H, W, 1] of what is not padding, or None if there is no padding.


@dataclasses.dataclass(frozen=True)
class ResNetConfig:
    """The sizes of a ResNet, named as in the transformers library."""

    embedding_size: int
    hidden_sizes: tuple[int, ...]
    depths: tuple[int, ...]
    layer_type: str
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False

    def build(self, rngs: nnx.Rngs) -> "ResNet":
        """Returns a ResNet of these sizes, with random weights."""
        return ResNet(self, rngs)


def _convolution(inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs) -> nnx.Conv:
    return nnx.Conv(inputs, outputs, (size, size), stride, padding=size // 2, rngs=rngs)


def _convolve(convolution: nnx.Conv, x: jax.Array, inside: Inside) -> tuple[jax.Array, Inside]:
    """Padding is zeroed before a kernel can reach it, so that it acts as the image's own edge."""
    if inside is None:
        return convolution(x), None
    stride, is_wide = convolution.strides, convolution.kernel_size[0] > 1
    return convolution(x * inside if is_wide else x), inside[:, ::stride, ::stride]


class Block(nnx.Module):
    """A residual block, of the basic or the bottleneck kind."""

    def __init__(
        self, config: ResNetConfig, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs
    ) -> None:
        narrow = outputs // 4
        first, second = (stride, 1) if config.downsample_in_bottleneck else (1, stride)
        shapes = {
            "basic": [(inputs, outputs, 3, stride), (outputs, outputs, 3, 1)],
            "bottleneck": [
                (inputs, narrow, 1, first),
                (narrow, narrow, 3, second),
                (narrow, outputs, 1, 1),
            ],
        }[config.layer_type]
        self.layer = nnx.List([_convolution(*shape, rngs) for shape in shapes])
        reshapes = inputs != outputs or stride != 1
        self.shortcut = _convolution(inputs, outputs, 1, stride, rngs) if reshapes else None

    def __call__(self, x: jax.Array, inside: Inside) -> tuple[jax.Array, Inside]:
        shortcut = x if self.shortcut is None else self.shortcut(x)
        for number, convolution in enumerate(self.layer):
            x, inside = _convolve(convolution, jax.nn.relu(x) if number else x, inside)
        return jax.nn.relu(x + shortcut), inside


class ResNet(nnx.Module):
    """A ResNet without its classifier, which normalises pixels as for ImageNet."""

    def __init__(self, config: ResNetConfig, rngs: nnx.Rngs) -> None:
        self.stem = _convolution(3, config.embedding_size, 7, 2, rngs)
        self.stages: nnx.List = nnx.List()
        inputs = config.embedding_size
        for number, (outputs, depth) in enumerate(
            zip(config.hidden_sizes, config.depths, strict=True)
        ):
            stride = 2 if number or config.downsample_in_first_stage else 1
            rest = [Block(config, outputs, outputs, 1, rngs) for _ in range(depth - 1)]
            self.stages.append(nnx.List([Block(config, inputs, outputs, stride, rngs), *rest]))
            inputs = outputs

    def __call__(self, pixels: jax.Array) -> jax.Array:
        """Returns the pooled features before the classifier, for RGB bytes [B, H, W, 3]."""
        return self.feature_map(pixels, None)[0].mean((1, 2))

    def feature_map(self, pixels: jax.Array, inside: Inside) -> tuple[jax.Array, Inside]:
        """Returns the last stage's output and its mask. Padding changes nothing inside it."""
        x = (pixels / 255 - jnp.array(_IMAGENET_MEAN)) / jnp.array(_IMAGENET_STD)
        x, inside = _convolve(self.stem, x, inside)
        if inside is not None:
            x, inside = x * inside, inside[:, ::2, ::2]
        x = nnx.max_pool(jax.nn.relu(x), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage in self.stages:
            for block in stage:
                x, inside = block(x, inside)
        return x, inside
