"""Opens photographs, and cuts out the squares that a ResNet takes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from input_pipeline.errors import InputError
from input_pipeline.image_names import Size, same_shape, size_in_words
from input_pipeline.readers.box_convention import all_inside
from input_pipeline.records import Box

_CENTRE_SHARE = 224 / 256  # ImageNet's recipe: short side to 256, then the central 224.


def open_photograph(
    path: Path, annotated_size: Size | None, boxes: Sequence[Box] = ()
) -> Image.Image:
    """Opens a photograph in RGB, turned as its EXIF tag says unless it was annotated as stored.

    It may have been scaled since it was annotated, but must have kept its shape. It is refused if
    `boxes` show that the annotated width and height are swapped.
    """
    try:
        with Image.open(path) as stored:
            stored.load()
            # Annotation tools differ on whether to turn a photograph as its EXIF tag says.
            upright = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(path, f"not a readable photograph: {error}") from None
    if not annotated_size or same_shape(upright.size, annotated_size):
        return _to_rgb(upright)
    sizes = size_in_words(stored.size), size_in_words(annotated_size)
    if not same_shape(stored.size, annotated_size):
        raise InputError(path, "the photograph is {}, but was annotated as {}".format(*sizes))
    if not all_inside(boxes, annotated_size) and all_inside(boxes, annotated_size[::-1]):
        raise InputError(
            path,
            f"it was annotated as {sizes[1]}, but its boxes fit only once it is turned as its EXIF "
            "tag says: swap width and height for every turned photograph in the annotations",
        )
    return _to_rgb(stored)


def region(image: Image.Image, corners: Sequence[float]) -> Image.Image:
    """Crops an image to `corners`, which are fractions of it.

    The result is clipped to the frame, and has at least one pixel.
    """
    left, top, right, bottom = np.multiply(corners, image.size * 2).round(3)
    left, top = np.clip(np.floor([left, top]), 0, np.subtract(image.size, 1))
    right, bottom = np.clip(np.ceil([right, bottom]), (left + 1, top + 1), image.size)
    return image.crop((int(left), int(top), int(right), int(bottom)))


def central_square(image: Image.Image, size: int) -> np.ndarray:
    """Returns the central square that ImageNet's recipe keeps, as `size` by `size` pixels.

    It scales only the part that is kept, so a long thin box costs no more than another.
    """
    side = min(image.size) * _CENTRE_SHARE
    left, top = (image.width - side) / 2, (image.height - side) / 2
    box = left, top, left + side, top + side
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converting would clip it to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
