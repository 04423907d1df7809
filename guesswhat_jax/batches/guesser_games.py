"""Games as examples for the ensembles paper's guessers."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.models.batches import PAIR_SLOTS, GuesserBatch
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.guesser import GuesserConfig
from input_pipeline.features.regions import Candidates, Detections, ImageVectors, RegionSource
from input_pipeline.feed import Examples
from input_pipeline.ragged import Ragged
from input_pipeline.records import Game, label


class GuesserGames:
    """Games as arrays. `vectors` gives the GloVe vectors of some labels, if they are needed."""

    def __init__(
        self,
        games: Sequence[Game],
        model: GuesserConfig,
        tokenizer: Any,
        vectors: Callable[[list[str]], np.ndarray],
        source: RegionSource,
        origin: Path,
    ) -> None:
        self.games, self._model, scenes = games, model, [game.scene for game in games]
        self.targets = np.array([game.target for game in games], np.int32)
        self.candidates = Candidates(scenes, source, origin)

        dialogues = [tokenizer.dialogue(game.turns, model.options.max_tokens) for game in games]
        self._dialogues = Ragged(np.array([len(ids) for ids in dialogues]))
        self._tokens = np.fromiter(chain.from_iterable(dialogues), np.int32)
        self._unknown = tokenizer.special_ids["unk"]

        if "glove" in model.candidates:
            names = [candidate.category for scene in scenes for candidate in scene.objects]
            categories, self._vector_rows = np.unique(names, return_inverse=True)
            self._vectors = vectors([label(name) for name in categories.tolist()])
        if "image" in model.encoder.reads:
            self._images = ImageVectors(scenes, source, origin)
        if "regions" in model.encoder.reads:
            role = "detections" if "detections" in source.stores else "candidates"
            self._regions = Detections(scenes, source, role, model.options.max_regions, origin)
            self._region_width = int(self._regions.counts.max())

    def text_counts(self) -> dict[str, int]:
        """Returns how much of the text and of the labels the model could not read."""
        at_limit = self._dialogues.counts == self._model.options.max_tokens
        return {
            "dialogues_at_the_token_limit": int(at_limit.sum()),
            "tokens": self._dialogues.total,
            "unknown_tokens": int((self._tokens == self._unknown).sum()),
            "objects_of_unseen_categories": int((self.candidates.labels < 0).sum()),
        }

    def guessing(self) -> Examples:
        """Returns one example for each game."""
        lengths = self._dialogues.counts
        room = {PAIR_SLOTS: lengths} if self._model.encoder.takes_pairs else {}
        return Examples(lengths, self.candidates.counts, self._gather, room)

    def _gather(self, rows: np.ndarray, width: int) -> GuesserBatch:
        places, real = self._dialogues.padded(rows, self._model.options.max_tokens)
        objects, present = self.candidates.objects.padded(rows, width)
        batch = GuesserBatch(
            tokens=np.where(real, self._tokens[places], ABSENT),
            target=self.targets[rows],
            boxes=self.candidates.boxes[objects],
            present=present,
            category=self.candidates.labels[objects],
        )
        if "glove" in self._model.candidates:
            batch["glove"] = self._vectors[self._vector_rows[objects]]
        if "visual" in self._model.candidates:
            batch["features"] = self.candidates.features(objects, present)
        if "image" in self._model.encoder.reads:
            batch["image"] = self._images.gather(rows)
        if "regions" in self._model.encoder.reads:
            regions = self._regions.gather(rows, self._region_width, classes=False)
            batch["region_features"], batch["region_boxes"] = regions["features"], regions["boxes"]
            batch["region_present"] = regions["present"]
        return batch
