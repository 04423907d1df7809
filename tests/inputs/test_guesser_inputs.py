import numpy as np
import pytest
from helpers import shared
from nltk.tokenize import TweetTokenizer

from input_pipeline.errors import InputError
from input_pipeline.readers.glove import label_vectors
from input_pipeline.records import Turn
from input_pipeline.text.wordpiece import WordPiece
from input_pipeline.text.words import Words, _split

ROWS = "the 9 9|. . . 7 7|hot dog 1 2|hot 5 5|dog 3 4|dog show 8 8|wine 2 0|glass 0 1|cat 1 x|"
GLOVE = ROWS.replace("|", "\n")


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.replace("\n", " \r\n").encode("utf-8-sig")]
)
def test_a_label_takes_its_own_row_or_else_the_mean_of_its_words(tmp_path, save):
    (tmp_path / "glove").write_bytes(save(GLOVE))
    vectors = label_vectors(tmp_path / "glove", ["hot dog", "dog", "wine glass"], 2)
    assert vectors.tolist() == [[1, 2], [3, 4], [1, 0.5]]


@pytest.mark.parametrize(
    ("labels", "size", "cause"),
    [
        (["dog", "wine rack", "okapi"], 2, "no vector for the label 'wine rack', 'okapi'"),
        (["cat"], 2, "line 9: 'cat' must be followed by 2 finite numbers"),
        (["dog"], 3, "line 1: expected a word and 3 numbers"),
        (["dog"], 1, "line 1: expected a word and 1 numbers"),
    ],
)
def test_glove_faults_are_named(tmp_path, labels, size, cause):
    (tmp_path / "glove").write_text(GLOVE)
    with pytest.raises(InputError, match=cause):
        label_vectors(tmp_path / "glove", labels, size)


def test_real_glove_vectors_put_like_near_like():
    vectors = label_vectors(shared("glove/coco80.300d.txt"), ["cat", "dog", "dining table"], 300)
    cat, dog, table = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert cat @ dog > cat @ table + 0.2


def test_words_are_counted_and_serialised_as_in_gdse():
    words = Words.trained(["It's a T-shirt?"] * 3 + ["rare rare ... ... ..."], min_count=3)
    assert words.size == 8 + 4
    turns = [Turn("a rare t-shirt?", 1), Turn("<yes>", 2)]
    assert words.dialogue(turns, 200) == [1, 9, 4, 10, 11, 6, 4, 7]
    assert words.dialogue(turns, 3) == [1, 9, 4]


def test_the_shortcut_for_plain_questions_splits_as_nltk_does():
    rng, reference = np.random.default_rng(0), TweetTokenizer(preserve_case=False)
    for _ in range(2000):
        question = "".join(rng.choice(list("aDdPpOoxXhttps   "), rng.integers(12))) + "?"
        assert _split(question) == reference.tokenize(question)


def test_the_real_vocabulary_loads():
    words = Words.load(shared("guesswhat/vocab.json"))
    assert (words.size, words.dialogue([Turn("Is it a person?", 0)], 200)) == (
        4901,
        [1, 8, 9, 10, 11, 12, 5],
    )


def test_a_cut_lxmert_dialogue_keeps_its_closing_token():
    tokenizer = WordPiece.trained(["a dog? yes"] * 2, 100)
    ids = tokenizer.dialogue([Turn("a dog?", 0)] * 5, limit=7)
    assert tokenizer.decode(np.array(ids)) == "[CLS] a dog? yes a [SEP]"
