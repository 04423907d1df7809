"""Questions about the built-in scenes, in TDIUC's layout."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.readers import tdiuc
from input_pipeline.records import Scene, written_id
from input_pipeline.storage import files


def write_toy_questions(folder: Path, split: str, scenes: Sequence[Scene]) -> None:
    """Writes a split's question and annotation files, with a few questions about each scene."""
    categories = sorted({candidate.category for scene in scenes for candidate in scene.objects})
    questions, annotations = [], []
    for scene in scenes:
        for number, (kind, text, answer) in enumerate(_questions(scene, categories)):
            ids = {
                "question_id": 10 * int(scene.image_id) + number,
                "image_id": written_id(scene.image_id),
            }
            questions.append(ids | {"question": text})
            annotations.append(ids | {"question_type": kind, "answers": [{"answer": answer}]})
    files.write_json_lines(tdiuc.questions_path(folder, split), [{"questions": questions}])
    files.write_json_lines(tdiuc.annotations_path(folder, split), [{"annotations": annotations}])


def _questions(scene: Scene, categories: list[str]) -> Iterator[tuple[str, str, str]]:
    rng, present = (
        random.Random(scene.image_id),
        [candidate.category for candidate in scene.objects],
    )
    name = rng.choice(rng.choice([present, categories]))
    yield "object_presence", f"Is there a {name}?", "yes" if name in present else "no"
    chosen = rng.choice(scene.objects)
    if (count := present.count(chosen.category)) == 1:
        yield "color", f"What color is the {chosen.category}?", chosen.colour
    yield "counting", f"How many of a {chosen.category} are there?", str(count)
    leftmost = min(scene.objects, key=lambda candidate: candidate.box[0] + candidate.box[2] / 2)
    yield "positional_reasoning", "What is on the far left?", leftmost.category
