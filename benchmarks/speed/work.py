"""What both contenders are given, as plain arrays."""

import dataclasses
import resource
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]


class Step(NamedTuple):
    objective: str
    length: int
    batch: Arrays  # [members, batch, ...]


@dataclasses.dataclass(frozen=True)
class Training:
    config: dict[str, Any]
    ids: dict[str, int]
    weights: Arrays  # By our names, with the member axis.
    steps: list[Step]


@dataclasses.dataclass(frozen=True)
class Playing:
    config: dict[str, Any]
    ids: dict[str, int]
    questioner: Arrays
    oracle: Arrays
    candidates: Arrays
    detections: Arrays
    targets: np.ndarray
    greedy: bool


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
