"""Each layer of transformers' BERT on one .npz file. Arguments: checkpoint, inputs, outputs."""

import sys

import numpy as np
import torch
from transformers import BertModel

checkpoint, inputs_path, outputs_path = sys.argv[1:]
model = BertModel.from_pretrained(checkpoint, attn_implementation="eager").eval()
inputs = {name: torch.tensor(values).long() for name, values in np.load(inputs_path).items()}
inputs["attention_mask"] = (inputs["attention_mask"][:, None] - 1) * 1e9
with torch.no_grad():
    np.save(outputs_path, torch.stack(model(**inputs, output_hidden_states=True).hidden_states))
