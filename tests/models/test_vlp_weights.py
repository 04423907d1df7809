import dataclasses

import jax
import numpy as np
import pytest
from helpers import MODEL, TOKENS, masked_logits, random_params, run_reference

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.layers import Dropout
from guesswhat_jax.models.vlp.layout import lay_out_question
from guesswhat_jax.pretrained.vlp import load_vlp
from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.tasks.task import bind, require_shapes

CONFIG = dataclasses.replace(MODEL, vlp_layout=True, layer_norm_epsilon=1e-5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vlp")
    run_reference("vlp.py", folder)
    return folder


def load(folder, config=CONFIG):
    return load_vlp(folder / "model.30.bin", config, pieces=lambda word: [5, 6])


def test_states_and_token_logits_match_an_independent_pytorch_model(folder):
    theirs, task = np.load(folder / "reference.npz"), QuestionerTask(CONFIG)

    def padded(values):
        return np.pad(values, [(0, 1), (0, 0)], constant_values=1)[None]

    batch = {
        "boxes": padded(theirs["pixels"] / [640, 480, 640, 480]),
        "features": padded(theirs["features"]),
        "class_probabilities": padded(theirs["scores"][:, 1:]),
        "confidences": padded(theirs["confidences"][:, None]),  # Which CONFIG does not read.
        "present": np.array([[True, True, True, False]]),
        "questions": np.full((1, 3, 5), -1),
        "answers": np.full((1, 3), -1),
    }

    @jax.jit
    def ours(params):
        model = bind(task, params)
        slots = lay_out_question(CONFIG, batch["present"], np.array([[7, 8, 9, -1]]), 16).slots
        states, _ = model.encoder(slots, batch, np.arange(9)[None])
        return states[0], masked_logits(model, batch, np.array([[11, 12, TOKENS.mask]]), 16)[0]

    states, logits = ours(random_params(task) | load(folder).params)
    np.testing.assert_allclose(states, theirs["states"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(logits[:, 5:20], theirs["logits"][:, 5:], atol=1e-4, rtol=0)

    confident = QuestionerTask(dataclasses.replace(CONFIG, confidences=True))
    embed = jax.jit(lambda params: bind(confident, params).encoder.regions(batch, Dropout()))
    regions = embed(random_params(task) | load(folder).params)[0, :3]
    np.testing.assert_allclose(regions, theirs["regions_with_confidences"], atol=1e-4, rtol=0)


def test_new_tokens_grow_from_words_and_leftovers_are_listed(folder):
    params, unused = load(folder)
    words = params["encoder.words.embedding"]
    np.testing.assert_allclose(words[TOKENS.stop], words[5:7].mean(0))
    assert unused == ["cls.predictions.decoder.weight", "pooler.dense.bias", "pooler.dense.weight"]
    fresh = random_params(QuestionerTask(CONFIG)).keys() - params.keys()
    assert {name.split(".")[0] for name in fresh} == {"guesser"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"classes": 9}, "geometry.kernel must have shape"),
        ({"layers": 1}, "has more layers"),
        ({"layers": 3}, "lacks the tensor encoder.layer.2"),
        ({"tokens": dataclasses.replace(TOKENS, wordpieces=21)}, "has 20 pieces"),
    ],
)
def test_a_mismatch_is_an_error(folder, change, cause):
    config = dataclasses.replace(CONFIG, **change)
    with pytest.raises(UsageError, match=cause):
        require_shapes(QuestionerTask(config), load(folder, config).params, "VLP")
