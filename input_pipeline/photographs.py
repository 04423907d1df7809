"""Opens photographs, and cuts out the squares that a ResNet takes."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from input_pipeline.errors import InputError

_CENTRE_SHARE = 224 / 256  # ImageNet's recipe: short side to 256, then the central 224.
_ASPECT_TOLERANCE = 0.05


def open_photograph(path: Path, annotated_size: tuple[float, float] | None) -> Image.Image:
    """In RGB. It may have been scaled since it was annotated, but must have kept its shape."""
    try:
        with Image.open(path) as stored:
            stored.load()
            # Annotation tools differ on whether to turn a photograph as its EXIF tag says.
            turnings = [ImageOps.exif_transpose(stored), stored.copy()]
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(path, f"not a readable photograph: {error}") from None
    for image in turnings:
        if not annotated_size or _same_shape(image.size, annotated_size):
            return _to_rgb(image)
    sizes = (f"{width:g} x {height:g}" for width, height in (stored.size, annotated_size or (0, 0)))
    raise InputError(path, "the photograph is {}, but was annotated as {}".format(*sizes))


def region(image: Image.Image, corners: Sequence[float]) -> Image.Image:
    """`corners` are fractions. The result is clipped to the frame, and has at least one pixel."""
    left, top, right, bottom = np.multiply(corners, image.size * 2).round(3)
    left, top = np.clip(np.floor([left, top]), 0, np.subtract(image.size, 1))
    right, bottom = np.clip(np.ceil([right, bottom]), (left + 1, top + 1), image.size)
    return image.crop((int(left), int(top), int(right), int(bottom)))


def central_square(image: Image.Image, size: int) -> np.ndarray:
    """Scales only the part that is kept, so a long thin box costs no more than another."""
    side = min(image.size) * _CENTRE_SHARE
    left, top = (image.width - side) / 2, (image.height - side) / 2
    box = left, top, left + side, top + side
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))


def _same_shape(a: tuple[float, float], b: tuple[float, float]) -> bool:
    return abs(math.log(a[0] * b[1] / (a[1] * b[0]))) < _ASPECT_TOLERANCE


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converting would clip it to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
