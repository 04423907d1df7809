"""A job for the loop: a linear regression, which compiles at once."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from flax import nnx

from guesswhat_jax.tasks.task import Loss
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.loop import Job
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.optimiser import Optimiser
from guesswhat_jax.training.schedule import Schedule
from guesswhat_jax.training.step import Learner


@dataclasses.dataclass(frozen=True)
class Regression:
    def build(self, rngs):
        return nnx.Linear(2, 1, rngs=rngs)

    def loss(self, model, objective, batch, length, key):
        errors = model(batch["x"])[:, 0] - batch["x"].sum(1)
        return Loss(jnp.square(errors).sum(), jnp.float32(len(errors)))


LEARNER = Learner(Regression(), Optimiser(1.0, 0.01, 0.99, 1e-6, 1), Devices())
SCHEDULE = Schedule(
    steps=20, learning_rate=0.05, schedule_steps=20, warmup=0.2, final_rate=0.1,
    validate_every=5, checkpoint_every=100, log_every=3, patience=0,
)  # fmt: skip


def job(folder, seeds=(0,), on_step=lambda step, batch: None, scores=None, **schedule):
    """`scores` lists each validation's scores. By default they follow the true error."""
    scripted = iter(scores or ())

    def feed(start, stop, params):
        for step in range(start, stop):
            batch = {
                "x": np.float32(
                    [np.random.default_rng([s, step]).normal(size=(4, 2)) for s in seeds]
                )
            }
            on_step(step, batch)
            yield "fit", 0, batch

    def validate(params):
        error = np.abs(np.asarray(params["kernel"]) - 1).sum((1, 2))
        return {"score": np.array(next(scripted, -error), float)}

    folder.mkdir(exist_ok=True)
    return Job(folder, LEARNER, dataclasses.replace(SCHEDULE, **schedule), seeds, feed, validate)


def best_kernel(folder, members=1):
    return np.asarray(
        checkpoints.load_best(
            folder, LEARNER.state_shapes(members)["params"], checkpoints.best_step(folder)
        )["kernel"]
    )


def outcome(folder):
    return best_kernel(folder).tobytes(), (folder / "metrics.jsonl").read_text()
