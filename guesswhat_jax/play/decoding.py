"""Writes a batch of questions in one device call, with cached keys and values."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.layers import IMPOSSIBLE
from guesswhat_jax.models.questioner import Draft, Questioner
from guesswhat_jax.models.regions import Batch
from guesswhat_jax.tasks.task import Params, Task, bind


@dataclasses.dataclass(frozen=True)
class Decoding:
    policy: str = "greedy"  # or "nucleus"
    top_p: float = 0.9


class _Writing(NamedTuple):
    step: jax.Array
    question: jax.Array  # [B, L]
    previous: jax.Array  # [B]
    finished: jax.Array  # [B]
    draft: Draft


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def ask(task: Task, decoding: Decoding, length: int, params: Params, batch: Batch) -> jax.Array:
    """The first member's next questions [B, L]. `batch["key"]` is each game's own random key."""
    model: Questioner = bind(task, {name: members[0] for name, members in params.items()})
    ids, limit = model.config.tokens, model.config.max_question_tokens
    turns = (batch["answers"] != ABSENT).sum(1)
    keys = jax.vmap(jax.random.fold_in)(jax.random.wrap_key_data(batch["key"]), turns)

    def write_token(writing: _Writing) -> _Writing:
        logits, draft = model.next_token_logits(writing.draft, writing.previous, writing.step)
        logits = logits.at[:, ids.unk].set(IMPOSSIBLE)  # It has no text that a person could read.
        if decoding.policy == "greedy":
            token = logits.argmax(1)
        else:
            step_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, writing.step)
            token = jax.vmap(jax.random.categorical)(step_keys, nucleus(logits, decoding.top_p))
        closed = writing.finished | (token == ids.sep)
        question = writing.question.at[:, writing.step].set(jnp.where(closed, ABSENT, token))
        return _Writing(writing.step + 1, question, token, closed | (token == ids.stop), draft)

    games = len(turns)
    start = _Writing(
        step=jnp.int32(0),
        question=jnp.full((games, limit), ABSENT, jnp.int32),
        previous=jnp.zeros(games, jnp.int32),
        finished=jnp.zeros(games, bool),
        draft=model.begin_question(batch, length),
    )
    return jax.lax.while_loop(
        lambda writing: (writing.step < limit) & ~writing.finished.all(), write_token, start
    ).question


def nucleus(logits: jax.Array, top_p: float) -> jax.Array:
    """Keeps the fewest likeliest tokens whose probabilities reach `top_p`.

    Sorting a vocabulary is slow on accelerators. Positive floats order as their bits do, so the
    cut-off can be found exactly, one bit at a time.
    """
    probabilities = jax.nn.softmax(logits)
    bits = jax.lax.bitcast_convert_type(probabilities, jnp.int32)

    def try_bit(index: jax.Array, cutoff: jax.Array) -> jax.Array:
        raised = cutoff | (1 << (29 - index))
        mass = jnp.where(bits >= raised, probabilities, 0).sum(-1, keepdims=True)
        return jnp.where(mass >= top_p, raised, cutoff)

    cutoff = jax.lax.fori_loop(0, 30, try_bit, jnp.zeros_like(bits[..., :1]))
    return jnp.where(bits >= cutoff, logits, IMPOSSIBLE)
