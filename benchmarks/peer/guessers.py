"""The V-LSTM and LXMERT guessers, with category and spatial candidates."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peer.layers import DEVICE, Batch, Network
from benchmarks.speed.work import Arrays


class Guesser(Network):
    def dialogue(self, batch: Batch, tokens: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, objective: str, batch: Batch) -> Tensor:
        tokens = batch["tokens"][:, : int((batch["tokens"] >= 0).sum(1).max())]
        dialogue = self.linear("encoder.output", self.dialogue(batch, tokens)).tanh()
        present = batch["present"]
        left, top, right, bottom = (2 * batch["boxes"][present] - 1).unbind(1)
        centre = (left + right) / 2, -(top + bottom) / 2
        spatial = torch.stack([left, -bottom, right, -top, *centre, right - left, bottom - top], 1)
        categories = self.embed("candidates.category", batch["category"][present] + 1)
        candidates = self.mlp("candidates", torch.cat([categories, spatial], 1)).relu()
        scores = torch.full(present.shape, -torch.inf, device=DEVICE)
        scores[present] = (candidates * dialogue[present.nonzero()[:, 0]]).sum(1).float()
        return functional.cross_entropy(scores, batch["target"])


class VisualLstm(Guesser):
    def __init__(self, weights: Arrays, model: dict[str, Any]) -> None:
        super().__init__(weights, dropout=model["image_dropout"])
        self._lstm = torch.nn.LSTM(model["word_width"], model["lstm_width"], device=DEVICE)
        for ours, theirs in (("input", "ih"), ("recurrent", "hh")):
            for part, kind in (("kernel", "weight"), ("bias", "bias")):
                name, own = (
                    f"encoder.lstm.{ours}.{part}",
                    getattr(self._lstm, f"{kind}_{theirs}_l0"),
                )
                own.data.copy_(self.parameters[name])
                self.parameters[name] = own

    def dialogue(self, batch: Batch, tokens: Tensor) -> Tensor:
        packed = torch.nn.utils.rnn.pack_padded_sequence(
            self.embed("encoder.words", tokens.clamp(min=0)),
            (tokens >= 0).sum(1).cpu(),
            batch_first=True,
            enforce_sorted=False,
        )
        _, (last, _) = self._lstm(packed)
        return torch.cat([last[0], self.dropout(batch["image"])], 1)


class Lxmert(Guesser):
    def __init__(self, weights: Arrays, model: dict[str, Any]) -> None:
        self._sizes = model["lxmert"]
        renamed = {name.removeprefix("encoder.lxmert."): w for name, w in weights.items()}
        super().__init__(renamed, self._sizes["heads"], self._sizes["dropout"])

    def dialogue(self, batch: Batch, tokens: Tensor) -> Tensor:
        words, regions = (tokens >= 0)[:, None], batch["region_present"][:, None]
        places = torch.arange(tokens.shape[1], device=DEVICE)
        text = self.embed("words", tokens.clamp(min=0)) + self.embed("positions", places)
        text = self.dropout(self.norm("embedding_norm", text + self.embed("segments", 0 * places)))
        features, boxes = (
            self.norm(f"{part}_norm", self.linear(part, batch[f"region_{part}"].float()))
            for part in ("features", "boxes")
        )
        seen = self.dropout((features + boxes) / 2)

        def own(name: str, x: Tensor, visible: Tensor) -> Tensor:
            return self.layer(name, x, self.keys_values(name, x), visible)

        for n in range(self._sizes["language_layers"]):
            text = own(f"language.{n}", text, words)
        for n in range(self._sizes["vision_layers"]):
            seen = own(f"vision.{n}", seen, regions)
        for n in range(self._sizes["cross_layers"]):
            cross = f"cross.{n}"
            informed = self.attend(cross, text, self.keys_values(cross, seen), regions)
            if n + 1 < self._sizes["cross_layers"]:  # Nothing reads the last layer's regions.
                seen = self.attend(cross, seen, self.keys_values(cross, text), words)
                seen = own(f"cross_vision.{n}", seen, regions)
            text = own(f"cross_language.{n}", informed, words)
        return self.linear("pooler", text[:, 0]).tanh()
