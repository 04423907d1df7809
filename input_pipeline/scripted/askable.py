"""The questions that can be asked about one scene, each with its answer for every object."""

import random

from input_pipeline.records import Scene, label
from input_pipeline.scripted import positions
from input_pipeline.scripted.landmarks import RELATIONS
from input_pipeline.scripted.lexicon import Concept, Lexicon
from input_pipeline.scripted.phrasing import usually_first
from input_pipeline.scripted.question import ObjectSet, Question, Wordings, object_set, split

_COLOUR_PREDICATES = "{0}, {0} in color, mostly {0}, {0} colored"
_CLOTHES_PREDICATES = "wearing {0}, dressed in {0}, wearing something {0}, in {0} clothes"


class Askable:
    """A maker of questions about one scene, each with its answer for every object."""

    def __init__(self, scene: Scene, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.labels = [label(candidate.category) for candidate in scene.objects]
        self.everything: ObjectSet = (1 << len(self.labels)) - 1
        self.extents = positions.extents(scene)
        self.by_label = {
            name: object_set(own == name for own in self.labels) for name in self.labels
        }
        self.colours = [
            c.colour if c.colour in lexicon.colours and name not in lexicon.body_parts else ""
            for c, name in zip(scene.objects, self.labels, strict=True)
        ]
        self.peers = positions.peers(scene, self.extents)
        self._positions: dict[Wordings, Question] = {}

    def about(self, concept: Concept) -> Question:
        """Returns the question of whether the target is an instance of a concept."""
        return Question(concept.wordings, self._among(concept.labels), self._among(concept.unsure))

    def position(self, position: positions.Position) -> Question:
        """Returns the question of whether the target is in a position."""
        if position.wordings not in self._positions:
            yes = object_set(map(position.holds, self.extents, self.peers))
            self._positions[position.wordings] = Question(position.wordings, yes)
        return self._positions[position.wordings]

    def colour(self, name: str, remaining: ObjectSet) -> Question | None:
        """Returns the question of whether the target has the colour `name`.

        It is about clothes if a person is among the `remaining` objects. It is never about anyone's
        skin, so the result is None while a body part remains.
        """
        if remaining & self._among(self.lexicon.body_parts):
            return None
        spellings = {"grey", "gray"} if name in ("grey", "gray") else {name}
        having = object_set(colour in spellings for colour in self.colours)
        unknown = object_set(not colour for colour in self.colours)
        people = self._among(self.lexicon.people)
        if remaining & people:
            wordings = Wordings.parse(predicates=_CLOTHES_PREDICATES.format(name))
            return Question(wordings, having & people, unknown & people)
        wordings = Wordings.parse(predicates=_COLOUR_PREDICATES.format(name), modifiers=name)
        return Question(wordings, having & ~people, unknown | people)

    def detail(self, name: str, rng: random.Random) -> Question:
        """Draws a question about a detail of a category, to which the answer is always N/A."""
        # The last entry is the one most particular to the category.
        return Question(usually_first(self.lexicon.details[name][::-1], rng), 0, self.everything)

    def landmark(self, subject: str, rng: random.Random) -> Question | None:
        """Draws a question that relates objects like `subject` to another category.

        Returns None if the scene has no category that suits.
        """
        groups = self.lexicon.groups
        options = [
            (relation, name)
            for relation in RELATIONS
            if not relation.subject or subject in groups[relation.subject]
            for name, objects in self.by_label.items()
            if name != subject
            # "The dog" must be one dog, where "holding a cup" may be any cup.
            and (
                name in groups[relation.landmark] if relation.landmark else objects.bit_count() == 1
            )
        ]
        if not options:
            return None
        relation, name = rng.choices(options, [relation.weight for relation, _ in options])[0]
        landmarks = [box for box, own in zip(self.extents, self.labels, strict=True) if own == name]
        yes = object_set(any(relation.holds(a, b) for b in landmarks) for a in self.extents)
        if relation.subject:
            yes &= self._among(groups[relation.subject])
        noun = self.noun(name, rng)
        predicates = tuple(phrase.format(noun) for phrase in split(relation.predicates))
        return Question(Wordings(predicates=predicates), yes & ~self.by_label[name])

    def noun(self, name: str, rng: random.Random) -> str:
        """Draws a word to refer to a category by, once it is taken for granted."""
        if name == "person":
            return name
        return usually_first(self.lexicon.names[name].wordings.nouns, rng)

    def _among(self, labels: frozenset[str]) -> ObjectSet:
        return sum(objects for name, objects in self.by_label.items() if name in labels)
