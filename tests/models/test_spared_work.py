"""Each way of doing less work gives the numbers of the plain way."""

import dataclasses
import functools
import threading

import jax
import numpy as np
import pytest
from helpers import ROUNDING, TOKENS, random_params
from tiny_tasks import AIDED, LENGTH, PLAIN, TASKS, task_batch, whole_games
from toy_play import GAMES, Regions, predictor

from guesswhat_jax.gameplay import policy as policy_module
from guesswhat_jax.gameplay.games import Choices, View, game_keys, play
from guesswhat_jax.gameplay.policy import Nucleus
from guesswhat_jax.models import few_rows, repeats
from guesswhat_jax.models.batches import PAIR_LABELS, PAIR_SLOTS
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.tasks.causal import CausalTask
from guesswhat_jax.tasks.task import bind
from guesswhat_jax.training import inference
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.optimiser import Optimiser
from guesswhat_jax.training.step import Learner, _sum_over_parts

MASKING = dataclasses.replace(TASKS["generator"][0], generator_loss="random_masking")
PAIRED = {name: TASKS[name] for name in ("oracle", "guesser", "generator", "vqa", "lxmert")}
PAIRED |= {"masking": (MASKING, "ask"), "causal": (CausalTask(AIDED), "dialogue")}


def gradient(task, objective, batch, accumulation=1):
    learner = Learner(task, Optimiser(1.0, 0.0, 0.9, 1e-6, accumulation), Devices(count=1))
    function = functools.partial(learner.member_gradient, objective, LENGTH, np.uint32(1))
    return jax.jit(function)((random_params(task), np.uint32(0), batch))


def assert_close(found, expected):
    for one, other in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(one, other, atol=4 * ROUNDING * max(1, np.abs(other).max()))


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "generator")) for n in PAIRED]
)
def test_examples_in_pairs_give_the_loss_and_gradient_of_examples_apart(name):
    batch = whole_games() if name == "causal" else task_batch(8)
    room = {PAIR_SLOTS: 10 if name == "lxmert" else 60, PAIR_LABELS: 30 if name == "causal" else 10}
    in_pairs = batch | {key: np.zeros((8, width), bool) for key, width in room.items()}
    parts = 1 if name == "masking" else 2  # Its masks depend on the parts.
    assert_close(gradient(*PAIRED[name], in_pairs, parts), gradient(*PAIRED[name], batch))


@pytest.mark.slow
def test_distinct_words_and_real_candidates_give_the_gradient_of_all_of_them(monkeypatch):
    task, objective = TASKS["vlstm"]
    varied, repetitive = task_batch(16), task_batch(16)
    repetitive["tokens"] = np.minimum(repetitive["tokens"], 9)
    repetitive["present"][:, 1:], repetitive["target"][:] = False, 0
    repetitive["present"][::2, 1] = True
    varied["tokens"][:4] = np.arange(20).reshape(4, 5)
    expected = [gradient(task, objective, batch) for batch in (varied, repetitive)]
    monkeypatch.setattr(repeats, "_LEAST_WEIGHTS", 0)
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    assert repeats.spares_repeats(1)
    assert_close([gradient(task, objective, batch) for batch in (varied, repetitive)], expected)


@pytest.mark.parametrize(("distinct", "seen"), [(8, 8), (9, 32)])
def test_repeats_are_spared_only_while_the_distinct_ids_fit(distinct, seen):
    ids = np.random.default_rng(0).permutation(np.arange(32) % distinct).reshape(4, 8)
    found = repeats.once_each(lambda n: jax.numpy.stack([3 * n, 0 * n + n.size], 2), ids, 0.25)
    assert (found[..., 0] == 3 * ids).all() and (found[..., 1] == seen).all()


def test_a_layer_with_its_weights_on_the_left_gives_the_same_states():
    task, rng = TASKS["guesser"][0], np.random.default_rng(0)
    states = rng.normal(size=(3, 2, task.config.width)).astype(np.float32)

    @functools.partial(jax.jit, static_argnums=0)
    def encoded(on_the_left):
        layers = bind(task, random_params(task)).encoder.layers
        if on_the_left:
            few_rows.put_weights_on_the_left(layers)
        context, visible = layers[0].keys_values(states), np.ones((3, 1, 2), bool)
        return layers[0](states, context, visible, lambda x: x)

    assert_close(encoded(True), encoded(False))


@pytest.mark.slow
def test_an_lstm_with_its_weights_on_the_left_gives_the_same_gradient(monkeypatch):
    batch = task_batch(8)
    expected = gradient(*TASKS["vlstm"], batch)
    monkeypatch.setattr(few_rows, "WIDE", 0)
    assert few_rows.are_few(8, 1)
    assert_close(gradient(*TASKS["vlstm"], batch), expected)


def test_accumulation_keeps_each_pair_together():
    batch = {"row": np.arange(12), PAIR_SLOTS: np.zeros((12, 1))}

    def gaps(part, _):
        return ((part["row"][1::2] - part["row"][::2]) ** 2).sum()

    assert _sum_over_parts(gaps, batch, jax.random.key(0), 3) == 6


@pytest.mark.slow
def test_kernels_that_are_transposed_once_write_the_same_questions(monkeypatch):
    task, games, regions = TASKS["generator"][0], np.arange(GAMES), Regions()
    view = View.at_the_start(task.config, regions, regions, games, game_keys(0, games))
    questioner = predictor(task, random_params(task))
    expected = Nucleus(questioner).ask(view).chosen
    monkeypatch.setattr(few_rows, "WIDE", 0)
    policy = Nucleus(questioner)
    np.testing.assert_array_equal(policy.ask(view).chosen, expected)
    assert policy._transposed and len(np.unique(expected, axis=0)) > 1


class Rewording(Nucleus):
    """Asks something other than its draft in every second game."""

    def ask(self, view):
        questions, tied = super().ask(view)
        changed = (view.scenes % 2 == 0) & (questions[:, 1] != ABSENT)
        return Choices(np.where(changed[:, None] & (np.arange(5) == 1), 7, questions), tied)


@pytest.mark.slow
@pytest.mark.parametrize(("config", "kind"), [(PLAIN, Nucleus), (AIDED, Rewording)])
def test_games_with_a_lasting_cache_equal_those_that_read_each_history_again(
    config, kind, monkeypatch
):
    task, games, regions = CausalTask(config), np.arange(GAMES), Regions()
    params = random_params(task)
    params["token_bias"][[TOKENS.sep, TOKENS.stop]] += 1.5
    view = View.at_the_start(config, regions, regions, games, game_keys(0, games))

    def played():
        policy = kind(predictor(task, params))
        return play(policy, view, lambda n, q: Choices((n + q[:, 0]) % 3, n < 0), 3)

    expected = played()
    monkeypatch.setattr(inference, "LARGE", 0)
    monkeypatch.setattr(few_rows, "WIDE", 0)
    monkeypatch.delattr(policy_module, "write_questions")
    monkeypatch.delattr(inference, "_predict")
    found = played()
    np.testing.assert_array_equal(found.questions, expected.questions)
    assert_close(np.exp(found.log_probabilities), np.exp(expected.log_probabilities))
    words = (found.questions != ABSENT).sum(2)
    assert {0, 5} < set(words.ravel()) and len(set((words > 0).sum(1))) > 2


def test_batches_side_by_side_give_the_bits_of_batches_in_turn(monkeypatch):
    task, objective = TASKS["oracle"]
    oracle, batch = predictor(task, random_params(task), batch_size=2), task_batch(9)
    oracle = dataclasses.replace(oracle, devices=Devices(count=1), shortest=LENGTH)
    seen = set()

    def predict(*arguments):
        seen.add((threading.get_ident(), jax.config.jax_default_matmul_precision))
        return inference._predict(task, objective, *arguments)

    def predicted_on(cores):
        monkeypatch.setattr("os.process_cpu_count", lambda: cores)
        lengths = LENGTH - np.arange(9)
        return oracle.run(predict, lengths, lambda rows, _: {k: v[rows] for k, v in batch.items()})

    in_turn = predicted_on(1)
    assert len(seen) == 1 and len(np.unique(in_turn, axis=0)) == 9
    np.testing.assert_array_equal(predicted_on(4), in_turn)
    assert len(seen) > 1 and {precision for _, precision in seen} == {"highest"}
