"""A tiny real model for every task, and random batches that any of them can read."""

import dataclasses

import numpy as np
from helpers import MODEL, random_batch

from guesswhat_jax.models.guesser import CANDIDATE_PARTS, GuesserConfig
from guesswhat_jax.models.lxmert import LxmertConfig
from guesswhat_jax.tasks.guesser import GuesserTask
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.tasks.probe import ProbeTask
from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.tasks.vqa import VqaTask

LENGTH = 40
PAPERS = dataclasses.replace(MODEL, width=32, layers=1, mlp_width=32)
FROM_SCRATCH = dataclasses.replace(
    PAPERS, turn_embeddings=True, relative_geometry=True, label_pieces=((5,), (6,), (7, 8), (9,))
)
VLSTM = GuesserConfig("vlstm", CANDIDATE_PARTS, 20, 5, 3, 3, 3, 16, 32, 16, 32, 0.0)
LXMERT = dataclasses.replace(
    VLSTM, encoder="lxmert", lxmert=LxmertConfig(20, 3, 32, 2, 32, 1, 1, 1, 0.0, init_scale=0.1)
)
TASKS = {  # With the objective.
    "oracle": (OracleTask(FROM_SCRATCH), "answer"),
    "guesser": (QuestionerTask(PAPERS), "guess"),
    "generator": (QuestionerTask(PAPERS), "ask"),
    "vqa": (VqaTask(dataclasses.replace(PAPERS, vlp_layout=True), answers=3), "answer"),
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
