"""The arrays that each objective is given. All of them lead with the batch axis."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

Array = Any  # NumPy's while a batch is gathered, and JAX's once it is on the devices.
Batch = Mapping[str, Any]  # Any of these types, for code that only passes a batch on.


class RegionBatch(TypedDict):
    boxes: Array  # [B, R, 4] corners, as fractions of the image
    present: Array  # [B, R] false at padding
    features: Array  # [B, R, size]
    class_probabilities: Array  # [B, R, classes]
    confidences: NotRequired[Array]  # [B, R, 1], which only some detectors give


class QuestionBatch(RegionBatch):
    question: Array  # [B, L]
    answer: NotRequired[Array]  # [B], which only a loss reads


class AnswerBatch(QuestionBatch):
    target: Array  # [B]


class DialogueBatch(RegionBatch):
    questions: Array  # [B, N, L]
    answers: Array  # [B, N]
    target: NotRequired[Array]  # [B], which only a loss reads


class AskBatch(DialogueBatch):
    question: Array  # [B, L]


class AttributesBatch(TypedDict):
    state: Array  # [B, D]
    labels: Array  # [B, attributes]


class GuesserBatch(TypedDict):
    tokens: Array  # [B, T] negative at padding
    target: Array  # [B]
    boxes: Array  # [B, C, 4]
    present: Array  # [B, C]
    category: Array  # [B, C] -1 if it is new to the run
    glove: NotRequired[Array]  # [B, C, size]
    features: NotRequired[Array]  # [B, C, size]
    image: NotRequired[Array]  # [B, size], if the encoder reads "image"
    region_features: NotRequired[Array]  # [B, R, size], and the next two, if it reads "regions"
    region_boxes: NotRequired[Array]
    region_present: NotRequired[Array]
