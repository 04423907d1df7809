"""Everyday knowledge about categories, as the chance that a person would answer Yes."""

import functools
import tomllib
from collections.abc import Collection
from importlib import resources
from typing import Any, NamedTuple

from input_pipeline.scripted.lexicon import Concept, Lexicon, coco_supercategories
from input_pipeline.scripted.question import split

FORMS = ("nouns", "predicates", "does", "you")
SURELY, MAYBE, HARDLY = 0.98, 0.5, 0.01


class Fact(NamedTuple):
    """Phrases of one form and meaning, with the chance of a Yes for the labels that have any."""

    form: str
    phrases: tuple[str, ...]
    chances: dict[str, float]
    weight: float = 1.0  # How often it is asked.


class Knowledge:
    """What the lexicon and `knowledge.toml` say about some labels."""

    def __init__(self, labels: Collection[str]) -> None:
        coco, written = coco_supercategories(), read_table("knowledge")
        self.lexicon = lexicon = Lexicon({name: coco.get(name, "") for name in labels})
        foreign = dict.fromkeys(sorted(set(labels) - lexicon.known), MAYBE)
        estimated = [
            Fact(
                form, phrases, _chances(value, lexicon.known) | (foreign if form != "nouns" else {})
            )
            for form in FORMS
            for key, value in written[form].items()
            if (phrases := tuple(phrase for phrase in split(key) if phrase not in foreign))
        ]
        self._estimates = {(f.form, phrase): f for f in estimated for phrase in f.phrases}
        concepts = [*lexicon.concepts, *lexicon.kinds.values(), lexicon.scenery]
        self.facts = estimated + [fact for concept in concepts for fact in _facts(concept)]
        self.names = {
            name: Fact("nouns", concept.wordings.nouns, {name: SURELY})
            for name, concept in lexicon.names.items()
        }
        # Things that none of the categories is, so that nothing else is known of them.
        self.strange_nouns = [
            phrase
            for fact in self.facts
            if fact.form == "nouns" and max(fact.chances.values(), default=0) < 0.35
            for phrase in fact.phrases
        ]
        self.about = {
            name: [fact for fact in self.facts if fact.chances.get(name, 0) > 0.15]
            for name in labels
        }
        self._colours = {
            colour: _expanded(names)
            for key, names in written["colours"].items()
            for colour in split(key)
        }
        self._plain = frozenset().union(*self._colours.values())

    def chances(self, fact: Fact, phrase: str) -> dict[str, float]:
        """Returns the chances for one of a fact's phrases. An estimate for that phrase wins."""
        estimate = self._estimates.get((fact.form, phrase), fact)
        return fact.chances | estimate.chances

    def may_be(self, name: str, colour: str) -> bool:
        """Returns whether things of a category often have that colour."""
        return name not in self._plain or name in self._colours.get(colour, ())


@functools.cache
def read_table(name: str) -> dict[str, Any]:
    """Reads one of this package's TOML files."""
    return tomllib.loads(resources.files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


def _facts(concept: Concept) -> list[Fact]:
    chances = dict.fromkeys(concept.unsure, MAYBE) | dict.fromkeys(concept.labels, SURELY)
    return [
        Fact(form, phrases, chances, concept.weight)
        for form in FORMS
        if (phrases := getattr(concept.wordings, form))
    ]


def _chances(value: str, known: Collection[str]) -> dict[str, float]:
    chances: dict[str, float] = {}
    for part in value.split(";"):
        tenths, names = part.split(maxsplit=1)
        chance = min(max(int(tenths) / 10, HARDLY), SURELY)
        chances |= {name: chance for name in _expanded(names) if name in known}
    return chances


def _expanded(names: str) -> frozenset[str]:
    coco, groups, found = coco_supercategories(), read_table("knowledge")["groups"], set[str]()
    for name in split(names):
        if name == "*":
            found |= coco.keys()
        elif name[1:] in groups and name[0] == "@":
            found |= _expanded(groups[name[1:]])
        elif name[0] == "@":
            found |= {label for label, parent in coco.items() if parent == name[1:]}
        else:
            found.add(name)
    return frozenset(found)
