"""Chooses the WordPiece vocabulary of a new run."""

from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.text.wordpiece import WordPiece


def new_wordpiece(config: ConfigDict, checkpoint: str, dataset: Dataset) -> WordPiece:
    """Returns the config's vocabulary, or else the checkpoint's, or one trained on the data."""
    if not (config.tokenizer or checkpoint):
        return WordPiece.trained(dataset.questions("train"), config.vocabulary_size)
    tokenizer = WordPiece.pretrained(config.tokenizer or checkpoint)
    if not (config.tokenizer and checkpoint):
        return tokenizer
    try:
        its_own = WordPiece.pretrained(checkpoint)
    except InputError:  # Saved without one, which is why the config names another.
        return tokenizer
    if its_own.fingerprint != tokenizer.fingerprint:
        raise UsageError(f"{checkpoint} has another vocabulary than {config.tokenizer}")
    return tokenizer
