"""Anyone's predictions, as a JSON list or as JSON lines."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from input_pipeline.errors import InputError, RecordError, some_of
from input_pipeline.readers import fields
from input_pipeline.readers.coco import parse_each
from input_pipeline.readers.tdiuc import plain_answer
from input_pipeline.storage import files


def read_answers(path: Path, gold_ids: Collection[str]) -> dict[str, str]:
    """Reads the predicted answer to each question, by id, with its case and spacing normalised.

    Refuses a file that does not have each of `gold_ids` exactly once, or that has other ids.
    """

    def parse(record: Any) -> tuple[str, str]:
        # A count may have been written as a number. An answer may not be empty.
        answer = plain_answer(fields.identifier(record, "answer"))
        return fields.identifier(record, "question_id"), answer

    return _read(path, parse, gold_ids)


def read_guesses(path: Path, gold_ids: Collection[str]) -> dict[str, str]:
    """Reads the id of the guessed object in each game, by game id.

    Refuses a file that does not have each of `gold_ids` exactly once, or that has other ids.
    """

    def parse(record: Any) -> tuple[str, str]:
        game = fields.identifier(record, "game_id", "id")
        return game, fields.identifier(record, "guess_id", "guess_object_id")

    return _read(path, parse, gold_ids)


def _read(
    path: Path, parse: Callable[[Any], tuple[str, str]], gold_ids: Collection[str]
) -> dict[str, str]:
    if files.read_start(path).lstrip().startswith("["):
        rows = parse_each(path, {"predictions": files.read_json(path)}, "predictions", parse)
    else:
        rows = []
        for line, text in files.read_lines(path):
            try:
                rows.append(parse(files.parse_json(path, text, line)))
            except RecordError as error:
                raise InputError(path, error, line) from None
    predicted, repeated = dict[str, str](), dict[str, None]()
    for key, value in rows:
        if key in predicted:
            repeated[key] = None
        predicted[key] = value
    faults = {
        "duplicate": list(repeated),
        "missing": [key for key in gold_ids if key not in predicted],
        "extra": [key for key in predicted if key not in gold_ids],
    }
    if causes := [f"{len(ids)} {kind} ids ({some_of(ids)})" for kind, ids in faults.items() if ids]:
        raise InputError(path, "; ".join(causes))
    return predicted
