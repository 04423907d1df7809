"""The VLP Oracle and Questioner, with our loss for the generator."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peer.layers import DEVICE, Batch, KeysValues, Network, take
from benchmarks.speed.work import Arrays

REGION, QUESTION, ANSWER, GENERATED = range(4)
PADDING, SOURCE, TOKEN, QUERY, CANDIDATE = range(5)
FIRST_POSITION = 102

Block = tuple[Tensor, Any, Any, int]  # Tokens, their positions and segments, and their role.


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
        history = self._history(questions, answers)
        is_answer = history > ids["stop"]
        one = torch.ones(len(present), 1, dtype=torch.long, device=DEVICE)
        start = FIRST_POSITION + 1 + (history >= 0).sum(1, keepdim=True)
        blocks: list[Block] = [
            (ids["cls"] * one, 0, REGION, SOURCE),
            (present.long() - 1, 0, REGION, SOURCE),
            (ids["sep"] * one, FIRST_POSITION - 1, REGION, SOURCE),
            (history, FIRST_POSITION - 1 + (history >= 0).cumsum(1), QUESTION + is_answer, SOURCE),
            (ids["sep"] * one, start - 1, QUESTION, SOURCE),
        ]
        if target:
            places = start + torch.arange(target[0].shape[1], device=DEVICE)
            queries = torch.where(target[1] < 0, -1, ids["mask"])
            blocks += [(target[0], places, GENERATED, TOKEN), (queries, places, GENERATED, QUERY)]
        embedded, roles, positions, _ = self._packed(blocks, described, [1])
        return Sequence(embedded, roles, positions, start)

    def _history(self, questions: Tensor, answers: Tensor) -> Tensor:
        answer_tokens = torch.where(answers < 0, -1, self.ids["stop"] + 1 + answers)
        return torch.cat([questions, answer_tokens[..., None]], 2).flatten(1)

    def _packed(
        self, blocks: list[Block], described: Tensor, of_regions: list[int]
    ) -> list[Tensor]:
        """Embedded slots, their roles and positions, and the place that each had in the blocks."""
        columns = [torch.cat([torch.zeros_like(b[0]) + b[n] for b in blocks], 1) for n in range(4)]
        real = columns[0] >= 0
        order = (~real).byte().argsort(dim=1, stable=True)[:, : int(real.sum(1).max())]
        tokens, positions, segments, roles = (column.gather(1, order) for column in columns)

        flags = torch.cat([torch.full_like(b[0][0], n in of_regions) for n, b in enumerate(blocks)])
        placed = take(described, (flags.cumsum(0) - 1).clamp(min=0)[order])
        content = torch.where(flags[order, None] > 0, placed, self.text(tokens, positions))
        return [self.finish(content, segments), roles * (tokens >= 0), positions, order]

    def causal_loss(self, batch: Batch) -> Tensor:
        """Both objectives from one pass, in our causal layout."""
        ids, prefix = self.ids, "candidate_"
        offered = {k.removeprefix(prefix): v for k, v in batch.items() if k.startswith(prefix)}
        (seen, present), (candidates, real) = self.regions(batch), self.regions(offered)
        questions, history = batch["questions"], self._history(batch["questions"], batch["answers"])
        one, is_answer = torch.ones_like(history[:, :1]), history > ids["stop"]
        blocks: list[Block] = [
            (ids["cls"] * one, 0, REGION, SOURCE),
            (present.long() - 1, 0, REGION, SOURCE),
            (ids["sep"] * one, FIRST_POSITION - 1, REGION, TOKEN),
            (history, FIRST_POSITION - 1 + (history >= 0).cumsum(1), QUESTION + is_answer, TOKEN),
            (ids["sep"] * one, 0, GENERATED, CANDIDATE),
            (real.long() - 1, 0, GENERATED, CANDIDATE),
        ]
        embedded, roles, positions, order = self._packed(
            blocks, torch.cat([seen, candidates], 1), [1, 5]
        )
        states = self.encode(Sequence(embedded, roles, positions, one))[0]

        first_word = 2 + present.shape[1]
        scores = torch.full(real.shape, -torch.inf, device=DEVICE)
        is_candidate = (roles == CANDIDATE) & (order > first_word + history.shape[1])
        scores[real] = self.mlp("guesser", states[is_candidate])[:, 0].float()

        # A word is followed by the next or by [SEP], and an answer by a first word or by [STOP].
        after = functional.pad(questions[..., 1:], (0, 1), value=-1)
        after = torch.where(after < 0, ids["sep"], after)
        after[..., -1] = -1
        firsts = functional.pad(questions[..., 0], (0, 1), value=-1)
        firsts = torch.where((firsts < 0) & batch["finished"][:, None], ids["stop"], firsts)
        labels = torch.cat(
            [firsts[:, :1], torch.cat([after, firsts[:, 1:, None]], 2).flatten(1)], 1
        )
        places = (order - first_word + 1).clamp(0, history.shape[1])
        labels = labels.gather(1, places).masked_fill(roles != TOKEN, -1)
        opens = places % (questions.shape[2] + 1) == 0
        logits = self.token_logits(states[labels >= 0], opens[labels >= 0])
        asking = functional.cross_entropy(logits, labels[labels >= 0], reduction="sum")

        pointed = states @ self.norm("embedding_norm", candidates).mT * states.shape[2] ** -0.5
        pointed = pointed.float().masked_fill(~real[:, None], -torch.inf)
        answered = (roles == TOKEN) & opens & (places > 0)
        targets = batch["target"][:, None].expand_as(answered)[answered]
        tracking = functional.cross_entropy(pointed[answered], targets, reduction="sum")
        guessing = functional.cross_entropy(scores, batch["target"])
        return guessing + (tracking / 5 + asking / 25) / len(scores)

    def encode(self, sequence: Sequence) -> tuple[Tensor, list[Tensor], list[KeysValues]]:
        """The final states, and each layer's inputs and its keys and values."""
        states, roles, positions, _ = sequence
        prefix = (roles[:, :, None] >= TOKEN) & (roles[:, None] == TOKEN)
        visible = (roles[:, None] == SOURCE) | (
            prefix & (positions[:, None] < positions[..., None])
        )
        visible = visible | ((roles[:, :, None] == CANDIDATE) & (roles[:, None] != PADDING))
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
        if objective == "dialogue":
            return self.causal_loss(batch)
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
