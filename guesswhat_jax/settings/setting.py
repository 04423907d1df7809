"""A setting's default, the values that it may take, and what it means for a stored run."""

import dataclasses
import enum
import math
from typing import Any

from guesswhat_jax.errors import UsageError


class Role(enum.Enum):
    """What a resumed run does about a setting."""

    FIXED = "It may not change."
    CODE = "It names a class, which is imported only with consent. It may not change."
    WEIGHTS = "It is a hub name or a path. Neither it nor its files may change."
    ADJUSTABLE = "It may change, and run.json lists each change."
    FREE = "Training does not depend on it."
    DATA = "It is a path, or several. They may move, but what they hold may not change."
    PLACE = "It is a path, whose content the stage checks by itself."
    RUN = "It names a run that training reads, which must stay the same agent."
    COMPANION = "It names a run that is only copied, and may change."


_OF_PATHS = (Role.WEIGHTS, Role.DATA, Role.PLACE, Role.RUN, Role.COMPANION)


@dataclasses.dataclass(frozen=True)
class Setting:
    """`default` is a value, or a type for a setting that is unset until it is given or resolved."""

    default: Any
    role: Role = Role.FIXED
    choices: tuple[Any, ...] = ()
    least: float = -math.inf
    above: float = -math.inf
    most: float = math.inf
    required: bool = False  # Without it, a stage is refused, and an experiment skips the stage.
    kept: bool = False  # At its default, a resumed run keeps what it had resolved it to.
    was: Any = None  # For runs that were stored before it existed, if not the default.
    patterns: tuple[str, ...] = ("**/[!.]*",)  # The files of a DATA folder that count,
    more_patterns: tuple[str, ...] = ()  # and those that runs of format 1 did not count.

    @property
    def value(self) -> Any:
        """The default, or None if it is unset."""
        return None if isinstance(self.default, type) else self.default

    @property
    def kind(self) -> type:
        """The type of its values."""
        return self.default if isinstance(self.default, type) else type(self.default)

    @property
    def is_path(self) -> bool:
        """Whether it names a file or a folder, or several."""
        return self.role in _OF_PATHS

    def check(self, key: str, value: Any) -> None:
        """Refuses a value that this setting may not take."""
        if self.choices and value not in (*self.choices, self.value):
            raise UsageError(f"{key} is {value!r}, but must be one of {self.choices}")
        if value is None and self.value is not None:
            raise UsageError(f"{key} cannot be unset")
        alike = {float: (float, int), tuple: (tuple, list), list: (tuple, list)}
        if (
            value is not None
            and self.default is not None
            and not isinstance(value, alike.get(self.kind, self.kind))
        ):
            raise UsageError(f"{key} takes a value of type {self.kind.__name__}, not {value!r}")
        if type(value) not in (int, float):
            return
        most = min(self.most, 2**31 - 1) if type(value) is int else self.most
        if not (math.isfinite(value) and self.least <= value <= most and value > self.above):
            limits = {"above": self.above, "at least": self.least, "at most": most}
            bounds = [f"{words} {limit}" for words, limit in limits.items() if math.isfinite(limit)]
            bounds += ["finite"] * (most == math.inf)
            raise UsageError(f"{key} is {value}, but must be {' and '.join(bounds)}")


Settings = dict[str, Any]  # By dotted key: a `Setting`, or just a default.


def declared(settings: Settings) -> dict[str, Setting]:
    """Returns them with a `Setting` around each plain default."""
    return {key: s if isinstance(s, Setting) else Setting(s) for key, s in settings.items()}


def positive(default: Any, **more: Any) -> Setting:
    """Declares a number above 0."""
    return Setting(default, above=0, **more)


def share(default: Any) -> Setting:
    """Declares a number from 0 to 1."""
    return Setting(default, least=0, most=1)


def one_of(*choices: str) -> Setting:
    """Declares one of some words. The first is the default."""
    return Setting(choices[0], choices=choices)


def path(role: Role = Role.DATA, **more: Any) -> Setting:
    """Declares a file or folder, empty by default."""
    return Setting("", role, **more)
