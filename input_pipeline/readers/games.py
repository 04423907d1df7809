"""GuessWhat?! game files: reads the three layouts in circulation and writes the original one."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.errors import InputError, RecordError
from input_pipeline.readers import fields
from input_pipeline.readers.box_convention import wrong_convention
from input_pipeline.records import (
    ANSWERS,
    MAX_OBJECTS,
    STATUSES,
    Candidate,
    Game,
    Scene,
    Turn,
    label,
    written_id,
)
from input_pipeline.storage import files

MAX_TURNS = 500
_ONE_PER_LINE = "A games file has one game per line, and"


def read_games(path: Path) -> list[Game]:
    """Reads a file with one JSON game per line, plain or gzip.

    Refuses a faulty record, a repeated game id, and boxes in another convention, naming the line.
    """
    games, lines = [], dict[str, int]()
    scenes: dict[Scene, Scene] = {}  # An image's games share one copy of its scene.
    for line, text in files.read_lines(path):
        try:
            game = parse_game(_record(path, text, line), scenes)
        except RecordError as error:
            raise InputError(path, error, line) from None
        if lines.setdefault(game.id, line) != line:
            raise InputError(path, f"game id {game.id} is also on line {lines[game.id]}", line)
        games.append(game)
    if fault := wrong_convention(distinct := list(scenes)):
        first = next(game for game in games if game.scene is distinct[fault[0]])
        raise InputError(path, fault[1], lines[first.id])
    return games


def write_games(path: Path, games: Iterable[Game]) -> None:
    """Writes games as JSON lines in the original GuessWhat?! layout."""
    files.write_json_lines(path, map(official_layout, games))


def select(
    games: Sequence[Game], statuses: Sequence[str], most_turns: int | None = None
) -> tuple[list[Game], dict[str, Any]]:
    """Returns the games of these statuses with at most `most_turns`, and a report of the filter.

    The report counts the games that each condition dropped.
    """
    of_status = [game for game in games if game.status in statuses]
    kept = [game for game in of_status if most_turns is None or len(game.turns) <= most_turns]
    report = {"statuses": list(statuses), "games_of_other_statuses": len(games) - len(of_status)}
    if most_turns is not None:
        report |= {"most_turns": most_turns, "games_with_more_turns": len(of_status) - len(kept)}
    return kept, report


def parse_game(record: Any, known_scenes: dict[Scene, Scene]) -> Game:
    """Returns the game in a record, without any guess that it holds.

    Games share equal scenes through `known_scenes`, to which a new scene is added.
    """
    scene = parse_scene(record)
    return Game(
        id=fields.identifier(record, "id", "dialogue_id"),
        scene=known_scenes.setdefault(scene, scene),
        target=parse_target(record, scene),
        turns=parse_turns(record),
        status=STATUSES[_choice("status", fields.text(record, "status"), STATUSES)],
    )


def parse_target(record: Any, scene: Scene) -> int:
    """Returns the index of a record's target among the scene's objects."""
    target = fields.identifier(record, "object_id", "target_id")
    object_ids = [candidate.id for candidate in scene.objects]
    if target not in object_ids:
        raise RecordError(f"the target {target} is not among the game's objects")
    return object_ids.index(target)


def parse_turns(record: Any) -> tuple[Turn, ...]:
    """Returns a record's questions and answers, of which there may be none."""
    return tuple(map(_turn, _rows(record.get("qas") or [], "qas", MAX_TURNS)))


def parse_question(record: Any) -> str:
    """Returns a record's question with a question mark, whether or not the player typed one."""
    question = fields.text(record, "question", "q")
    return question if question.endswith("?") else f"{question}?"


def parse_scene(record: Any) -> Scene:
    """Returns a record's image and objects, and refuses a repeated object id."""
    image = fields.field(record, "image", "picture")
    objects = tuple(map(_candidate, _rows(fields.field(record, "objects"), "objects", MAX_OBJECTS)))
    fields.require_unique("object id", (candidate.id for candidate in objects))
    return Scene(
        image_id=(
            fields.identifier(record, "picture_id")
            if "picture_id" in record
            else fields.identifier(image, "id")
        ),
        width=fields.size(image, "width"),
        height=fields.size(image, "height"),
        objects=objects,
        file_name=fields.optional_text(image, "file_name"),
        open_images_id=fields.optional_text(image, "open_images_id"),
    )


def with_its_photograph(scene: Scene, record: Any) -> Scene:
    """Returns the scene with the path that a game from Python names. Files may name none."""
    path = fields.optional_text(fields.field(record, "image", "picture"), "photograph")
    return dataclasses.replace(scene, photograph=path) if path else scene


def official_layout(game: Game) -> dict[str, Any]:
    """Returns a game as a record in the original GuessWhat?! layout, with its guess if it has one.

    Segments are empty, and each area is that of the box.
    """
    scene = game.scene
    names = {"file_name": scene.file_name, "open_images_id": scene.open_images_id}
    record: dict[str, Any] = {
        "id": written_id(game.id),
        "status": game.status,
        "object_id": written_id(scene.objects[game.target].id),
        "image": {
            "id": written_id(scene.image_id),
            "width": int(scene.width) if scene.width.is_integer() else scene.width,
            "height": int(scene.height) if scene.height.is_integer() else scene.height,
            **{key: name for key, name in names.items() if name},
        },
        "objects": [
            {
                "id": written_id(candidate.id),
                "category": candidate.category,
                "category_id": candidate.category_id,
                "bbox": candidate.box,
                "area": round(candidate.box[2] * candidate.box[3], 2),
                "segment": [],
                **({"attributes": {"color": candidate.colour}} if candidate.colour else {}),
            }
            for candidate in scene.objects
        ],
        "qas": [
            {"id": number, "question": turn.question, "answer": ANSWERS[turn.answer]}
            for number, turn in enumerate(game.turns)
        ],
    }
    if game.guess is not None:
        record["guess_object_id"] = written_id(scene.objects[game.guess].id)
    return record


def _record(path: Path, text: str, line: int) -> Any:
    if text.startswith("["):
        raise RecordError(f"this is a list. {_ONE_PER_LINE} `jq -c '.[]'` writes that")
    try:
        return files.parse_json(path, text, line)
    except InputError as error:
        raise RecordError(f"{error.cause}. {_ONE_PER_LINE} `jq -c .` writes that") from None


def _rows(value: Any, name: str, limit: int) -> list[Any]:
    """A list of records from a list, a dict of parallel lists or a dict keyed by id."""
    if isinstance(value, dict) and all(isinstance(column, list) for column in value.values()):
        if len({len(column) for column in value.values()}) > 1:
            raise RecordError(f"the lists in '{name}' differ in length")
        value = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    elif isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        raise RecordError(f"'{name}' must be a list")
    if len(value) > limit:
        raise RecordError(f"'{name}' has {len(value)} entries, and the limit is {limit}")
    return value


def _candidate(record: Any) -> Candidate:
    return Candidate(
        id=fields.identifier(record, "id", "object_id"),
        category=fields.text(record, "category"),
        category_id=fields.whole_number(record, "category_id"),
        box=fields.box(record),
        colour=_colour(record.get("attributes")),
    )


def _colour(attributes: Any) -> str:
    """Only pages show it, so one that is no text is no fault."""
    colour = attributes.get("color") if isinstance(attributes, dict) else ""
    return label(colour) if colour and isinstance(colour, str) else ""


def _turn(record: Any) -> Turn:
    answer = _choice("answer", fields.text(record, "answer", "a"), ANSWERS)
    return Turn(parse_question(record), answer)


def _choice(name: str, value: str, allowed: Sequence[str]) -> int:
    for index, option in enumerate(allowed):
        if option.lower() == value.lower():
            return index
    raise RecordError(f"unknown {name} {value!r}: expected one of {', '.join(allowed)}")
