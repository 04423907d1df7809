"""A VQA stage's questions by split, and the answers that it can give."""

import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from input_pipeline.errors import InputError
from input_pipeline.readers import tdiuc
from input_pipeline.readers.tdiuc import VqaQuestion


def split_questions(folder: Path, split: str, validation_share: float) -> list[VqaQuestion]:
    """TDIUC has no validation split, so a share of the training images is held out, by id alone."""
    if split == "test":
        return tdiuc.read_split(folder, "test")
    questions = [
        question
        for question in tdiuc.read_split(folder, "train")
        if (zlib.crc32(question.image_id.encode()) % 1000 < 1000 * validation_share)
        == (split == "valid")
    ]
    if not questions:
        raise InputError(folder, f"validation_share={validation_share} leaves no {split} questions")
    return questions


def answer_vocabulary(config: ConfigDict, training: Sequence[VqaQuestion]) -> list[str]:
    if config.answer_key:
        return tdiuc.read_answer_key(Path(config.answer_key))
    counts = Counter(question.answer for question in training)
    return sorted(counts, key=lambda answer: (-counts[answer], answer))[: config.max_answers]
