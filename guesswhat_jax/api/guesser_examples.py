"""Games as examples for the ensembles paper's guessers."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from guesswhat_jax.api.runs import Run
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ABSENT
from input_pipeline.errors import some_of
from input_pipeline.features.regions import Candidates, Detections, ImageVectors, RegionSource
from input_pipeline.feed import Arrays, Examples
from input_pipeline.ragged import Ragged
from input_pipeline.readers.glove import label_vectors
from input_pipeline.records import Game, label


class GuesserGames:
    def __init__(self, games: Sequence[Game], run: Run, source: RegionSource, origin: Path) -> None:
        scenes, model = [game.scene for game in games], run.config.model
        self.games, self._config = games, run.config
        self.targets = np.array([game.target for game in games], np.int32)
        self.candidates = Candidates(scenes, source, origin)

        dialogues = [run.tokenizer.dialogue(game.turns, model.max_tokens) for game in games]
        self._dialogues = Ragged(np.array([len(ids) for ids in dialogues]))
        self._tokens = np.fromiter(chain.from_iterable(dialogues), np.int32)
        self._unknown = run.tokenizer.special_ids["unk"]

        if "glove" in run.config.candidates:
            names = [candidate.category for scene in scenes for candidate in scene.objects]
            categories, self._vector_rows = np.unique(names, return_inverse=True)
            self._vectors = _glove_vectors([label(name) for name in categories.tolist()], run)
        if model.encoder == "vlstm":
            self._images = ImageVectors(scenes, source, origin)
        if model.encoder == "lxmert":
            role = "detections" if "detections" in source.stores else "candidates"
            self._regions = Detections(scenes, source, role, model.max_regions, origin)
            self._region_width = int(self._regions.counts.max())

    def text_counts(self) -> dict[str, int]:
        at_limit = self._dialogues.counts == self._config.model.max_tokens
        return {
            "dialogues_at_the_token_limit": int(at_limit.sum()),
            "tokens": self._dialogues.total,
            "unknown_tokens": int((self._tokens == self._unknown).sum()),
            "objects_of_unseen_categories": int((self.candidates.labels < 0).sum()),
        }

    def guessing(self) -> Examples:
        return Examples(self._dialogues.counts, self.candidates.counts, self._gather)

    def _gather(self, rows: np.ndarray, width: int) -> Arrays:
        parts, model = self._config.candidates, self._config.model
        places, real = self._dialogues.padded(rows, model.max_tokens)
        objects, present = self.candidates.objects.padded(rows, width)
        batch = {
            "tokens": np.where(real, self._tokens[places], ABSENT),
            "target": self.targets[rows],
            "boxes": self.candidates.boxes[objects],
            "present": present,
            "category": self.candidates.labels[objects],
        }
        if "glove" in parts:
            batch["glove"] = self._vectors[self._vector_rows[objects]]
        if "visual" in parts:
            batch["features"] = self.candidates.features(objects, present)
        if model.encoder == "vlstm":
            batch["image"] = self._images.gather(rows)
        if model.encoder == "lxmert":
            regions = self._regions.gather(rows, self._region_width, classes=False)
            batch |= {f"region_{name}": values for name, values in regions.items()}
        return batch


def _glove_vectors(labels: list[str], run: Run) -> np.ndarray:
    """The run holds its training labels' vectors. Others are looked up in its GloVe file."""
    assert run.label_vectors is not None
    vectors = dict(zip(run.record["labels"], run.label_vectors, strict=True))
    if new := tuple(sorted(set(labels) - vectors.keys())):
        path = run.path("glove")
        if not path.is_file():
            raise UsageError(f"no vector for the label {some_of(new)}, since {path} is gone")
        vectors |= zip(new, label_vectors(path, new, run.config.model.glove_size), strict=True)
    return np.stack([vectors[name] for name in labels])
