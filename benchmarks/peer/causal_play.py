"""Play in our causal layout, with keys and values that last for the whole game."""

from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.peer.layers import DEVICE, KeysValues
from benchmarks.peer.vlp import ANSWER, FIRST_POSITION, GENERATED, QUESTION, REGION, Vlp


class CausalDialogue:
    """Every slot is encoded once. A game with a shorter question leaves gaps in the cache."""

    def __init__(self, model: Vlp, detections: tuple[Tensor, Tensor]) -> None:
        described, present = detections
        self._model, self._known = model, present[:, :0]
        self._contexts: dict[str, KeysValues] = {}
        self._one = one = torch.ones_like(present[:, :1], dtype=torch.long)
        content = torch.cat([model.text(model.ids["cls"] * one, 0 * one), described], 1)
        self._append(content, REGION * one, torch.cat([one > 0, present], 1))
        self._position = (FIRST_POSITION - 1) * one
        self._unread = model.ids["sep"] * one, REGION * one

    def write(self, question: Tensor, choose: Callable[[Tensor], Tensor]) -> None:
        finished = self._one[:, 0] == 0
        for step in range(question.shape[1]):
            states = self._read(*self._unread)[:, -1]
            token = choose(self._model.token_logits(states, torch.full_like(finished, step == 0)))
            finished |= token == self._model.ids["sep"]
            if finished.all():
                return
            question[:, step] = token.masked_fill(finished, -1)
            self._unread = question[:, step, None], QUESTION * self._one

    def hear(self, question: Tensor, answer: Tensor) -> None:
        """A word that filled the question has not been read yet."""
        tokens = torch.stack([question[:, -1], self._model.ids["stop"] + 1 + answer], 1)
        self._unread = tokens, torch.tensor([[QUESTION, ANSWER]], device=DEVICE)

    def candidate_logits(self, candidates: tuple[Tensor, Tensor]) -> Tensor:
        model, one, (described, present) = self._model, self._one, candidates
        self._read(*self._unread)
        content = torch.cat([model.text(model.ids["sep"] * one, 0 * one), described], 1)
        states = self._append(content, GENERATED * one, torch.cat([one > 0, present], 1))
        return model.mlp("guesser", states[:, 1:])[..., 0].float().masked_fill(~present, -torch.inf)

    def _read(self, tokens: Tensor, segments: Tensor) -> Tensor:
        real = tokens >= 0
        positions = self._position + real.cumsum(1) - real.long()
        self._position = self._position + real.sum(1, keepdim=True)
        return self._append(self._model.text(tokens, positions), segments, real, in_order=True)

    def _append(
        self, content: Tensor, segments: Tensor, real: Tensor, in_order: bool = False
    ) -> Tensor:
        model, count = self._model, real.shape[1]
        self._known = torch.cat([self._known, real], 1)
        visible = self._known[:, None].expand(-1, count, -1)
        visible = visible.tril(visible.shape[2] - count) if in_order else visible
        states = model.finish(content, segments)
        for name in model.layers:
            context = model.keys_values(name, states)
            if name in self._contexts:
                pairs = zip(self._contexts[name], context, strict=True)
                keys, values = (torch.cat(pair, 2) for pair in pairs)
                context = keys, values
            self._contexts[name] = context
            states = model.layer(name, states, context, visible)
        return states
