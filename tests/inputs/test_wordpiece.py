import pytest
from helpers import write_rows
from ml_collections import ConfigDict

from guesswhat_jax.batches.vocabulary import new_wordpiece
from guesswhat_jax.errors import UsageError
from input_pipeline.errors import InputError
from input_pipeline.text.wordpiece import SPECIAL_TOKENS, WordPiece

QUESTIONS = ["Is it a dog?", "is it the man's t-shirt?", "on the left?"] * 2


def test_a_trained_vocabulary_ignores_order_and_round_trips(tmp_path):
    tokenizer = WordPiece.trained(QUESTIONS, 100)
    assert tokenizer.fingerprint == WordPiece.trained(QUESTIONS[::-1], 100).fingerprint
    tokenizer.save(tmp_path / "tokenizer.json")
    loaded = WordPiece.load(tmp_path / "tokenizer.json")
    ids, cut = loaded.encode(QUESTIONS, 20)
    assert [loaded.decode(row) for row in ids] == [question.lower() for question in QUESTIONS]
    assert not cut.any()


def test_a_checkpoint_with_another_vocabulary_of_the_same_size_is_refused(tmp_path):
    for name, words in (("checkpoint", ["cat", "dog"]), ("given", ["dog", "cat"])):
        (tmp_path / name).mkdir()
        write_rows(tmp_path / name / "config.json", [{"model_type": "bert"}])
        (tmp_path / name / "vocab.txt").write_text("\n".join([*SPECIAL_TOKENS.values(), *words]))
    config = ConfigDict({"tokenizer": str(tmp_path / "given")})
    with pytest.raises(UsageError, match="has another vocabulary"):
        new_wordpiece(config, str(tmp_path / "checkpoint"), dataset=None)


def test_long_questions_are_cut_and_counted():
    ids, cut = WordPiece.trained(QUESTIONS, 100).encode(["on the left?", "is it a dog?"], 4)
    assert (ids >= 0).all()
    assert cut.tolist() == [False, True]


def test_text_never_becomes_a_special_token_or_nothing():
    tokenizer = WordPiece.trained(QUESTIONS, 100)
    assert set(tokenizer.pieces("[SEP] [MASK]") + tokenizer.pieces("")) == {
        tokenizer.special_ids["unk"]
    }


def test_hub_names_and_folders_tokenize_as_transformers_does(tmp_path):
    from transformers import AutoTokenizer

    try:
        reference = AutoTokenizer.from_pretrained("bert-base-cased")
    except OSError:
        pytest.skip("needs bert-base-cased from the model hub")
    reference.save_pretrained(tmp_path)
    question = "Is it the Zebra's café-au-lait frisbee?"
    for name in ("bert-base-cased", str(tmp_path)):
        assert WordPiece.pretrained(name).pieces(question) == reference(question)["input_ids"][1:-1]


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    with pytest.raises(InputError, match="tokenizer"):
        WordPiece.pretrained(str(tmp_path))
