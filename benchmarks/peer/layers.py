"""Layers over a dict of parameters that has our names."""

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.speed.work import Arrays

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Batch = dict[str, Tensor]
KeysValues = tuple[Tensor, Tensor]


class Network:
    def __init__(self, weights: Arrays, heads: int = 1, dropout: float = 0.0) -> None:
        self.heads, self.rate = heads, dropout
        self.parameters = {
            name: torch.tensor(w.T if name.endswith("kernel") else w, device=DEVICE)
            .contiguous()
            .requires_grad_()
            for name, w in weights.items()
        }

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(
            x, self.parameters[f"{name}.kernel"], self.parameters[f"{name}.bias"]
        )

    def embed(self, name: str, rows: Tensor) -> Tensor:
        return functional.embedding(rows, self.parameters[f"{name}.embedding"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        scale, bias = self.parameters[f"{name}.scale"], self.parameters[f"{name}.bias"]
        return functional.layer_norm(x, scale.shape, scale, bias, 1e-12)

    def mlp(self, name: str, x: Tensor) -> Tensor:
        return self.linear(f"{name}.output", self.linear(f"{name}.hidden", x).relu())

    def dropout(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.rate, training=self.rate > 0)

    def keys_values(self, name: str, x: Tensor) -> KeysValues:
        return self._by_head(f"{name}.key", x), self._by_head(f"{name}.value", x)

    def attend(self, name: str, x: Tensor, context: KeysValues, visible: Tensor) -> Tensor:
        mixed = functional.scaled_dot_product_attention(
            self._by_head(f"{name}.query", x), *context, visible[:, None], self.rate
        )
        update = self.linear(f"{name}.attention_output", mixed.transpose(1, 2).flatten(2))
        return self.norm(f"{name}.attention_norm", x + self.dropout(update))

    def layer(self, name: str, x: Tensor, context: KeysValues, visible: Tensor) -> Tensor:
        x = self.attend(name, x, context, visible)
        hidden = functional.gelu(self.linear(f"{name}.mlp_hidden", x))
        update = self.dropout(self.linear(f"{name}.mlp_output", hidden))
        return self.norm(f"{name}.mlp_norm", x + update)

    def _by_head(self, name: str, x: Tensor) -> Tensor:
        return self.linear(name, x).unflatten(2, (self.heads, -1)).transpose(1, 2)


def on_device(arrays: Arrays) -> Batch:
    tensors = {name: torch.tensor(values, device=DEVICE) for name, values in arrays.items()}
    return {name: t.long() if t.dtype == torch.int32 else t for name, t in tensors.items()}


def take(states: Tensor, rows: Tensor) -> Tensor:
    return states[torch.arange(len(states), device=DEVICE)[:, None], rows]
