"""When things happen in a run, and where a run stands."""

import dataclasses
import math

import numpy as np


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A run's length and learning rates, and how often it validates, saves and logs."""

    steps: int
    learning_rate: float
    schedule_steps: int  # Apart from `steps`, so that extending a run does not rewrite its past.
    warmup: float
    final_rate: float
    validate_every: int
    checkpoint_every: int
    log_every: int
    patience: int  # 0 never stops early.
    profile_steps: int = 0
    profile_after: int = 0

    def rate(self, step: int) -> float:
        """Returns the learning rate of the update that completes `step`.

        The rate rises linearly, falls linearly, and then stays at a floor.
        """
        knots = [0, self.warmup * self.schedule_steps, self.schedule_steps]
        return self.learning_rate * float(np.interp(step, knots, [0, 1, self.final_rate]))

    def profiled(self, step: int) -> range:
        """Returns the steps to trace, for a run that starts or resumes after `step`."""
        first = max(step, min(step + self.profile_after, self.steps - self.profile_steps)) + 1
        return range(first, min(first + self.profile_steps, self.steps + 1))

    def next_validation(self, step: int) -> int:
        """Returns the first step after `step` that is validated. The last step always is."""
        return min(self.steps, (step // self.validate_every + 1) * self.validate_every)


@dataclasses.dataclass
class Member:
    """One member's best validation so far, and how long it has trained."""

    best_score: float | None = None
    best_step: int = 0
    waited: int = 0  # Validations since the best one.
    last_step: int = 0
    seconds: float = 0.0
    retired: bool = False


@dataclasses.dataclass
class Progress:
    """The position of a run and of each of its members, as saved with every checkpoint."""

    members: list[Member]
    step: int = 0
    # Measurements of the steps since the last log line, so that a resumed run logs the same means.
    window: dict[str, list[list[float]]] = dataclasses.field(default_factory=dict)

    def active(self, patience: int) -> np.ndarray:
        """Returns which members still train: those neither retired nor out of patience."""
        limit = patience or math.inf
        return np.array([member.waited < limit and not member.retired for member in self.members])

    def retire_those_left_behind(self) -> None:
        """Retires members that missed the others' steps, so that more patience cannot wake them."""
        for member in self.members:
            member.retired = member.last_step < self.step

    def record_scores(self, scores: np.ndarray, patience: int) -> np.ndarray:
        """Records a validation score for each member, and returns which members improved.

        Higher is better. A member that ran out of patience no longer takes part.
        """
        improved = np.zeros(len(self.members), bool)
        for index in np.flatnonzero(self.active(patience)):
            member, score = self.members[index], float(scores[index])
            if member.best_score is None or score > member.best_score:
                member.best_score, member.best_step, member.waited = score, self.step, 0
                improved[index] = True
            else:
                member.waited += 1
        return improved

    @property
    def last_improvement(self) -> int | None:
        """The latest step at which any member improved, or None before the first validation."""
        steps = [member.best_step for member in self.members if member.best_score is not None]
        return max(steps, default=None)
