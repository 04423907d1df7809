"""Plays the scripted questioner against an oracle that reads the annotations."""

import random
from collections.abc import Iterator

from input_pipeline.readers.coco import Instances
from input_pipeline.records import Game, Scene, Turn
from input_pipeline.scripted.askable import Askable
from input_pipeline.scripted.lexicon import Lexicon
from input_pipeline.scripted.questioner import ScriptedQuestioner

_WALK_AWAY = 0.006  # The chance per turn that a game is left incomplete.


def scripted_games(
    instances: Instances, games_per_image: int, seed: int, phrasings: str
) -> Iterator[Game]:
    """Yields `games_per_image` games for each scene, taking its objects as targets in random order.

    An image's dialogues depend on the seed, that image and the file's categories, whatever other
    images the file holds.
    """
    lexicon = Lexicon(instances.supercategories)
    for index, scene in enumerate(instances.scenes):
        askable = Askable(scene, lexicon)
        # The questioner has its own generator, which knows nothing of the draw of targets.
        targets = list(range(len(scene.objects)))
        random.Random(f"targets {seed} {scene.listed_id}").shuffle(targets)
        for repeat in range(games_per_image):
            rng = random.Random(f"questions {seed} {scene.listed_id} {repeat}")
            game_id = str(index * games_per_image + repeat)
            yield play(game_id, scene, targets[repeat % len(targets)], askable, phrasings, rng)


def play(
    game_id: str, scene: Scene, target: int, askable: Askable, phrasings: str, rng: random.Random
) -> Game:
    """Plays one game with truthful answers. A few games are left incomplete at random."""
    questioner = ScriptedQuestioner(askable, phrasings, rng)
    turns: list[Turn] = []
    while asked := questioner.ask():
        text, question = asked
        turns.append(Turn(text, question.answer(target)))
        questioner.hear(turns[-1].answer)
        if rng.random() < _WALK_AWAY:
            return Game(game_id, scene, target, tuple(turns), "incomplete")
    guess = questioner.guess()
    status = "success" if guess == target else "failure"
    return Game(game_id, scene, target, tuple(turns), status, guess)
