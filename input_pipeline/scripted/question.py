"""A question before it is put into words: what it means, and the ways to say it."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

YES, NO, NOT_APPLICABLE = range(3)

ObjectSet = int  # Bit i stands for a scene's object i.


@dataclasses.dataclass(frozen=True, eq=False)
class Wordings:
    """Phrases with one meaning, by grammatical form. The most usual phrase comes first."""

    nouns: tuple[str, ...] = ()  # is it a DOG
    predicates: tuple[str, ...] = ()  # is it ON THE LEFT
    modifiers: tuple[str, ...] = ()  # is it the LEFTMOST one
    does: tuple[str, ...] = ()  # does it HAVE WHEELS
    you: tuple[str, ...] = ()  # can you SIT ON it

    @classmethod
    def parse(cls, **forms: str) -> "Wordings":
        return cls(**{form: split(phrases) for form, phrases in forms.items()})


class Question(NamedTuple):
    wordings: Wordings
    yes: ObjectSet
    unsure: ObjectSet = 0  # Objects whose annotation does not settle it.

    def answer(self, target: int) -> int:
        if self.yes >> target & 1:
            return YES
        return NOT_APPLICABLE if self.unsure >> target & 1 else NO

    def fitting(self, answer: int) -> ObjectSet:
        """The objects that would have got this answer."""
        return (self.yes, ~(self.yes | self.unsure), self.unsure & ~self.yes)[answer]


def object_set(flags: Iterable[bool]) -> ObjectSet:
    return sum(1 << index for index, flag in enumerate(flags) if flag)


def members(objects: ObjectSet) -> list[int]:
    return [index for index in range(objects.bit_length()) if objects >> index & 1]


def split(phrases: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in phrases.split(",") if phrase.strip())
