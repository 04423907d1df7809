"""transformers' DETR on some photographs, each alone, with the seconds that each took.

python -m benchmarks.peer.detr CHECKPOINT SIZE OUT.npz PHOTOGRAPH...
"""

import importlib.util
import re
import sys
import time

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps
from safetensors.torch import load_file
from transformers.utils import cached_file

from benchmarks.peer.layers import DEVICE

_FROM_TIMM = {
    r"model\.conv1": "model.embedder.embedder.convolution",
    r"model\.bn1": "model.embedder.embedder.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    **{rf"\.conv{n + 1}\.": f".layer.{n}.convolution." for n in range(3)},
    **{rf"\.bn{n + 1}\.": f".layer.{n}.normalization." for n in range(3)},
    **{rf"\.layer{n + 1}\.": f".encoder.stages.{n}.layers." for n in range(4)},
}


def load(checkpoint: str) -> torch.nn.Module:
    """Without the timm library, the published backbone goes into transformers' own ResNet-50."""
    kind, config = transformers.DetrForObjectDetection, transformers.DetrConfig
    sizes = config.from_pretrained(checkpoint)
    if sizes.backbone_config.model_type == "resnet" or importlib.util.find_spec("timm"):
        return kind.from_pretrained(checkpoint)
    sizes.backbone_config, tensors = transformers.ResNetConfig(out_features=["stage4"]), {}
    for name, tensor in load_file(cached_file(checkpoint, "model.safetensors")).items():
        for theirs, ours in _FROM_TIMM.items():
            name = re.sub(theirs, ours, name)
        tensors[name] = tensor
    return kind.from_pretrained(None, config=sizes, state_dict=tensors)


def main(checkpoint: str, size: str, out: str, *photographs: str) -> None:
    sides = {"shortest_edge": int(size), "longest_edge": round(int(size) * 1333 / 800)}
    processor = transformers.DetrImageProcessorPil(size=sides)
    model = load(checkpoint).eval().to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    found, seconds = [], []
    for path in photographs:
        start = time.perf_counter()
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        with torch.inference_mode():
            outputs = model(**processor(image, return_tensors="pt").to(DEVICE))
        found.append([each[0].cpu().numpy() for each in (outputs.logits, outputs.pred_boxes)])
        seconds.append(time.perf_counter() - start)
    logits, boxes = zip(*found, strict=True)
    np.savez(out, logits=logits, boxes=boxes, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
