"""Tells from its start what kind of file this is."""

import json
import re
from pathlib import Path

from input_pipeline.errors import InputError
from input_pipeline.storage import files


def file_kind(path: Path) -> str:
    """Returns the kind of a text file, judged from its start.

    It is one of "games", "coco_instances", "detection_results", "region_features",
    "tdiuc_questions" and "tdiuc_annotations". Refuses a file that looks like none of them.
    """
    start = files.read_start(path).lstrip()
    if re.match(r"[^\t\n{\[]+\t", start):
        return "region_features"
    if start.startswith("[") and re.search(r'"(qas|objects)"\s*:', start):
        return "games"  # Their reader says what is wrong with a list.
    if start.startswith("[") and '"score"' in start:
        return "detection_results"
    if not start.startswith("{"):
        line, _ = next(files.read_lines(path))
        raise InputError(path, "not JSON lines of games, a COCO file or a feature TSV", line)
    if re.search(r'"question_id"\s*:', start):
        return "tdiuc_annotations" if re.search(r'"annotations"\s*:', start) else "tdiuc_questions"
    if re.search(r'"(qas|objects|object_id|target_id|status)"\s*:', start) and not re.search(
        r'"(images|annotations|categories)"\s*:', start
    ):
        return "games"
    try:
        return (
            "coco_instances" if "annotations" in json.loads(start.partition("\n")[0]) else "games"
        )
    except (ValueError, RecursionError):  # The document goes on past the first line.
        return "coco_instances"
