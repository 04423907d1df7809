"""What to evaluate, and how. The fields are the flags of `guesswhat eval`."""

import dataclasses
from pathlib import Path

from guesswhat_jax.errors import UsageError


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
        for name in ("max_turns", "policy", "oracle", "guesser", "new_objects"):
            if getattr(self, name) is not getattr(Request, name) and not self.play:
                raise UsageError(f"--{name} goes with --play")
        if self.answer_model and self.policy != "information_gain":
            raise UsageError("--answer_model goes with --policy information_gain")
        if self.split and self.games:
            raise UsageError("give --split or --games, not both")
        for name, least in (("sample", 1), ("batch_size", 1), ("seed", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise UsageError(f"--{name} must be at least {least}")

    @property
    def chosen_split(self) -> str:
        """New objects are sought in the training images, as in the papers."""
        return self.split or ("train" if self.new_objects else "test")
