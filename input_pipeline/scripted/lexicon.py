"""What can be asked about a file's categories: their own names, plus the everyday English that
`lexicon.toml` has for COCO's."""

import dataclasses
import functools
import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

from input_pipeline.scripted.question import Wordings, split


class Concept(NamedTuple):
    """Something that an object may be or do: its wordings, and the labels that it is true of.

    For the labels in `unsure`, the category alone does not settle it.
    """

    wordings: Wordings
    labels: frozenset[str]
    unsure: frozenset[str] = frozenset()
    weight: float = 1.0


class Lexicon:
    """The names, concepts, colours and details that can be asked about one file's categories."""

    def __init__(self, supercategories: Mapping[str, str]) -> None:
        """`supercategories` has every label of the file."""
        data = self._data = _read_lexicon()
        coco = coco_supercategories()
        # A "mouse" filed under "animal" is not COCO's mouse, and must not be called electronic.
        all_coco = supercategories.keys() <= coco.keys()
        self.known = frozenset(
            name
            for name, parent in supercategories.items()
            if name in coco and (parent == coco[name] or (all_coco and parent not in data["coco"]))
        )
        foreign = frozenset(supercategories) - self.known
        own_groups = {supercategories[name] for name in foreign} - {""} - supercategories.keys()
        self._taken = foreign | own_groups

        self.names = {
            name: Concept(Wordings(nouns=(name, *self._nouns("synonyms", name))), frozenset([name]))
            for name in supercategories
        }
        self.concepts = [
            Concept(
                Wordings(nouns=(group,)),
                frozenset(name for name, parent in supercategories.items() if parent == group),
                weight=4,
            )
            for group in sorted(own_groups)
        ]
        # A lone group says nothing, and is usually an exporter's filler such as "none".
        self.concepts = [c for c in self.concepts if len(c.labels) < len(supercategories)]
        self.concepts += [
            concept
            for entry in data["concepts"]
            if (concept := self._concept(entry, foreign)).labels
        ]
        self.kinds = {
            name: Concept(Wordings(nouns=nouns), frozenset(), frozenset([name]))
            for name in sorted(self.known)
            if (nouns := self._nouns("kinds", name))
        }
        self.scenery = Concept(Wordings(nouns=self._free(data["scenery"])), frozenset(), foreign)
        self.colours = split(data["colours"])
        kinds = f"{data['people']}, {data['kinds']['person']}"
        self.body_parts = _named_by(split(data["body_parts"]), supercategories)
        self.people = _named_by(split(kinds), supercategories) - self.body_parts
        self.groups = {group: self._labels(names) for group, names in data["groups"].items()}
        self.details = {
            name: [Wordings.parse(**entry["forms"]) for entry in data["details"]
                   if "of" not in entry or name in self._labels(entry["of"])]
            for name in supercategories
        }  # fmt: skip

    def _concept(self, entry: dict[str, Any], foreign: frozenset[str]) -> Concept:
        forms = {form: entry[form] for form in ("predicates", "does", "you") if form in entry}
        nouns = self._free(entry.get("nouns", ""))
        wordings = dataclasses.replace(Wordings.parse(**forms), nouns=nouns)
        labels = self._labels(entry["of"]) if nouns or forms else frozenset()
        unsure = self._labels(entry.get("maybe", "")) | foreign
        return Concept(wordings, labels, unsure, entry.get("weight", 1))

    def _labels(self, names: str) -> frozenset[str]:
        """Expands "@animal" to COCO's animals, and keeps the labels that this file has."""
        expanded = [self._data["coco"][n[1:]] if n[0] == "@" else n for n in split(names)]
        return self.known.intersection(split(",".join(expanded)))

    def _nouns(self, table: str, name: str) -> tuple[str, ...]:
        return self._free(self._data[table].get(name, "")) if name in self.known else ()

    def _free(self, nouns: str) -> tuple[str, ...]:
        """Where a file has its own "mug", that word can no longer mean a cup."""
        return tuple(noun for noun in split(nouns) if noun not in self._taken)


def coco_supercategories() -> dict[str, str]:
    """Returns the super-category of each of COCO's categories."""
    groups = _read_lexicon()["coco"]
    return {name: group for group, names in groups.items() for name in split(names)}


def _named_by(words: Sequence[str], supercategories: Mapping[str, str]) -> frozenset[str]:
    """The labels that have one of `words` in them or as their super-category."""
    return frozenset(
        name
        for name, parent in supercategories.items()
        if {parent, *re.findall(r"[a-z]+", name)}.intersection(words)
    )


@functools.cache
def _read_lexicon() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("lexicon.toml").read_text("utf-8"))
