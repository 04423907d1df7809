"""Saves a random transformers LXMERT in three formats, with its outputs. Argument: a folder."""

import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import LxmertConfig, LxmertModel

folder = Path(sys.argv[1])
torch.manual_seed(0)
sizes = {"hidden_size": 24, "num_attention_heads": 3, "intermediate_size": 20, "vocab_size": 50}
layers = {"l_layers": 2, "r_layers": 1, "x_layers": 2}
model = LxmertModel(LxmertConfig(visual_feat_dim=32, **sizes, **layers)).eval()
with torch.no_grad():
    for name, parameter in model.named_parameters():  # Biases and norms too, so that mix-ups show.
        is_scale = parameter.ndim == 1 and name.endswith("weight")
        parameter.normal_(float(is_scale), 0.3)

model.save_pretrained(folder / "safetensors")
for name, prefix in (("zip", "lxmert."), ("stream", "module.bert.")):
    shutil.copytree(folder / "safetensors", folder / name, ignore=lambda *_: ["model.safetensors"])
    state = {prefix + key: value.t().contiguous().t() for key, value in model.state_dict().items()}
    torch.save(
        state, folder / name / "pytorch_model.bin", _use_new_zipfile_serialization=name == "zip"
    )

tokens = torch.randint(0, 50, (3, 9)).masked_fill(
    torch.arange(9) >= torch.tensor([[9], [2], [5]]), -1
)
present = torch.arange(6) < torch.tensor([[3], [6], [5]])
features, boxes = torch.rand(3, 6, 32), torch.rand(3, 6, 4)
with torch.no_grad():
    outputs = model(tokens.clamp(min=0), features, boxes, (tokens >= 0).float(), present.float())
np.savez(
    folder / "reference.npz",
    tokens=tokens,
    features=features,
    boxes=boxes,
    present=present,
    **outputs,
)
