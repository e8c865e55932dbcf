"""Free text, such as an operator's note: how to know it, and when it gives the outcome away."""

import numpy as np
import polars as pl

from runout.data.words import UNSPACED, Words

_SEVERAL_WORDS = rf"[\p{{L}}\p{{M}}]{{2}}.*[\s,;].*[\p{{L}}\p{{M}}]{{2}}|{UNSPACED}{{3}}"
_FEWEST_TEXTS, _MOST_TEXTS = 20, 2000
_MOST_CATEGORIES = 250
_FEWEST_WORDS = 10


def is_free_text(column: pl.Series) -> bool:
    """Whether a column holds phrases that people composed from a common stock of words.

    Categories are a closed set, whose values all recur. Ids and serials have no words, the same
    few words around a number, or letters that never recur.
    """
    if column.dtype != pl.String:
        return False
    counts = column.drop_nulls().rename("text").value_counts()
    is_open = len(counts) > _MOST_CATEGORIES or 4 * (counts["count"] == 1).sum() >= len(counts)
    if len(counts) < _FEWEST_TEXTS or not is_open:
        return False
    texts = counts["text"].sort().gather_every(len(counts) // _MOST_TEXTS + 1)
    if 2 * texts.str.contains(f"(?s){_SEVERAL_WORDS}").sum() < len(texts):
        return False
    words = Words.of(texts)
    is_word = ~words.vocabulary.str.contains(r"\p{N}") & (words.vocabulary.str.len_bytes() > 2)
    uses = np.bincount(words.word, minlength=len(is_word))[is_word.to_numpy()]
    recurring = uses[uses > 1]
    return len(recurring) >= _FEWEST_WORDS and recurring.sum() >= len(words.word) / 4
