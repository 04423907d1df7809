"""The causal Questioner: one pass equals turn-by-turn decoding, and nothing sees its future."""

import functools

import jax
import numpy as np
import pytest
from helpers import ROUNDING, TOKENS, random_params
from tiny_tasks import AIDED, PLAIN, REGIONS, whole_games

from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.layers import Dropout, Marks
from guesswhat_jax.models.vlp.questioner import question_labels
from guesswhat_jax.tasks.causal import CausalTask
from guesswhat_jax.tasks.task import bind

LENGTH = 32  # Which the first example fills.
BOTH = pytest.mark.parametrize("config", [PLAIN, AIDED], ids=["plain", "aided"])
close = functools.partial(np.testing.assert_allclose, atol=ROUNDING, rtol=ROUNDING)


def without_candidates(batch):
    return {name: values for name, values in batch.items() if not name.startswith("candidate_")}


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _predicted(task, objective, length, params, batch):
    return task.predict(bind(task, params), objective, batch, length)


def predicted(config, objective, batch, length=LENGTH):
    task = CausalTask(config)
    return np.asarray(_predicted(task, objective, length, random_params(task), batch))


@BOTH
def test_one_pass_gives_what_decoding_gives_turn_by_turn(config):
    task, batch, steps = CausalTask(config), whole_games(), np.arange(config.max_question_tokens)

    @jax.jit
    def decoded(history, labels):
        model = bind(task, random_params(task))

        def step(draft, inputs):
            return model.next_token_logits(draft, *inputs)[::-1]

        previous = jax.numpy.maximum(jax.numpy.roll(labels, 1, axis=1), 0).T
        logits = jax.lax.scan(step, model.begin_question(history, LENGTH), (previous, steps))[1]
        return jax.nn.log_softmax(logits).swapaxes(0, 1)

    expected, tokens, asked = np.zeros(8), 0, (batch["answers"] != ABSENT).sum(1)
    for turn in range(config.max_turns):
        earlier = np.arange(config.max_turns) < turn
        history = without_candidates(batch) | {
            "questions": np.where(earlier[:, None], batch["questions"], ABSENT),
            "answers": np.where(earlier, batch["answers"], ABSENT),
        }
        question = batch["questions"][:, turn].copy()
        question[(asked == turn) & batch["finished"], 0] = TOKENS.stop
        labels = np.where(question[:, :1] != ABSENT, question_labels(TOKENS, question), ABSENT)
        chosen = np.take_along_axis(np.asarray(decoded(history, labels)), labels[..., None], 2)
        expected += np.where(labels != ABSENT, chosen[..., 0], 0).sum(1)
        tokens += (labels != ABSENT).sum()
    close(predicted(config, "ask", batch).sum(1), expected)
    assert (predicted(config, "ask", batch) != 0).sum() == tokens

    @jax.jit
    def loss(params):
        model = bind(task, params)
        after_each_turn = model.read_dialogue(batch, LENGTH)[1].after_each_turn
        return task.loss(model, "dialogue", batch, LENGTH, jax.random.key(0)), after_each_turn

    found, after_each_turn = loss(random_params(task))
    tracking = np.asarray(jax.nn.log_softmax(after_each_turn))[np.arange(8), :, batch["target"]]
    guessing = predicted(config, "guess", batch)[np.arange(8), batch["target"]].sum()
    guessing += tracking[batch["answers"] != ABSENT].sum() / 5
    close(found, (-guessing - expected.sum() / 25, 8))


def test_the_loss_of_repeats_is_the_unlikelihood_of_only_those_whole_questions():
    task, batch = CausalTask(PLAIN), without_candidates(whole_games())
    batch["finished"][:], repeats = False, np.arange(8) % 2 == 0
    batch["answers"][:, :2], batch["answers"][:, 2:], batch["questions"][:] = 0, ABSENT, ABSENT
    batch["questions"][:, 0, 0], batch["questions"][:, 1, 0] = 9, np.where(repeats, 9, 10)
    first = {name: batch[name].copy() for name in ("questions", "answers")}
    first["questions"][:, 1], first["answers"][:, 1] = ABSENT, ABSENT
    second = predicted(PLAIN, "ask", batch).sum(1) - predicted(PLAIN, "ask", batch | first).sum(1)
    key = jax.random.key(0)
    loss = jax.jit(lambda params: task.loss(bind(task, params), "repeat", batch, LENGTH, key))
    expected = -2 * np.log1p(-np.exp(second[repeats])).sum()
    np.testing.assert_allclose(loss(random_params(task)), (expected, 8), rtol=1e-3)


@BOTH
def test_no_token_sees_its_own_answer_a_later_one_or_the_candidates(config):
    batch, places = whole_games(), config.max_question_tokens + 1
    before = predicted(config, "ask", batch)
    for turn in range(config.max_turns - 1):
        answers = batch["answers"].copy()
        answers[0, turn] = (answers[0, turn] + 1) % 3
        after, its_place = (
            predicted(config, "ask", batch | {"answers": answers}),
            (turn + 1) * places,
        )
        np.testing.assert_array_equal(after[0, :its_place], before[0, :its_place])
        assert np.abs(after[0, its_place] - before[0, its_place]) > 1e-4
    others = batch | {
        "candidate_features": 1 - batch["candidate_features"],
        "target": 0 * batch["target"],
    }
    np.testing.assert_array_equal(predicted(config, "ask", others), before)


@BOTH
def test_the_guess_reads_the_last_answer_and_neither_padding_nor_the_order_of_candidates(config):
    batch, order = whole_games(), [3, 0, 5, 4, 2, 1]
    before = np.exp(predicted(config, "guess", batch))
    assert (before[~batch["candidate_present"]] == 0).all()
    shuffled = {f"candidate_{name}": batch[f"candidate_{name}"][:, order] for name in REGIONS}
    close(np.exp(predicted(config, "guess", batch | shuffled, 48)), before[:, order])
    batch["answers"][0, -1] = (batch["answers"][0, -1] + 1) % 3
    assert np.abs(np.exp(predicted(config, "guess", batch))[0] - before[0]).max() > 1e-4


def test_marks_equal_attention_to_marked_states_by_the_rows_that_see_them():
    task, rng = CausalTask(AIDED), np.random.default_rng(0)
    unbiased = {f"encoder.layers.0.{name}.bias": np.zeros(16) for name in ("key", "value")}
    layer = bind(task, random_params(task) | unbiased).encoder.layers[0]  # Marks get biases too.
    states, vectors = rng.normal(size=(2, 7, 16)), rng.normal(size=(3, 16))
    columns = np.eye(4, 3, dtype=bool)[rng.integers(0, 4, (2, 7))]
    marks, visible = Marks(vectors, columns, rng.random((2, 7)) < 0.5), rng.random((2, 7, 7)) < 0.8
    plain, marked = (
        layer(states, layer.keys_values(each), visible, Dropout())
        for each in (states, states + columns @ vectors)
    )
    found = layer(states, layer.keys_values(states), visible, Dropout(), marks)
    close(found, np.where(marks.seen_by[..., None], marked, plain))
