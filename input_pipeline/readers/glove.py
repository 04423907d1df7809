"""GloVe vectors for category labels, from a text file of any size."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from input_pipeline.errors import InputError, some_of
from input_pipeline.storage import files


def label_vectors(path: Path, labels: Sequence[str], size: int) -> np.ndarray:
    """Returns vectors [labels, size]: each label's own row, or else the mean of its words' rows.

    Refuses a label that has neither a row of its own nor one for each of its words.
    """
    spellings = {label: (label, label.replace(" ", "_")) for label in labels}
    wanted = {token for label in labels for token in (*spellings[label], *label.split())}
    rows = _read_rows(path, wanted, size)
    found = {
        label: [rows[token] for token in spellings[label] if token in rows][:1]
        or [rows[word] for word in label.split() if rows.keys() >= set(label.split())]
        for label in labels
    }
    if missing := [repr(label) for label in labels if not found[label]]:
        raise InputError(path, f"no vector for the label {some_of(missing)}")
    return np.array([np.mean(found[label], axis=0) for label in labels], np.float32)


def _read_rows(path: Path, wanted: set[str], size: int) -> dict[str, np.ndarray]:
    first_words, rows = {token.split()[0] for token in wanted}, {}
    for line, text in files.read_lines(path):
        if line > 1 and text.partition(" ")[0] not in first_words:
            continue
        # From the right, because some tokens hold spaces.
        token, *values = text.rstrip().rsplit(" ", size)
        if line == 1 and (
            len(values) < size or _is_number(token.partition(" ")[2].rpartition(" ")[2])
        ):
            raise InputError(
                path, f"expected a word and {size} numbers: set model.glove_size", line
            )
        if token in wanted and token not in rows:
            if len(values) < size or not all(map(_is_number, values)):
                raise InputError(path, f"{token!r} must be followed by {size} finite numbers", line)
            rows[token] = np.array(values, float)
    return rows


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
