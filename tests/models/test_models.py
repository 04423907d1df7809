"""What a model may and may not see."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from helpers import (
    BOTH_LAYOUTS,
    MODEL,
    ROUNDING,
    TOKENS,
    masked_logits,
    random_batch,
    random_params,
)

from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.vlp import layout
from guesswhat_jax.models.vlp.questioner import question_labels
from guesswhat_jax.tasks.noise import Noise
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.tasks.questioner import QuestionerTask, mask_randomly
from guesswhat_jax.tasks.task import bind

LENGTH = 40
close = functools.partial(np.testing.assert_allclose, atol=ROUNDING, rtol=ROUNDING)


def compiled(task, function):
    """`function(model, ...)` on a model with random parameters."""
    jitted = jax.jit(lambda params, *inputs: function(bind(task, params), *inputs))
    return lambda *inputs: jax.device_get(jitted(random_params(task), *inputs))


def other_token_at(question, step):
    changed = question.copy()
    changed[:, step] = np.where(
        question[:, step] == ABSENT, ABSENT, 5 + (question[:, step] - 4) % 15
    )
    return changed


def test_the_layout_is_the_papers():
    questions = np.array([[[7, 8, -1, -1, -1], [9, -1, -1, -1, -1], [-1] * 5]])
    present, answers = np.array([[True, True, False]]), np.array([[1, 0, -1]])
    target, queried = np.array([[11, -1]]), np.array([[True, True]])
    slots = layout.lay_out(MODEL, present, questions, answers, 14, target, queried).slots
    yes, no = TOKENS.first_answer, TOKENS.first_answer + 1
    assert slots.token[0, :13].tolist() == [2, 0, 0, 3, 7, 8, no, 9, yes, 3, 11, 4, 4]
    assert slots.segment[0, :13].tolist() == [0, 0, 0, 0, 1, 1, 2, 1, 2, 1, 3, 3, 3]
    assert slots.position[0, 3:13].tolist() == [*range(101, 109), 108, 109]
    assert slots.region[0, :4].tolist() == [ABSENT, 0, 1, ABSENT]
    assert slots.role[0, 13] == layout.Role.PADDING


@BOTH_LAYOUTS
@pytest.mark.parametrize("masked", [False, True])
def test_no_target_token_sees_its_future(config, masked):
    def logits(model, batch):
        if masked:
            return masked_logits(model, batch, batch["question"], LENGTH)
        return model.question_logits(batch, LENGTH)

    predict, batch = compiled(QuestionerTask(config), logits), random_batch(config)
    before = predict(batch)
    for step in range(config.max_question_tokens - 1):
        after = predict(batch | {"question": other_token_at(batch["question"], step)})
        blind = step if masked else step + 1  # A query does not see the token that it predicts.
        np.testing.assert_array_equal(after[:, :blind], before[:, :blind])
        assert np.abs(after[0, step + 1] - before[0, step + 1]).max() > 1e-4


@BOTH_LAYOUTS
def test_no_source_position_sees_the_target(config):
    def states(model, batch, with_target):
        target = (batch["question"], batch["question"] != ABSENT) if with_target else ()
        slots = layout.lay_out(
            config, batch["present"], batch["questions"], batch["answers"], LENGTH, *target
        ).slots
        everywhere = np.tile(np.arange(LENGTH), (8, 1))
        return model.encoder(slots, batch, everywhere)[0], slots.role == layout.Role.SOURCE

    (alone, source), (beside, _) = (
        compiled(QuestionerTask(config), functools.partial(states, with_target=flag))(
            random_batch(config)
        )
        for flag in (False, True)
    )
    close(beside[source], alone[source])


@BOTH_LAYOUTS
def test_cached_decoding_uncached_decoding_and_the_loss_agree(config):
    task, batch = QuestionerTask(config), random_batch(config)
    batch["question"][2] = [TOKENS.stop] + [ABSENT] * 4
    labels = np.asarray(question_labels(TOKENS, batch["question"]))
    real, steps = labels != ABSENT, np.arange(config.max_question_tokens)

    def decode(model, batch):
        def step(draft, inputs):
            return model.next_token_logits(draft, *inputs)[::-1]

        previous = np.maximum(np.roll(labels, 1, axis=1), 0).T
        return jax.lax.scan(step, model.begin_question(batch, LENGTH), (previous, steps))[1]

    cached = compiled(task, decode)(batch).swapaxes(0, 1)
    # VLP's own way: encode everything again with a [MASK] after the prefix, and read the mask.
    again = compiled(task, lambda model, *inputs: masked_logits(model, *inputs, LENGTH))
    for step in steps:
        prefix = np.where(steps < step, labels, np.where(steps == step, TOKENS.mask, ABSENT))
        close(again(batch, prefix)[real[:, step], step], cached[real[:, step], step])

    loss = compiled(
        task, lambda model, batch: task.loss(model, "ask", batch, LENGTH, jax.random.key(0))
    )(batch)
    close(loss.total, -jax.nn.log_softmax(cached)[real][np.arange(real.sum()), labels[real]].sum())
    assert loss.weight == real.sum()


@BOTH_LAYOUTS
@pytest.mark.parametrize("objective", ["answer", "guess", "ask"])
def test_padding_changes_nothing(config, objective):
    task = OracleTask(config) if objective == "answer" else QuestionerTask(config)
    batch = random_batch(config)
    padded = random_batch(config, regions=9, seed=1)  # Its extra regions are rubbish, not zeros.
    for name in ("boxes", "features", "class_probabilities"):
        padded[name][:, :5][batch["present"]] = batch[name][batch["present"]]
    padded = batch | {name: padded[name] for name in ("boxes", "features", "class_probabilities")}
    padded["present"] = np.pad(batch["present"], [(0, 0), (0, 4)])

    history = layout.history_tokens(batch["questions"], batch["answers"])
    text = {"answer": (5, 0), "guess": (history, 0), "ask": (history, 10)}[objective]
    tightest = int(layout.sequence_length(batch["present"].sum(1), *text).max())
    tight = compiled(task, lambda model, batch: task.predict(model, objective, batch, tightest))(
        batch
    )
    loose = compiled(task, lambda model, batch: task.predict(model, objective, batch, 64))(padded)
    close(np.exp(loose[:, : tight.shape[1]]), np.exp(tight))
    if objective == "guess":
        assert (np.exp(loose)[~padded["present"]] == 0).all()


@BOTH_LAYOUTS
def test_the_order_of_candidates_carries_nothing(config):
    predict = compiled(
        QuestionerTask(config), lambda model, batch: model.candidate_logits(batch, LENGTH)
    )
    batch, order = random_batch(config), [3, 0, 4, 2, 1]
    regions = ("boxes", "present", "features", "class_probabilities")
    close(
        predict(batch | {name: batch[name][:, order] for name in regions}), predict(batch)[:, order]
    )


def test_the_oracle_reads_its_target():
    predict = compiled(OracleTask(MODEL), lambda model, batch: model.answer_logits(batch, LENGTH))
    first, second = (predict(random_batch() | {"target": np.full(8, target)}) for target in (0, 1))
    assert np.abs(first - second).max(1).min() > 1e-4


def test_stop_is_legal_only_first_and_a_question_is_never_empty():
    predict = compiled(
        QuestionerTask(MODEL), lambda model, batch: model.question_logits(batch, LENGTH)
    )
    possible = np.asarray(jax.nn.softmax(predict(random_batch())[0])) > 0
    assert possible[:, TOKENS.stop].tolist() == [True, False, False, False, False]
    assert possible[:, TOKENS.sep].tolist() == [False, True, True, True, True]
    assert not possible[:, [TOKENS.pad, TOKENS.cls, TOKENS.mask, TOKENS.first_answer]].any()


def test_random_masking_follows_vlps_recipe():
    lengths = np.tile([1, 6, 12, 20], 1000)
    labels = np.where(np.arange(20) < lengths[:, None], 9, ABSENT)
    corrupted, chosen = map(np.asarray, mask_randomly(TOKENS, labels, jax.random.key(0)))
    assert chosen.sum(1).tolist() == [1, 1, 2, 3] * 1000
    assert (labels[chosen] == 9).all() and (corrupted[~chosen] == labels[~chosen]).all()
    assert (corrupted[chosen] == TOKENS.mask).mean() == pytest.approx(0.805, abs=0.02)


def test_noise_leaves_padding_alone():
    noise, key = Noise(1.0, 1.0, 1.0), jax.random.key(0)
    assert noise.on_words(np.array([7, ABSENT]), 1, key).tolist() == [1, ABSENT]
    no, yes, decided, padding = noise.on_answers(np.array([0, 1, 2, ABSENT]), key).tolist()
    assert (no, yes, padding) == (1, 0, ABSENT) and decided in (0, 1)


def test_bfloat16_is_close_to_float32():
    full, half = (
        compiled(task, lambda model, batch: jax.nn.softmax(model.candidate_logits(batch, LENGTH)))(
            random_batch()
        )
        for task in (
            QuestionerTask(dataclasses.replace(MODEL, dtype=name))
            for name in ("float32", "bfloat16")
        )
    )
    assert half.dtype == np.float32
    assert 0 < np.abs(full - half).max() < 0.03
