"""A game as it would have gone on the mirrored picture, to learn twice as much of places."""

import dataclasses
import re

from input_pipeline.records import Game, Turn

_SIDE = re.compile(r"\b(left|right)(?=\b|most)", re.IGNORECASE)
# Counting and clocks have a direction of their own, and "right next to" names no side.
_UNSAFE = re.compile(
    r"\d|\b(first|second|third|fourth|fifth|last|clock|east|west|correct)\b"
    r"|\bright (next|behind|in|above|below|beside|under|by|there|here|at|on|after|before)\b",
    re.IGNORECASE,
)


def mirrored(game: Game) -> Game | None:
    """Returns it with left and right swapped, or None if its words may not survive that."""
    if any(_UNSAFE.search(turn.question) for turn in game.turns):
        return None
    scene, objects = game.scene, []
    for candidate in scene.objects:
        x, y, width, height = candidate.box
        objects.append(candidate._replace(box=(scene.width - x - width, y, width, height)))
    turns = tuple(Turn(_SIDE.sub(_other_side, turn.question), turn.answer) for turn in game.turns)
    return dataclasses.replace(
        game, scene=dataclasses.replace(scene, objects=tuple(objects)), turns=turns
    )


def _other_side(side: re.Match[str]) -> str:
    return "right" if side[0].lower() == "left" else "left"
