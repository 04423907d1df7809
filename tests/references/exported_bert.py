"""transformers' tokens and states of a text. Arguments: checkpoint, text, outputs (.npz)."""

import sys

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

checkpoint, text, outputs_path = sys.argv[1:]
model, loading = AutoModel.from_pretrained(
    checkpoint, add_pooling_layer=False, output_loading_info=True
)
assert not any(loading.values()), loading
inputs = AutoTokenizer.from_pretrained(checkpoint)(text, return_tensors="pt")
with torch.no_grad():
    states = model.eval()(**inputs).last_hidden_state
np.savez(outputs_path, tokens=inputs["input_ids"].numpy(), states=states.numpy())
