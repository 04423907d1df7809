"""ResNet features of whole photographs and of their boxes."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.resnet import ResNetConfig
from guesswhat_jax.pretrained.resnet import load_resnet
from guesswhat_jax.runs.folder_lock import only_writer
from guesswhat_jax.tasks.task import Params, bind, require_shapes
from guesswhat_jax.training.mesh import Devices
from input_pipeline.errors import InputError
from input_pipeline.features.formats import extracted
from input_pipeline.image_names import ImageName
from input_pipeline.photographs.boxes import Photograph, find_photographs
from input_pipeline.photographs.pixels import central_square, region
from input_pipeline.storage import files

_PHOTOGRAPHS_PER_SHARD = 32
_CROPS_PER_DEVICE = 16


def extract(
    scenes: Sequence[Path],
    images: Path,
    out: Path,
    model: str,
    crop_size: int,
    keep_crowds: bool = False,
) -> dict[str, Any]:
    """Does only what `out` lacks or has from older photographs. Returns its description."""
    if not 32 <= crop_size <= 1024:
        raise UsageError("--crop_size must be from 32 to 1024")
    photographs = find_photographs(scenes, images, keep_crowds)
    if not photographs:
        raise InputError(scenes[0], "no image has boxes to extract")
    config, params = load_resnet(model)
    require_shapes(config, params, model, whole=True)
    weights = hashlib.sha256(b"".join(params[name].tobytes() for name in sorted(params)))
    shards = [
        photographs[n : n + _PHOTOGRAPHS_PER_SHARD]
        for n in range(0, len(photographs), _PHOTOGRAPHS_PER_SHARD)
    ]
    description = {
        "format_version": extracted.FORMAT_VERSION,
        "source": f"ResNet {weights.hexdigest()[:12]} at {crop_size} px",
        "model": model,
        "shards": len(shards),
        "boxes": {
            "image": len(photographs),
            "candidates": sum(len(photograph.candidates) for photograph in photographs),
            "detections": sum(len(photograph.detections) for photograph in photographs),
        },
        "inputs": files.digest([[p.name, p.candidates, p.detections] for p in photographs]),
    }
    with only_writer(out):
        _claim(out, description)
        encode = _encoder(config, params)
        checksums = [files.digest([files.checksum(p.path) for p in shard]) for shard in shards]
        paths = [extracted.shard_path(out, number) for number in range(len(shards))]
        unwritten = [n for n, path in enumerate(paths) if extracted.made_from(path) != checksums[n]]
        for number in unwritten:  # So that an interruption leaves no stale shard to be prepared.
            paths[number].unlink(missing_ok=True)
        left = sum(len(shards[number]) for number in unwritten)
        with tqdm(
            total=len(photographs), initial=len(photographs) - left, unit=" photographs"
        ) as bar:
            for number in unwritten:
                rows, boxes, crops = _crops(shards[number], crop_size)
                extracted.write_shard(paths[number], rows, boxes, encode(crops), checksums[number])
                bar.update(len(shards[number]))
    return description


def _claim(out: Path, description: dict[str, Any]) -> None:
    if extracted.is_extraction(out):
        earlier = files.read_json(out / extracted.DESCRIPTION)
        if earlier["format_version"] != extracted.FORMAT_VERSION:
            raise UsageError(f"{out} is from another release: extract into a new folder")
        if any(earlier.get(key) != description[key] for key in ("source", "inputs")):
            raise UsageError(f"{out} holds features of other photographs, boxes or weights")
    elif any(not path.name.startswith(".") for path in out.iterdir()):
        raise InputError(out, "this already exists: remove it, or choose another folder")
    else:
        files.write_json(out / extracted.DESCRIPTION, description)


def _encoder(
    config: ResNetConfig, params: dict[str, np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    devices = Devices()
    on_device, size = jax.device_put(params, devices.sharding()), _CROPS_PER_DEVICE * devices.count

    def encode(crops: np.ndarray) -> np.ndarray:
        padded = np.pad(crops, [(0, -len(crops) % size), (0, 0), (0, 0), (0, 0)])
        batches = (
            jax.device_put(batch, devices.sharding("data"))
            for batch in np.split(padded, len(padded) // size)
        )
        with jax.default_matmul_precision("highest"):
            return np.concatenate([resnet_features(config, on_device, batch) for batch in batches])[
                : len(crops)
            ]

    return encode


@functools.partial(jax.jit, static_argnums=0)
def resnet_features(config: ResNetConfig, params: Params, pixels: jax.Array) -> jax.Array:
    """Returns the pooled features of a batch of crops."""
    return bind(config, params)(pixels)


def _crops(
    photographs: Sequence[Photograph], size: int
) -> tuple[list[tuple[ImageName, str]], np.ndarray, np.ndarray]:
    """Each box's image and role, its corners as fractions, and its pixels."""
    rows, boxes, crops = [], [], []
    for photograph in photographs:
        image = photograph.open()
        width, height = photograph.name.size or image.size
        by_role = [(0.0, 0.0, width, height)], photograph.candidates, photograph.detections
        for role, pixel_boxes in zip(extracted.ROLES, by_role, strict=True):
            for x, y, w, h in pixel_boxes:
                corners = x / width, y / height, (x + w) / width, (y + h) / height
                rows.append((photograph.name, role))
                boxes.append(corners)
                crops.append(central_square(region(image, corners), size))
    return rows, np.array(boxes, np.float32), np.stack(crops)
