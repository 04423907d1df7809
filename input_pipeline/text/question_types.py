"""Sorts questions into types, and finds the categories that they name, by keywords."""

import re
from collections.abc import Iterable

from input_pipeline.scripted.lexicon import Lexicon, coco_supercategories
from input_pipeline.scripted.phrasing import plural

_ATTRIBUTES = {
    "colour": "white black red blue green brown yellow grey gray pink purple silver gold beige tan "
    "dark darker color colour colored coloured colorful",
    "shape": "round square rectangular oval circular triangular flat curved pointed shape shaped",
    "size": "big bigger biggest large larger largest huge small smaller smallest little "
    "tiny tiniest tall taller tallest short shorter shortest long wide thin size",
    "texture": "wood wooden metal metallic steel plastic paper leather fabric cloth striped "
    "stripes spotted spots shiny soft furry transparent pattern made",
    "action": "sitting standing walking running riding holding wearing eating playing lying laying "
    "looking facing flying carrying using smiling moving parked grazing jumping held worn",
    "spatial": "left right top bottom middle center centre centered front back behind background "
    "foreground near nearest next close closer closest far farther farthest furthest above below "
    "under between beside corner edge side half upper lower highest lowest leftmost rightmost "
    "topmost row first second third fourth fifth last 1st 2nd 3rd 4th 5th",
}
_SUPERCATEGORIES = (
    "animal vehicle food furniture appliance electronic electronics device utensil accessory fruit "
    "vegetable container clothing equipment toy transportation alive living edible"
)
TYPES = (*_ATTRIBUTES, "object", "supercategory", "other")


class QuestionReader:
    """A keyword matcher for questions about objects with the given category labels."""

    def __init__(self, labels: Iterable[str]) -> None:
        parents = coco_supercategories()
        lexicon = Lexicon({name: parents.get(name, "") for name in labels})
        self._labels = {
            form: name
            for name, concept in lexicon.names.items()
            for noun in concept.wordings.nouns
            for form in (noun, plural(noun))
        }
        self._labels |= (
            dict.fromkeys(("man", "woman", "boy", "girl", "guy"), "person")
            if "person" in lexicon.names
            else {}
        )
        longest_first = sorted(self._labels, key=len, reverse=True)
        self._names = re.compile(rf"\b(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})\b")

    def named(self, question: str) -> set[str]:
        """Returns the labels that a question names directly, by synonym or in the plural."""
        return {
            self._labels[name] for name in self._names.findall(" ".join(question.lower().split()))
        }

    def types(self, question: str) -> list[str]:
        """Returns every attribute type that fits a question.

        If none does, it returns the first that fits of "object", "supercategory" and "other".
        """
        words = set(re.findall(r"\w+", question.lower()))
        if found := [
            kind for kind, keywords in _ATTRIBUTES.items() if words.intersection(keywords.split())
        ]:
            return found
        if self.named(question):
            return ["object"]
        return ["supercategory" if words.intersection(_SUPERCATEGORIES.split()) else "other"]
