"""transformers' BERT on the inputs in one .npz file. Arguments: checkpoint, inputs, outputs."""

import sys

import numpy as np
import torch
from transformers import BertForMaskedLM

checkpoint, inputs_path, outputs_path = sys.argv[1:]
model = BertForMaskedLM.from_pretrained(checkpoint, attn_implementation="eager").eval()
inputs = {name: torch.tensor(values).long() for name, values in np.load(inputs_path).items()}
inputs["attention_mask"] = (inputs["attention_mask"][:, None] - 1) * 1e9
with torch.no_grad():
    outputs = model(**inputs, output_hidden_states=True)
np.savez(outputs_path, states=outputs.hidden_states[-1].numpy(), logits=outputs.logits.numpy())
