"""PyTorch's LSTM on random inputs, with its gradients. Argument: the .npz file to write."""

import sys

import numpy as np
import torch

torch.manual_seed(0)
lstm = torch.nn.LSTM(5, 7)
inputs, weights = torch.randn(11, 3, 5, requires_grad=True), torch.randn(11, 3, 7)
states, _ = lstm(inputs)
(states * weights).sum().backward()
named = {"inputs": inputs, **dict(lstm.named_parameters())}
arrays = {name: value.detach() for name, value in named.items()}
gradients = {f"d_{name}": value.grad for name, value in named.items()}
np.savez(sys.argv[1], states=states.detach(), weights=weights, **arrays, **gradients)
