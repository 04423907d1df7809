"""Chooses the scene and the target of each game: at random, or alike for everyone in a study."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from guesswhat_jax.errors import UsageError
from input_pipeline.records import Scene

ROLES = ("oracle", "questioner")


class Deal(NamedTuple):
    """One game, before its first move."""

    scene: int
    target: int
    place: dict[str, Any] | None = None  # In a study: its seed, and the game's number in its role.


class Dealer:
    """With `study`, everyone gets the same so many games in each role, each on a new scene."""

    def __init__(self, scenes: Sequence[Scene], study: int | None, seed: int) -> None:
        if study and len(ROLES) * study > len(scenes):
            raise UsageError(
                f"--study {study} needs {len(ROLES) * study} scenes, and there are {len(scenes)}"
            )
        self._scenes, self.study, self.seed = scenes, study, seed
        self._order = random.Random(seed).sample(range(len(scenes)), len(scenes))

    def deal(self, role: str, played: int) -> Deal:
        """Returns the next game of someone who has `played` so many in this role."""
        if not self.study:
            scene = random.randrange(len(self._scenes))
            return Deal(scene, random.randrange(len(self._scenes[scene].objects)))
        if played >= self.study:
            raise UsageError(
                f"You have played all {self.study} games as the {role.title()}. Thank you"
            )
        scene = self._order[len(ROLES) * played + ROLES.index(role)]
        target = random.Random(f"{self.seed} {scene}").randrange(len(self._scenes[scene].objects))
        return Deal(scene, target, {"seed": self.seed, "game": played + 1})
