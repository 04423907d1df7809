"""Builders that several test files share."""

import contextlib
import dataclasses
import importlib.util
import io
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from guesswhat_jax.commands.main import main
from guesswhat_jax.models.config import ABSENT, ModelConfig, Tokens
from guesswhat_jax.tasks.task import parameter_shapes

ROOT = Path(__file__).parent.parent

# How far two float32 computations of a value near 1 may differ. Each operation rounds by up to half
# an epsilon, in an order that depends on the processor and the compiler, and `random_params` are
# large enough to magnify that: beliefs were up to 200 epsilons from float64's. A fault such as a
# leak or a missing mask moves them by a hundred times this bound.
ROUNDING = 1024 * float(np.finfo(np.float32).eps)

TOKENS = Tokens(wordpieces=20, pad=0, unk=1, cls=2, sep=3, mask=4)
MODEL = ModelConfig(
    TOKENS,
    feature_size=3,
    classes=4,
    width=16,
    layers=2,
    heads=2,
    mlp_width=24,
    dropout=0.0,
    layer_norm_epsilon=1e-12,
    max_turns=3,
    max_question_tokens=5,
    turn_embeddings=False,
    relative_geometry=False,
)
BOTH_LAYOUTS = pytest.mark.parametrize(
    "config",
    [MODEL, dataclasses.replace(MODEL, turn_embeddings=True, relative_geometry=True)],
    ids=["paper", "from_scratch"],
)


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the real data in {path}")
    return path


def needs(package):
    """Does not import it, since PyTorch can crash beside TensorFlow."""
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}")


def run_command(*arguments):
    """What a command printed, parsed if it is JSON."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(list(map(str, arguments))) == 0
    text = printed.getvalue()
    return json.loads(text) if text.startswith("{") else text


def command_error(*arguments):
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        assert main(list(map(str, arguments))) == 1
    return printed.getvalue().splitlines()[-1]


def run_reference(script, *arguments):
    """In a process of its own, because PyTorch can crash beside TensorFlow."""
    needs("torch")
    command = [sys.executable, Path(__file__).parent / "references" / script, *arguments]
    subprocess.run(command, check=True)


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def game_record(game_id=7, image_id=42, **changes):
    record = {
        "id": game_id,
        "status": "success",
        "object_id": 12,
        "image": {"id": image_id, "width": 640, "height": 480},
        "objects": [
            {"id": 11, "category": "dog", "category_id": 18, "bbox": [1.5, 2, 30, 40.1]},
            {"id": 12, "category": "cat", "category_id": 17, "bbox": [320, 240, 160, 120]},
        ],
        "qas": [
            {"id": 1, "question": "a dog?", "answer": "No"},
            {"id": 2, "question": "près du café 猫", "answer": "N/A"},
        ],
    }
    return record | changes


def instances(images, boxes=([10, 10, 40, 40], [100, 60, 40, 40]), labels=("cup", "dog")):
    """A COCO document. Each of `images` is an id and a file name, and gets all the boxes."""
    images = [{"id": n, "file_name": name, "width": 160, "height": 120} for n, name in images]
    annotations = [
        {
            "id": 100 * place + n,
            "image_id": image["id"],
            "category_id": n % len(labels),
            "bbox": box,
        }
        for place, image in enumerate(images)
        for n, box in enumerate(boxes)
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(labels)]
    return {"images": images, "annotations": annotations, "categories": categories}


def contents(folder):
    """Every file's bytes, but for locks."""
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def random_params(task, seed=0):
    """Large and all different, so that any leak or mix-up shows."""
    rng = np.random.default_rng(seed)
    return {
        name: (rng.normal(0, 0.35, leaf.shape) + name.endswith("scale")).astype(np.float32)
        for name, leaf in parameter_shapes(task).items()
    }


def stacked(*members):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *members)


def random_batch(config=MODEL, size=8, regions=5, seed=0):
    """The first example is as long as one can be, and the second has no history."""
    rng = np.random.default_rng(seed)
    turns, words = config.max_turns, config.max_question_tokens

    def up_to(limit, shape, least):
        counts = rng.integers(least, limit + 1, shape)
        counts[0] = limit
        return np.arange(limit) < counts[..., None]

    def questions(*shape):
        tokens = rng.integers(5, config.tokens.wordpieces, (*shape, words))
        return np.where(up_to(words, shape, 1), tokens, ABSENT).astype(np.int32)

    asked, present = up_to(turns, size, 0), up_to(regions, size, 2)
    asked[1] = False
    corners = np.sort(rng.random((size, regions, 2, 2), np.float32), axis=2)
    return {
        "boxes": corners.reshape(size, regions, 4),
        "present": present,
        "features": rng.random((size, regions, config.feature_size), np.float32),
        "class_probabilities": rng.random((size, regions, config.classes), np.float32),
        "questions": np.where(asked[..., None], questions(size, turns), ABSENT),
        "answers": np.where(asked, rng.integers(0, 3, (size, turns)), ABSENT).astype(np.int32),
        "question": questions(size),
        "target": rng.integers(0, present.sum(1)).astype(np.int32),
        "answer": rng.integers(0, 3, size).astype(np.int32),
    }


def masked_logits(questioner, *inputs):
    return questioner.token_logits(*questioner.masked_question_states(*inputs))
