"""Writes questions as people ask them, each with the chance of a Yes for every object."""

import dataclasses
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from input_pipeline.lessons.knowledge import HARDLY, SURELY, Fact, Knowledge, read_table
from input_pipeline.lessons.places import Place, blurred, places
from input_pipeline.lessons.typos import as_typed
from input_pipeline.records import Scene
from input_pipeline.scripted.askable import Askable
from input_pipeline.scripted.phrasing import phrase_question, plural, usually_first, with_article
from input_pipeline.scripted.question import Wordings, split

Chances = list[float]  # One for each object.

# What boxes cannot show is confirmed less often, the more like objects there are to choose from.
_UNSEEN_AMONG = (0.66, 0.52, 0.46, 0.42, 0.39)
_DESCRIBED = 0.8  # Someone who has the place right has usually seen the rest too.
_RENAMED = 0.06  # The share of lessons in which a category gets another name.
_FROM_ONE_LOOK = 3  # Questions about a scene before the next.


class Lesson(NamedTuple):
    """A question about a scene, and the chance of a Yes if each object were the target."""

    scene: Scene
    question: str
    chances: Chances


def lessons(scenes: Sequence[Scene], count: int, seed: int) -> Iterator[Lesson]:
    """Yields `count` lessons, going through the scenes again and again in random order."""
    knowledge = Knowledge(sorted({name for scene in scenes for name in scene.labels}))
    rng, order = random.Random(f"lessons {seed}"), list[Scene]()
    for done in range(0, count, _FROM_ONE_LOOK):
        order = order or rng.sample(scenes, len(scenes))
        teacher = Teacher(order.pop(), knowledge, rng)
        yield from (teacher.lesson() for _ in range(min(_FROM_ONE_LOOK, count - done)))


class Teacher:
    """Asks about one scene. Each question starts from an object that its asker has in mind."""

    def __init__(self, scene: Scene, knowledge: Knowledge, rng: random.Random) -> None:
        self._scene, self._knowledge, self._rng = scene, knowledge, rng
        self._askable = Askable(blurred(scene, rng), knowledge.lexicon)
        self._labels, self._boxes = self._askable.labels, self._askable.extents
        self._peers, self._counts = self._askable.peers, Counter(self._labels)
        self._wording = read_table("wording")

    def lesson(self) -> Lesson:
        """Draws the next one."""
        rng = self._rng
        # A category of twenty objects is asked about more than one of a single one, but not much.
        self._mine = rng.choices(
            range(len(self._labels)), [self._counts[name] ** -0.5 for name in self._labels]
        )[0]
        self._name = self._labels[self._mine]
        if rng.random() < _RENAMED:
            return self._about_another_name()
        kinds = (self._category, self._fact, self._place, self._landmark, self._looks,
                 self._description, self._either)  # fmt: skip
        text, chances = rng.choices(kinds, (14, 30, 22, 8, 7, 17, 2))[0]()
        clipped = [min(max(chance, HARDLY), SURELY) for chance in chances]
        return Lesson(self._scene, as_typed(text, rng), clipped)

    # Each kind of question returns its text and its chances.

    def _category(self) -> tuple[str, Chances]:
        names = self._knowledge.names
        name = self._name if self._rng.random() < 0.7 else self._rng.choice(list(names))
        noun, chances = self._phrase_of(names[name])
        return self._framed("nouns", noun), chances

    def _fact(self) -> tuple[str, Chances]:
        rng, knowledge = self._rng, self._knowledge
        facts = (rng.random() < 0.7 and knowledge.about[self._name]) or knowledge.facts
        # What holds for nearly everything would otherwise be asked all the time.
        weights = [fact.weight / (3 + len(fact.chances)) ** 0.5 for fact in facts]
        phrase, chances = self._phrase_of(fact := rng.choices(facts, weights)[0])
        return self._framed(fact.form, phrase), chances

    def _either(self) -> tuple[str, Chances]:
        one, chances = self._noun()
        names = self._knowledge.names
        other, its_chances = self._phrase_of(names[self._rng.choice([*self._labels, *names][:25])])
        nouns = self._rng.sample((one, other), 2)
        text = self._rng.choice((" or ", " or a ", "/")).join(nouns)
        return self._framed("nouns", text), list(map(max, chances, its_chances))

    def _place(self) -> tuple[str, Chances]:
        place, chances = self._drawn_place()
        form, phrase = self._phrase_for(place)
        if form == "definite":
            frame = self._rng.choice(("is it the one {}", "the one {}", "one {}"))
            return frame.format(phrase), chances
        if form == "predicates" and self._rng.random() < 0.08 and not phrase.endswith("picture"):
            phrase += " " + self._word("endings")
        return self._framed(form, phrase), chances

    def _landmark(self) -> tuple[str, Chances]:
        phrase, chances = self._relation()
        return self._framed("predicates", phrase), chances

    def _looks(self) -> tuple[str, Chances]:
        rng = self._rng
        if rng.random() < 0.35:
            detail = usually_first(self._knowledge.lexicon.details[self._name][::-1], rng)
            form = "does" if detail.does and rng.random() < 0.25 else "predicates"
            particular = detail is not self._knowledge.lexicon.details[self._name][0]
            return self._framed(form, rng.choice(getattr(detail, form))), self._unseen(particular)
        colour = self._word("colours")
        if self._name == "person":
            phrase = f"{rng.choice(('wearing', 'in', 'wearing', 'with'))} {self._clothes(colour)}"
            return self._framed("predicates", phrase), self._unseen(
                True, colour, phrase[:2] == "in"
            )
        other, part = self._word("colours"), self._word("parts")
        phrase = rng.choice((colour, colour, colour, f"{colour} in colour", f"{colour} color",
                             f"{colour} and {other}", f"with a {colour} {part}"))  # fmt: skip
        form = "modifiers" if phrase == colour and rng.random() < 0.3 else "predicates"
        return self._framed(form, phrase), self._unseen(False, colour)

    def _description(self) -> tuple[str, Chances]:
        """A noun with its looks, its place or both, as in "the red car on the left"."""
        rng, (noun, chances) = self._rng, self._noun()
        chances = [min(1, 1.6 * chance) for chance in chances]  # Its asker can see such a one.
        has_looks, where = rng.random() < 0.4, None
        if has_looks:
            colour = self._word("colours")
            joined = f"{noun} {rng.choice(('in', 'with', 'wearing'))} {self._clothes(colour)}"
            noun = joined if self._name == "person" else f"{colour} {noun}"
        if not has_looks or rng.random() < 0.45:
            if rng.random() < 0.25:
                form, (phrase, where) = "predicates", self._relation()
            else:
                place, where = self._drawn_place()
                form, phrase = self._phrase_for(place)
            noun = f"{phrase} {noun}" if form == "modifiers" else f"{noun} {phrase}"
            where = [chance * (_DESCRIBED if has_looks else 1) for chance in where]
        frame = rng.choices(
            ("is it the {}", "the {}", "{}", "is it {}", "is it a {}"), (8, 3, 2, 2, 1)
        )
        return frame[0].format(noun), [
            a * b for a, b in zip(chances, where or self._unseen(False), strict=True)
        ]

    def _about_another_name(self) -> Lesson:
        """A label that it has never had teaches the listener to read labels, not to recall them."""
        rng, strange = self._rng, self._knowledge.strange_nouns
        if not strange:
            return self.lesson()
        name, other = rng.choice(strange), rng.choice([*self._labels, *rng.choices(strange, k=3)])
        asked = name if rng.random() < 0.6 else other
        labels = [name if own == self._name else own for own in self._labels]
        pairs = zip(self._scene.objects, labels, strict=True)
        objects = tuple(candidate._replace(category=own) for candidate, own in pairs)
        scene = dataclasses.replace(self._scene, objects=objects)
        text = self._framed("nouns", asked)
        return Lesson(
            scene, as_typed(text, rng), [SURELY if own == asked else HARDLY for own in labels]
        )

    # Their parts.

    def _phrase_of(self, fact: Fact) -> tuple[str, Chances]:
        phrase = usually_first(fact.phrases, self._rng)
        chances = self._knowledge.chances(fact, phrase)
        return phrase, [chances.get(name, HARDLY) for name in self._labels]

    def _noun(self) -> tuple[str, Chances]:
        knowledge, name = self._knowledge, self._name
        nouns = [
            fact for fact in knowledge.about[name]
            if fact.form == "nouns" and fact.chances[name] >= 0.4 and len(fact.chances) < 8
        ]  # fmt: skip
        if nouns and self._rng.random() < (0.7 if name == "person" else 0.25):
            return self._phrase_of(usually_first(nouns, self._rng))
        return self._phrase_of(knowledge.names[name])

    def _drawn_place(self) -> tuple[Place, Chances]:
        """Usually one that fits the object in mind."""
        options = places()
        for place in self._rng.choices(options, [place.weight for place in options], k=2):
            if place.chance(self._boxes[self._mine], self._peers[self._mine]) > 0.5:
                break
        return place, list(map(place.chance, self._boxes, self._peers))

    def _phrase_for(self, place: Place) -> tuple[str, str]:
        forms = {form: getattr(place.wordings, form) for form in ("predicates", "modifiers")}
        forms["definite"] = place.definite
        form = self._rng.choices(list(forms), [len(each) ** 0.5 for each in forms.values()])[0]
        return form, usually_first(forms[form], self._rng)

    def _relation(self) -> tuple[str, Chances]:
        rng = self._rng
        if rng.random() < 0.75 and (question := self._askable.landmark(self._name, rng)):
            chances = [0.85 if question.yes >> n & 1 else 0.08 for n in range(len(self._labels))]
            return usually_first(question.wordings.predicates, rng), chances
        things = self._knowledge.lexicon.scenery.wordings.nouns or ("other one",)
        word = rng.choice(
            ("near", "next to", "behind", "in front of", "by", "under", "left of", "right of")
        )
        return f"{word} the {rng.choice(things)}", self._unseen(False)

    def _unseen(self, particular: bool, colour: str = "", suits_things: bool = False) -> Chances:
        """For what boxes cannot show. If it is `particular` to a category, others lack it."""
        chances = []
        for name in self._labels:
            chance = _UNSEEN_AMONG[min(self._counts[name], len(_UNSEEN_AMONG)) - 1]
            if particular and name != self._name and not suits_things:
                chance = 0.1
            elif colour and not self._knowledge.may_be(name, colour):
                chance /= 3
            chances.append(chance)
        return chances

    def _clothes(self, colour: str) -> str:
        garment = self._word("garments")
        return self._rng.choice(
            (colour, f"{colour} {garment}", f"a {colour} {garment}", f"the {colour} {garment}")
        )

    def _word(self, kind: str) -> str:
        return usually_first(split(self._wording[kind]), self._rng)

    def _framed(self, form: str, phrase: str) -> str:
        """Half in the frames of scripted games, so that it understands their Questioners too."""
        rng, frames = self._rng, self._wording["frames"]
        if form in frames and rng.random() < 0.55:
            people = form == "predicates" and self._name == "person" and rng.random() < 0.5
            frame = usually_first(split(frames["people" if people else form]), rng)
            return frame.format(phrase, a=with_article(phrase), many=plural(phrase))
        wordings = Wordings(**{form: (phrase,)})
        text = phrase_question(wordings, "", self._name == "person", "train", rng)
        return (text or phrase).removesuffix("?")
