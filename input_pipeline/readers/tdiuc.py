"""Readers of TDIUC's question, annotation and answer key files."""

import csv
import functools
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from input_pipeline.errors import InputError, RecordError, some_of
from input_pipeline.readers import fields
from input_pipeline.readers.coco import by_id
from input_pipeline.records import Scene
from input_pipeline.storage import files

PARTS = {"train": "train2014", "test": "val2014"}
FILE_PATTERNS = ("*.json", "*/*.json")  # Its folder may hold the photographs too.


class Annotation(NamedTuple):
    """The image, the question type and the gold answer of one question."""

    image_id: str
    type: str
    answer: str


class VqaQuestion(NamedTuple):
    """A question about an image, with its type and its gold answer."""

    id: str
    text: str
    image_id: str
    type: str
    answer: str


def split_questions(folder: Path, split: str, validation_share: float) -> list[VqaQuestion]:
    """Returns the questions of the split "train", "valid" or "test".

    TDIUC has no validation split, so a share of the training images is held out, by id alone.
    """
    if split == "test":
        return read_split(folder, "test")
    questions = [
        question
        for question in read_split(folder, "train")
        if (zlib.crc32(question.image_id.encode()) % 1000 < 1000 * validation_share)
        == (split == "valid")
    ]
    if not questions:
        raise InputError(folder, f"validation_share={validation_share} leaves no {split} questions")
    return questions


def plain_answer(answer: str) -> str:
    """Returns an answer in lower case with single spaces, as case and spacing do not count."""
    return " ".join(answer.lower().split())


def questions_path(folder: Path, split: str) -> Path:
    """Returns where a TDIUC folder keeps the questions of "train" or "test"."""
    return folder / "Questions" / f"OpenEnded_mscoco_{PARTS[split]}_questions.json"


def annotations_path(folder: Path, split: str) -> Path:
    """Returns where a TDIUC folder keeps the annotations of "train" or "test"."""
    return folder / "Annotations" / f"mscoco_{PARTS[split]}_annotations.json"


def read_split(folder: Path, split: str) -> list[VqaQuestion]:
    """Reads all the questions of "train" or "test", each joined to its annotation.

    Refuses files that disagree on the questions or their images. The list is cached and shared
    between callers, so it must not be changed.
    """
    paths = questions_path(folder, split), annotations_path(folder, split)
    return _read_split(*paths, tuple(path.exists() and files.checksum(path) for path in paths))


def read_questions(path: Path) -> dict[str, tuple[str, str]]:
    """Reads the text and image id of each question, by question id."""

    def parse(record: Any) -> tuple[str, str]:
        return fields.text(record, "question"), fields.identifier(record, "image_id")

    return by_id(path, files.read_json(path), "questions", parse, "question_id")


def read_annotations(path: Path) -> dict[str, Annotation]:
    """Reads the annotation of each question, by question id, taking its first answer.

    Refuses answers that disagree, as VQA's do, unless the record has TDIUC's "ans_source".
    """

    def parse(record: Any) -> Annotation:
        if not (answers := fields.items(record, "answers")):
            raise RecordError("'answers' is empty")
        kind, first = fields.text(record, "question_type"), fields.text(answers[0], "answer")
        given = {plain_answer(fields.text(each, "answer")) for each in answers}
        if len(given) > 1 and "ans_source" not in record:  # TDIUC's own rule is the first answer.
            raise RecordError(
                f"{len(answers)} answers that disagree, as in VQA. TDIUC's scores take one answer "
                "to a question: keep only the commonest, or score with VQA's own tools"
            )
        return Annotation(fields.identifier(record, "image_id"), kind, plain_answer(first))

    annotations = by_id(path, files.read_json(path), "annotations", parse, "question_id")
    if not annotations:
        raise InputError(path, "'annotations' is empty")
    return annotations


def read_images(folder: Path) -> dict[str, list[Scene]]:
    """Reads each split's images as scenes without objects. Answers are not read.

    Refuses an image id that is in both splits.
    """
    images = {
        split: dict.fromkeys(
            image for _, image in read_questions(questions_path(folder, split)).values()
        )
        for split in PARTS
    }
    # TDIUC renames Visual Genome's images in COCO's style, and features are filed by number.
    if shared := images["train"].keys() & images["test"].keys():
        raise InputError(folder, f"train2014 and val2014 both have image {some_of(sorted(shared))}")
    # They get no file names, since questions about a user's own images come in this layout too.
    return {split: [Scene(image, 1, 1, ()) for image in ids] for split, ids in images.items()}


def read_answer_key(path: Path) -> list[str]:
    """Reads a CSV file of answers and indices, and returns the answers in index order."""
    indices: dict[str, int] = {}
    for line, text in files.read_lines(path, csv.field_size_limit()):
        row = [plain_answer(cell) for cell in next(csv.reader([text.replace("\r", " ")]))]
        if not any(row):
            continue
        if len(row) < 2 or not row[0] or any(row[2:]) or not row[1].isdecimal() or len(row[1]) > 9:
            raise InputError(path, "expected an answer, a comma and its index", line)
        if row[0] in indices:
            raise InputError(path, f"the answer {row[0]!r} is listed twice", line)
        indices[row[0]] = int(row[1])
    return sorted(indices, key=indices.__getitem__)


@functools.lru_cache(maxsize=2)  # A stage reads a split for its vocabulary, and again to train.
def _read_split(
    questions_file: Path, annotations_file: Path, checksums: object
) -> list[VqaQuestion]:
    questions, annotations = read_questions(questions_file), read_annotations(annotations_file)
    if unmatched := sorted(questions.keys() ^ annotations.keys()):
        raise InputError(
            annotations_file,
            f"only one of it and {questions_file.name} has question {some_of(unmatched)}",
        )
    if moved := [
        key for key, (_, image) in questions.items() if image != annotations[key].image_id
    ]:
        raise InputError(
            annotations_file,
            f"{questions_file.name} has another image for question {some_of(moved)}",
        )
    return [VqaQuestion(key, text, *annotations[key]) for key, (text, _) in questions.items()]
