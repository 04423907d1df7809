"""ResNet features of whole photographs and of their boxes."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from guesswhat_jax.api.folder_lock import only_writer
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.resnet import ResNetConfig
from guesswhat_jax.pretrained.resnet import load_resnet
from guesswhat_jax.tasks.task import Params, bind, require_shapes
from guesswhat_jax.training.mesh import Devices
from input_pipeline import files
from input_pipeline.errors import InputError
from input_pipeline.feature_files import extracted
from input_pipeline.photo_boxes import Photograph, find_photographs
from input_pipeline.photographs import central_square, open_photograph, region

_PHOTOGRAPHS_PER_SHARD = 32
_CROPS_PER_DEVICE = 16


def extract(
    scenes: Sequence[Path], images: Path, out: Path, model: str, crop_size: int
) -> dict[str, Any]:
    """Resumes if `out` holds part of the same extraction. Returns its description."""
    if not 32 <= crop_size <= 1024:
        raise UsageError("--crop_size must be from 32 to 1024")
    photographs = find_photographs(scenes, images)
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
        "inputs": files.digest(
            [[p.key, p.annotated_size, p.candidates, p.detections] for p in photographs]
        ),
    }
    with only_writer(out):
        _claim(out, description)
        encode = _encoder(config, params)
        unwritten = [n for n in range(len(shards)) if not extracted.shard_path(out, n).exists()]
        left = sum(len(shards[number]) for number in unwritten)
        with tqdm(
            total=len(photographs), initial=len(photographs) - left, unit=" photographs"
        ) as bar:
            for number in unwritten:
                _extract_shard(shards[number], crop_size, encode, extracted.shard_path(out, number))
                bar.update(len(shards[number]))
    return description


def _claim(out: Path, description: dict[str, Any]) -> None:
    if (out / extracted.DESCRIPTION).exists():
        earlier = files.read_json(out / extracted.DESCRIPTION)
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
    return bind(config, params)(pixels)


def _extract_shard(
    photographs: Sequence[Photograph],
    size: int,
    encode: Callable[[np.ndarray], np.ndarray],
    path: Path,
) -> None:
    rows, boxes, crops = [], [], []
    for photograph in photographs:
        image = open_photograph(photograph.path, photograph.annotated_size)
        width, height = photograph.annotated_size or image.size
        by_role = [(0.0, 0.0, width, height)], photograph.candidates, photograph.detections
        for role, pixel_boxes in zip(extracted.ROLES, by_role, strict=True):
            for x, y, w, h in pixel_boxes:
                corners = x / width, y / height, (x + w) / width, (y + h) / height
                rows.append((photograph.key, role))
                boxes.append(corners)
                crops.append(central_square(region(image, corners), size))
    extracted.write_shard(path, rows, np.array(boxes, np.float32), encode(np.stack(crops)))
