import dataclasses

import jax
import numpy as np
import pytest
from helpers import MODEL, masked_logits, run_reference

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ABSENT, Tokens
from guesswhat_jax.models.vlp import layout
from guesswhat_jax.pretrained.bert import load_bert
from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.tasks.task import bind, parameter_shapes
from input_pipeline.errors import InputError
from input_pipeline.text.wordpiece import WordPiece

NAME = "bert-base-cased"


@pytest.fixture(scope="module")
def tokenizer():
    try:
        return WordPiece.pretrained(NAME)
    except InputError:
        pytest.skip(f"needs {NAME} from the model hub")


@pytest.fixture(scope="module")
def config(tokenizer):
    sizes = {"width": 768, "layers": 12, "heads": 12, "mlp_width": 3072, "max_question_tokens": 9}
    return dataclasses.replace(
        MODEL, tokens=Tokens(tokenizer.size, **tokenizer.special_ids), **sizes
    )


@pytest.mark.slow
def test_the_encoder_and_generator_match_transformers_on_real_weights(tmp_path, tokenizer, config):
    task, length = QuestionerTask(config), 32
    zeros = {
        name: np.zeros(leaf.shape, np.float32) for name, leaf in parameter_shapes(task).items()
    }
    params = zeros | load_bert(NAME, config, tokenizer.pieces).params
    # BERT has no regions and no answer tokens, so the sequences hold neither.
    batch = {
        "present": np.zeros((2, 1), bool),
        "boxes": np.zeros((2, 1, 4)),
        "features": np.zeros((2, 1, 3)),
        "class_probabilities": np.zeros((2, 1, 4)),
        "questions": tokenizer.encode(["Is it a zebra on the left?", "A dog?"], 9)[0][:, None],
        "answers": np.full((2, 1), ABSENT),
        "question": tokenizer.encode(["Is it eating grass?", "Which one?"], 9)[0],
    }
    written = batch["question"] != ABSENT
    sequence = layout.lay_out(
        config, batch["present"], batch["questions"], batch["answers"], length, batch["question"]
    )
    slots = sequence.slots
    np.savez(
        tmp_path / "inputs.npz",
        input_ids=slots.token,
        position_ids=slots.position,
        token_type_ids=slots.segment != layout.Segment.REGION,
        attention_mask=layout.visibility(slots),
    )
    run_reference("bert.py", NAME, tmp_path / "inputs.npz", tmp_path / "outputs.npz")
    reference = np.load(tmp_path / "outputs.npz")

    @jax.jit
    def ours(params):
        model = bind(task, params)
        states, _ = model.encoder(slots, batch, np.tile(np.arange(length), (2, 1)))
        return states, masked_logits(model, batch, batch["question"], length)

    states, logits = jax.device_get(ours(params))
    real = np.asarray(slots.role) != layout.Role.PADDING
    np.testing.assert_allclose(states[real], reference["states"][real], atol=1e-4, rtol=0)
    expected = reference["logits"][np.arange(2)[:, None], np.asarray(sequence.token_slots)]
    words = slice(config.tokens.mask + 1, tokenizer.size)
    np.testing.assert_allclose(
        logits[written][:, words], expected[written][:, words], atol=1e-4, rtol=1e-5
    )


def test_a_model_of_another_size_is_refused(tokenizer, config):
    with pytest.raises(UsageError, match="num_hidden_layers 12, but this run's model has 6"):
        load_bert(NAME, dataclasses.replace(config, layers=6), tokenizer.pieces)
