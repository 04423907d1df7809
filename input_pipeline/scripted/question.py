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
        """Builds wordings from a comma-separated list of phrases for each form."""
        return cls(**{form: split(phrases) for form, phrases in forms.items()})


class Question(NamedTuple):
    """A question's wordings, and its meaning as the objects for which the answer is yes."""

    wordings: Wordings
    yes: ObjectSet
    unsure: ObjectSet = 0  # Objects whose annotation does not settle it.

    def answer(self, target: int) -> int:
        """Returns YES, NO or NOT_APPLICABLE for the object with this index."""
        if self.yes >> target & 1:
            return YES
        return NOT_APPLICABLE if self.unsure >> target & 1 else NO

    def fitting(self, answer: int) -> ObjectSet:
        """Returns the objects that would have got this answer.

        For NO, all bits beyond the scene's objects are set too, so mask the result.
        """
        return (self.yes, ~(self.yes | self.unsure), self.unsure & ~self.yes)[answer]


def object_set(flags: Iterable[bool]) -> ObjectSet:
    """Returns the set of the objects whose flag is true."""
    return sum(1 << index for index, flag in enumerate(flags) if flag)


def members(objects: ObjectSet) -> list[int]:
    """Returns the indices of the objects in a set, in ascending order."""
    return [index for index in range(objects.bit_length()) if objects >> index & 1]


def split(phrases: str) -> tuple[str, ...]:
    """Splits a comma-separated list into phrases, tidying spaces and dropping empty ones."""
    return tuple(" ".join(phrase.split()) for phrase in phrases.split(",") if phrase.strip())
