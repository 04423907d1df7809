"""transformers' ResNet features of RGB bytes. Arguments: checkpoint, pixels (.npy), outputs."""

import sys

import numpy as np
import torch
from transformers import ResNetModel
from transformers.utils.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

checkpoint, pixels_path, outputs_path = sys.argv[1:]
pixels = (np.load(pixels_path) / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
with torch.no_grad():
    outputs = ResNetModel.from_pretrained(checkpoint).eval()(
        torch.tensor(pixels).float().permute(0, 3, 1, 2)
    )
np.save(outputs_path, outputs.pooler_output[..., 0, 0].numpy())
