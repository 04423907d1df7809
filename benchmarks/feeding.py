"""How fast the feed delivers the largest batches, and how long a step waits for them."""

import importlib.util
import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.corpus import random_corpus
from guesswhat_jax.api.settings import load_config
from guesswhat_jax.batches.training_data import plan_objective, training_steps
from guesswhat_jax.lifecycle.starting import build_learner

_WARM_UP, _ALONE, _TRAINED = 10, 500, 30  # Steps.


def measure(tiny: bool = False) -> dict[str, Any]:
    """On a CPU the model is the small one, which is the harder case: its steps are short."""
    size = "tiny" if tiny else "small" if jax.default_backend() == "cpu" else "base"
    settings = ["init.bert=", f"model.size={size}", "train.length_buckets=1", "model.max_turns=5"]
    settings += ["assumed.words=50", "assumed.feature_size=8", "assumed.classes=6"] * tiny
    config = load_config("questioner", [*settings, "max_turns=5"])
    with tempfile.TemporaryDirectory() as folder:
        stage, games = random_corpus(config, Path(folder), images=4000)
        learner = build_learner(stage)
        state = learner.initialise([0], {})
        objectives = {"ask": plan_objective(config, games.asking())}
        steps = training_steps(config, objectives, (), range(1), 0, 1000)

        next(steps)
        start, processor = time.perf_counter(), time.process_time()  # The latter, of all threads.
        for step in itertools.islice(steps, _ALONE):
            jax.block_until_ready(step)
        examples = config.train.batch_size * _ALONE
        rates = {
            "examples_per_core_second": examples / (time.process_time() - processor),
            "examples_per_second": examples / (time.perf_counter() - start),
        }

        waits, marks = [], []
        for number in range(_WARM_UP + _TRAINED):
            marks.append(time.perf_counter())
            objective, length, batch = jax.block_until_ready(next(steps))
            waits.append(time.perf_counter() - marks[-1])
            state, _ = learner.step(state, objective, length, batch, number, np.full(1, 1e-4))
            jax.block_until_ready(state)  # The loop does not, so it waits less than this.
        waiting = sum(waits[_WARM_UP:]) / (time.perf_counter() - marks[_WARM_UP])
    through = "tf.data" if importlib.util.find_spec("tensorflow") else "threads"
    return rates | {"share_waiting": waiting, "model": size, "through": through}
