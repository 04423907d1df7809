"""What to evaluate, and how. The fields are the flags of `guesswhat eval`."""

import dataclasses
from pathlib import Path

from guesswhat_jax.errors import UsageError

POLICIES = ("greedy", "nucleus", "information_gain")
MOST_DRAFTS = 256


@dataclasses.dataclass(frozen=True)
class Request:
    split: str | None = None
    games: Path | None = None
    data: Path | None = None
    labels: Path | None = None
    all_statuses: bool = False
    sample: int | None = None
    play: bool = False
    new_objects: bool = False
    max_turns: int | None = None
    policy: str | None = None
    top_p: float = 0.9
    oracle: Path | None = None
    guesser: Path | None = None
    answer_model: Path | None = None
    drafts: int = 8
    confidence: float = 0.99
    seed: int = 0
    batch_size: int | None = None

    def __post_init__(self) -> None:
        for name in ("max_turns", "policy", "oracle", "guesser"):
            if getattr(self, name) is not None and not self.play:
                raise UsageError(f"--{name} goes with --play")
        if self.answer_model and self.policy != "information_gain":
            raise UsageError("--answer_model goes with --policy information_gain")
        if not (1 <= self.drafts <= MOST_DRAFTS and 0 < self.confidence <= 1):
            raise UsageError(
                f"--drafts must be from 1 to {MOST_DRAFTS}, and --confidence in (0, 1]"
            )
        if self.new_objects and not self.play:
            raise UsageError("--new_objects goes with --play")
        if self.split and self.games:
            raise UsageError("give --split or --games, not both")
        if self.policy not in (None, *POLICIES):
            raise UsageError(f"--policy must be one of {', '.join(POLICIES)}")
        for name in ("sample", "batch_size"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UsageError(f"--{name} must be at least 1")
        if not 0 < self.top_p <= 1 or self.seed < 0:
            raise UsageError("--top_p must be above 0 and at most 1, and --seed at least 0")

    @property
    def chosen_split(self) -> str:
        """New objects are sought in the training images, as in the papers."""
        return self.split or ("train" if self.new_objects else "test")
