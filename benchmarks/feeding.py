"""How fast tf.data delivers the largest batches, and how long a step waits for them."""

import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.corpus import random_corpus
from guesswhat_jax.api.building import build_learner
from guesswhat_jax.api.curriculum import one_objective_steps
from guesswhat_jax.api.examples import EncodedGames
from guesswhat_jax.api.settings import load_config

_WARM_UP, _ALONE, _TRAINED = 10, 200, 30  # Steps.


def measure() -> dict[str, Any]:
    """On a CPU the model is the small one, which is the harder case: its steps are short."""
    size = "small" if jax.default_backend() == "cpu" else "base"
    settings = ["init.bert=", f"model.size={size}", "train.length_buckets=1", "model.max_turns=5"]
    config = load_config("questioner", [*settings, "max_turns=5"])
    with tempfile.TemporaryDirectory() as folder:
        run, games = random_corpus(config, Path(folder), images=4000)
        assert isinstance(games, EncodedGames)
        learner = build_learner(config, run.inputs)
        state = learner.initialise([0], {})
        steps = one_objective_steps(config, "ask", games.asking(), range(1), 0, 1000)

        next(steps)
        start = time.process_time()  # Of all threads, so this is per core.
        examples = config.train.batch_size * sum(1 for _ in itertools.islice(steps, _ALONE))
        per_core = examples / (time.process_time() - start)

        waits, marks = [], []
        for number in range(_WARM_UP + _TRAINED):
            marks.append(time.perf_counter())
            objective, length, batch = jax.block_until_ready(next(steps))
            waits.append(time.perf_counter() - marks[-1])
            state, _ = learner.step(state, objective, length, batch, number, np.full(1, 1e-4))
            jax.block_until_ready(state)  # The loop does not, so it waits less than this.
        waiting = sum(waits[_WARM_UP:]) / (time.perf_counter() - marks[_WARM_UP])
    return {"examples_per_core_second": per_core, "share_waiting": waiting, "model": size}
