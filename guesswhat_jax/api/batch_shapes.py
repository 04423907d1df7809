"""The shapes of a stage's batches on GuessWhat?!, for planning without data."""

from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax.api.recipe import Inputs


class Extent(NamedTuple):
    turns: int
    words: int  # Of a question.
    candidates: int


class Step(NamedTuple):
    length: int
    batch: dict[str, jax.ShapeDtypeStruct]


TYPICAL = Extent(turns=5, words=6, candidates=9)
LONG = Extent(turns=18, words=10, candidates=20)


def assumed_steps(
    config: ConfigDict, inputs: Inputs, extent: Extent, *leading: int
) -> dict[str, Step]:
    """By objective. Every array starts with the `leading` axes."""

    def array(dtype: Any, *shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*leading, *shape), dtype)

    def regions(count: int, prefix: str = "") -> dict[str, jax.ShapeDtypeStruct]:
        return {
            f"{prefix}boxes": array(np.float32, count, 4),
            f"{prefix}present": array(bool, count),
            f"{prefix}features": array(np.float16, count, inputs.feature_size),
            f"{prefix}class_probabilities": array(np.float16, count, inputs.classes),
        }

    model, (turns, words, candidates) = config.model, extent
    history = min(turns, config.get("most_turns") or model.max_turns) * (words + 1)
    labels = {"target": array(np.int32), "answer": array(np.int32)}
    if config.task == "guesser":
        batch = {
            "tokens": array(np.int32, model.max_tokens),
            "category": array(np.int32, candidates),
            "glove": array(np.float32, candidates, model.glove_size),
            "image": array(np.float32, inputs.image_size),
        }
        batch |= labels | regions(candidates) | regions(model.max_regions, "region_")
        return {"guess": Step(min(history + 2, model.max_tokens), batch)}
    if config.task == "probe":
        batch = {"state": array(np.float32, model.width), "labels": array(bool, inputs.outputs)}
        return {"attributes": Step(1, batch)}

    text = labels | {
        "question": array(np.int32, model.max_question_tokens),
        "questions": array(np.int32, model.max_turns, model.max_question_tokens),
        "answers": array(np.int32, model.max_turns),
    }
    detections = model.max_regions if inputs.feature_size else candidates
    if "oracle" not in config:
        count = detections if config.task == "vqa" else candidates
        return {"answer": Step(count + words + 3, text | regions(count))}
    before = history if extent is LONG else history // 2  # A typical turn is half way through.
    return {
        "guess": Step(candidates + history + 3, text | regions(candidates)),
        "ask": Step(detections + before + 2 * words + 4, text | regions(detections)),
    }
