"""Everything that fixes a model's shape. Hashable, so that it can be static under `jit`."""

import dataclasses
import math

ABSENT = -1  # Pads questions and answers, whatever id the tokenizer gives to [PAD].
ANSWER_WORDS = ("yes", "no", "n/a")


@dataclasses.dataclass(frozen=True)
class Tokens:
    """Special ids. [STOP] and the three answers follow the word pieces, so no text yields them."""

    wordpieces: int
    pad: int
    unk: int
    cls: int
    sep: int
    mask: int

    @property
    def stop(self) -> int:
        return self.wordpieces

    @property
    def first_answer(self) -> int:
        return self.wordpieces + 1

    @property
    def size(self) -> int:
        return self.first_answer + len(ANSWER_WORDS)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    tokens: Tokens
    feature_size: int
    classes: int
    width: int
    layers: int
    heads: int
    mlp_width: int
    dropout: float
    layer_norm_epsilon: float
    max_turns: int
    max_question_tokens: int
    turn_embeddings: bool
    relative_geometry: bool
    vlp_layout: bool = False
    confidences: bool = False  # Whether that layout reads the detector's own.
    label_pieces: tuple[tuple[int, ...], ...] = ()  # Each class's name, if regions are to carry it.
    dtype: str = "float32"
    rematerialise: bool = False

    @property
    def init_scale(self) -> float:
        """BERT's 0.02 at width 768, scaled so that narrow models start with the same gain."""
        return 0.02 * math.sqrt(768 / self.width)
