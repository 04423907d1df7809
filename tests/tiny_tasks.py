"""A tiny real model for every task, and random batches that any of them can read."""

import dataclasses

import numpy as np
from helpers import MODEL, random_batch
from ml_collections import FrozenConfigDict

from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.guesser import CANDIDATE_PARTS, GuesserConfig
from guesswhat_jax.plugins import ENCODERS
from guesswhat_jax.tasks.guesser import GuesserTask
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.tasks.probe import ProbeTask
from guesswhat_jax.tasks.questioner import QuestionerTask

LENGTH = 40
PAPERS = dataclasses.replace(MODEL, width=32, layers=1, mlp_width=32)
FROM_SCRATCH = dataclasses.replace(
    PAPERS, turn_embeddings=True, relative_geometry=True, label_pieces=((5,), (6,), (7, 8), (9,))
)
REGIONS = ("boxes", "present", "features", "class_probabilities")
PLAIN = dataclasses.replace(MODEL, history="causal")
AIDED = dataclasses.replace(PLAIN, turn_embeddings=True, relative_geometry=True)


def guesser_config(encoder, words=20, categories=5, part_width=16, width=32, **options):
    options, sizes = FrozenConfigDict(options), (words, categories, 3, 3, 3, part_width, width)
    return GuesserConfig(ENCODERS.find(encoder), options, CANDIDATE_PARTS, *sizes)


VLSTM = guesser_config("vlstm", word_width=16, lstm_width=32, image_dropout=0.0)
LAYERS = {f"{kind}_layers": 1 for kind in ("language", "vision", "cross")}
LXMERT = guesser_config(
    "lxmert", lxmert=dict(width=32, heads=2, mlp_width=32, dropout=0.0, init_scale=0.1, **LAYERS)
)
TASKS = {  # With the objective.
    "oracle": (OracleTask(FROM_SCRATCH), "answer"),
    "guesser": (QuestionerTask(PAPERS), "guess"),
    "generator": (QuestionerTask(PAPERS), "ask"),
    "vqa": (OracleTask(dataclasses.replace(PAPERS, vlp_layout=True), answers=3), "answer"),
    "probe": (ProbeTask(PAPERS, 4), "attributes"),
    "vlstm": (GuesserTask(VLSTM), "guess"),
    "lxmert": (GuesserTask(LXMERT), "guess"),
}


def in_bfloat16(task):
    return dataclasses.replace(task, config=dataclasses.replace(task.config, dtype="bfloat16"))


def task_batch(size, seed=0):
    """Each of its four regions has a category of its own."""
    rng, batch = np.random.default_rng(seed), random_batch(size=size, regions=4, seed=seed)
    categories = rng.permuted(np.tile(np.arange(4, dtype=np.int32), (size, 1)), axis=1)
    state = rng.normal(size=(size, PAPERS.width)).astype(np.float32)
    regions = {f"region_{name}": batch[name] for name in ("features", "boxes", "present")}
    return {
        **batch,
        **regions,
        "category": categories,
        "class_probabilities": np.eye(4, dtype=np.float32)[categories],
        "tokens": batch["question"].copy(),
        "glove": rng.random((size, 4, 3), np.float32),
        "image": rng.random((size, 3), np.float32),
        "state": state,
        "labels": state[:, :4] > 0,
    }


def whole_games(candidates=6):
    batch, offered = random_batch(), random_batch(regions=candidates, seed=1)
    batch |= {f"candidate_{name}": offered[name] for name in REGIONS}
    finished = (batch["answers"] == ABSENT).any(1) & (np.arange(8) != 3)
    return batch | {"target": offered["target"], "finished": finished}
