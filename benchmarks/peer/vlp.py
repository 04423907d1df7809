"""The VLP Oracle and Questioner, with our loss for the generator."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peer.layers import DEVICE, Batch, KeysValues, Network, take
from benchmarks.speed.work import Arrays

REGION, QUESTION, ANSWER, GENERATED = range(4)
PADDING, SOURCE, TOKEN, QUERY = range(4)
_FIRST_POSITION = 102


class Sequence(NamedTuple):
    embedded: Tensor  # [B, T, D], padded to the batch's longest.
    roles: Tensor
    positions: Tensor
    next_position: Tensor  # [B, 1]


class Vlp(Network):
    def __init__(
        self, weights: Arrays, model: dict[str, Any], ids: dict[str, int], dropout: float
    ) -> None:
        renamed = {name.removeprefix("encoder."): w for name, w in weights.items()}
        super().__init__(renamed, model["heads"], dropout)
        self.ids, self.layers = ids, [f"layers.{n}" for n in range(model["layers"])]

    def regions(self, batch: Batch) -> tuple[Tensor, Tensor]:
        width = int(batch["present"].sum(1).max())
        boxes, features, classes = (
            batch[name][:, :width].float() for name in ("boxes", "features", "class_probabilities")
        )
        area = (boxes[..., 2:] - boxes[..., :2]).prod(-1, keepdim=True)
        described = torch.cat([functional.normalize(features, dim=-1), classes, boxes, area], -1)
        return self.linear("regions.projection", described), batch["present"][:, :width]

    def text(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.embed("words", tokens.clamp(min=0)) + self.embed("positions", positions)

    def finish(self, content: Tensor, segments: Tensor) -> Tensor:
        return self.dropout(self.norm("embedding_norm", content + self.embed("segments", segments)))

    def lay_out(
        self,
        regions: tuple[Tensor, Tensor],
        questions: Tensor,
        answers: Tensor,
        target: tuple[Tensor, Tensor] | None = None,  # The question to write, and its labels.
    ) -> Sequence:
        ids, (described, present) = self.ids, regions
        answer_tokens = torch.where(answers < 0, -1, ids["stop"] + 1 + answers)
        history = torch.cat([questions, answer_tokens[..., None]], 2).flatten(1)
        is_answer = history > ids["stop"]
        one = torch.ones(len(present), 1, dtype=torch.long, device=DEVICE)
        start = _FIRST_POSITION + 1 + (history >= 0).sum(1, keepdim=True)
        blocks: list[tuple[Tensor, Any, Any, int]] = [
            (ids["cls"] * one, 0, REGION, SOURCE),
            (present.long() - 1, 0, REGION, SOURCE),
            (ids["sep"] * one, _FIRST_POSITION - 1, REGION, SOURCE),
            (history, _FIRST_POSITION - 1 + (history >= 0).cumsum(1), QUESTION + is_answer, SOURCE),
            (ids["sep"] * one, start - 1, QUESTION, SOURCE),
        ]
        if target:
            places = start + torch.arange(target[0].shape[1], device=DEVICE)
            queries = torch.where(target[1] < 0, -1, ids["mask"])
            blocks += [(target[0], places, GENERATED, TOKEN), (queries, places, GENERATED, QUERY)]
        columns = [torch.cat([torch.zeros_like(b[0]) + b[n] for b in blocks], 1) for n in range(4)]
        real = columns[0] >= 0
        order = (~real).byte().argsort(dim=1, stable=True)[:, : int(real.sum(1).max())]
        tokens, positions, segments, roles = (column.gather(1, order) for column in columns)

        is_region = ((order >= 1) & (order <= present.shape[1]))[..., None]
        placed = take(described, (order - 1).clamp(0, present.shape[1] - 1))
        content = torch.where(is_region, placed, self.text(tokens, positions))
        return Sequence(self.finish(content, segments), roles * (tokens >= 0), positions, start)

    def encode(self, sequence: Sequence) -> tuple[Tensor, list[Tensor], list[KeysValues]]:
        """The final states, and each layer's inputs and its keys and values."""
        states, roles, positions, _ = sequence
        prefix = (roles[:, :, None] >= TOKEN) & (roles[:, None] == TOKEN)
        visible = (roles[:, None] == SOURCE) | (
            prefix & (positions[:, None] < positions[..., None])
        )
        visible = visible | torch.eye(roles.shape[1], dtype=torch.bool, device=DEVICE)
        inputs, contexts = [], []
        for name in self.layers:
            inputs.append(states)
            contexts.append(self.keys_values(name, states))
            states = self.layer(name, states, contexts[-1], visible)
        return states, inputs, contexts

    def candidate_logits(
        self, regions: tuple[Tensor, Tensor], questions: Tensor, answers: Tensor
    ) -> Tensor:
        states = self.encode(self.lay_out(regions, questions, answers))[0]
        scores = self.mlp("guesser", states[:, 1 : 1 + regions[1].shape[1]])[..., 0]
        return scores.float().masked_fill(~regions[1], -torch.inf)

    def answer_logits(
        self, regions: tuple[Tensor, Tensor], question: Tensor, target: Tensor
    ) -> Tensor:
        unanswered = torch.full((len(question), 1), -1, device=DEVICE)
        states = self.encode(self.lay_out(regions, question[:, None], unanswered))[0]
        return self.mlp("head", states[:, 0] * take(states, 1 + target[:, None])[:, 0])

    def token_logits(self, states: Tensor, is_first: Tensor) -> Tensor:
        ids, hidden = self.ids, functional.gelu(self.linear("generator", states))
        logits = functional.linear(
            self.norm("generator_norm", hidden),
            self.parameters["words.embedding"],
            self.parameters["token_bias"],
        ).float()
        logits[:, [ids["pad"], ids["cls"], ids["mask"], -3, -2, -1]] = -torch.inf
        closing = torch.where(is_first, ids["sep"], ids["stop"])
        return logits.scatter(1, closing[:, None], -torch.inf)

    def loss(self, objective: str, batch: Batch) -> Tensor:
        regions, dialogue = self.regions(batch), (batch["questions"], batch["answers"])
        if objective == "guess":
            return functional.cross_entropy(
                self.candidate_logits(regions, *dialogue), batch["target"]
            )
        question = batch["question"]
        places = torch.arange(question.shape[1], device=DEVICE).expand_as(question)
        closes = (places == (question >= 0).sum(1, keepdim=True)) & (
            question[:, :1] != self.ids["stop"]
        )
        labels = torch.where(closes, self.ids["sep"], question)
        sequence = self.lay_out(regions, batch["questions"], batch["answers"], (question, labels))
        queries = self.encode(sequence)[0][sequence.roles == QUERY]
        logits = self.token_logits(queries, places[labels >= 0] == 0)
        return functional.cross_entropy(logits, labels[labels >= 0])
