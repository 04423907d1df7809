"""A scripted player. It sees the scene and the answers, and never the target."""

import random
from collections.abc import Iterable

from input_pipeline.scripted.askable import Askable
from input_pipeline.scripted.phrasing import phrase_question, usually_first
from input_pipeline.scripted.positions import AMONG_PEERS, IN_IMAGE, Position
from input_pipeline.scripted.question import NO, YES, Question, members

MAX_QUESTIONS = 12
_IMPATIENCE = 0.04  # From the fifth question on, the chance per turn of guessing too early.
_DOUBLE_CHECK = 0.15


class ScriptedQuestioner:
    """A questioner for one game, which plays as people do.

    It finds the category, then tells its members apart, with detours.
    """

    def __init__(self, scene: Askable, phrasings: str, rng: random.Random) -> None:
        self._scene, self._phrasings, self._rng = scene, phrasings, rng
        self._remaining = scene.everything
        self._asked: list[Question] = []
        self._texts: set[str] = set()
        self._category_named = False
        # People often settle for "an animal", but rarely for what is left when all else is denied.
        self._wants_name = rng.random() < 0.85

    def ask(self) -> tuple[str, Question] | None:
        """Returns the next question in words and in meaning, or None when it is time to guess."""
        if self._is_done():
            return None
        for _ in range(20):
            question = self._choose()
            if question is None or any(question.wordings is old.wordings for old in self._asked):
                continue
            name = self._only_label() if self._category_named else None
            noun = self._scene.noun(name, self._rng) if name else ""
            is_person = name == "person"
            text = phrase_question(question.wordings, noun, is_person, self._phrasings, self._rng)
            if text and text.lower().rstrip("?") not in self._texts:
                self._texts.add(text.lower().rstrip("?"))
                self._asked.append(question)
                return text, question
        return None

    def hear(self, answer: int) -> None:
        """Takes the answer to the last question, and rules out the objects that do not fit it."""
        question = self._asked[-1]
        self._remaining &= question.fitting(answer)
        if answer != NO and question.wordings.nouns and (name := self._only_label()):
            exact = question.fitting(answer) == self._scene.by_label[name]
            self._category_named |= exact and (answer == YES or self._rng.random() < 0.7)

    def guess(self) -> int:
        """Returns the index of a random object among those that fit every answer."""
        return self._rng.choice(members(self._remaining))

    def _is_done(self) -> bool:
        if len(self._asked) >= MAX_QUESTIONS:
            return True
        if self._remaining.bit_count() > 1:
            return len(self._asked) >= 4 and self._rng.random() < _IMPATIENCE
        return not self._needs_name() and self._rng.random() > _DOUBLE_CHECK

    def _needs_name(self) -> bool:
        return self._wants_name and not self._category_named

    def _only_label(self) -> str | None:
        name = self._scene.labels[self._remaining.bit_length() - 1]
        return None if self._remaining & ~self._scene.by_label[name] else name

    def _choose(self) -> Question | None:
        name = self._only_label()
        if name is None:
            return self._find_category()
        if self._needs_name():
            return self._name(name)
        return self._tell_apart(name)

    def _find_category(self) -> Question | None:
        scene, lexicon, rng = self._scene, self._scene.lexicon, self._rng
        if not self._asked and "person" in scene.by_label and rng.random() < 0.75:
            return scene.about(lexicon.names["person"])
        left = members(self._remaining)
        # Large things catch the eye first.
        name = scene.labels[rng.choices(left, [0.1 + scene.extents[i].size for i in left])[0]]
        roll = rng.random()
        if roll < 0.44:
            return self._name(name)
        if roll < 0.78:
            concepts = [concept for concept in lexicon.concepts if name in concept.labels]
            if not concepts:
                return self._name(name)
            drawn = rng.choices(concepts, [concept.weight for concept in concepts], k=2)
            return self._first_useful(map(scene.about, drawn))
        if roll < 0.84:
            return self._best(self._positions(IN_IMAGE, 2))
        if roll < 0.89:
            return scene.landmark(name, rng)
        if roll < 0.92:
            return self._colour()
        if roll < 0.96 and lexicon.scenery.wordings.nouns:
            return scene.about(lexicon.scenery)
        # A stab in the dark, since players are not shown which objects are candidates.
        people = [lexicon.names["person"]] * 40 if "person" in lexicon.names else []
        stabs = [*lexicon.names.values(), *lexicon.concepts, *([] if self._asked else people)]
        return scene.about(rng.choice(stabs))

    def _name(self, name: str) -> Question:
        lexicon = self._scene.lexicon
        if name in lexicon.kinds and self._rng.random() < 0.15:
            return self._scene.about(lexicon.kinds[name])
        return self._scene.about(lexicon.names[name])

    def _tell_apart(self, name: str) -> Question | None:
        scene, rng = self._scene, self._rng
        roll = rng.random()
        if roll < 0.07 or (roll < 0.4 and any(scene.colours)):
            return self._colour()
        if roll < 0.17:
            return scene.detail(name, rng)
        if roll < 0.22 and name in scene.lexicon.kinds:
            return scene.about(scene.lexicon.kinds[name])
        if roll < 0.28:
            return scene.landmark(name, rng)
        has_peers = scene.by_label[name].bit_count() > 1
        drawn = self._positions(IN_IMAGE + AMONG_PEERS if has_peers else IN_IMAGE, 6)
        if self._remaining.bit_count() == 1:
            return next((question for question in drawn if question.yes & self._remaining), None)
        if rng.random() < 0.06:
            return drawn[0]
        # People halve a crowd, and take the first thing that comes to mind for a few.
        return self._best(drawn) if self._remaining.bit_count() > 3 else self._first_useful(drawn)

    def _colour(self) -> Question | None:
        seen = [self._scene.colours[index] for index in members(self._remaining)]
        name = self._rng.choice(seen) or usually_first(self._scene.lexicon.colours, self._rng)
        return self._scene.colour(name, self._remaining)

    def _positions(self, options: list[Position], count: int) -> list[Question]:
        drawn = self._rng.choices(options, [option.weight for option in options], k=count)
        return [self._scene.position(position) for position in drawn]

    def _split(self, question: Question) -> int:
        """How many objects the less helpful answer rules out."""
        inside = (question.yes & self._remaining).bit_count()
        return min(inside, self._remaining.bit_count() - inside)

    def _first_useful(self, questions: Iterable[Question]) -> Question | None:
        return next(filter(self._split, questions), None)

    def _best(self, questions: Iterable[Question]) -> Question | None:
        return max(filter(self._split, questions), key=self._split, default=None)
