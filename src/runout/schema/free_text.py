"""Free text, such as an operator's note: how to know it, and when it gives the outcome away."""

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.words import UNSPACED, Words

_SEVERAL_WORDS = rf"[\p{{L}}\p{{M}}]{{2}}.*[\s,;].*[\p{{L}}\p{{M}}]{{2}}|{UNSPACED}{{3}}"
_FEWEST_TEXTS, _MOST_TEXTS = 20, 2000
_MOST_CATEGORIES = 250
_FEWEST_WORDS = 10
_NEW_SHARE = 0.1
_STOCK_SHARE, _FEWEST_OF_A_STOCK_PHRASE = 0.05, 10


def is_free_text(column: pl.Series) -> bool:
    """Whether a column holds phrases that people composed from a common stock of words.

    Categories are a closed set, whose values recur. Ids and serials have no words, the same
    few words around a number, or letters that never recur.
    """
    if column.dtype != pl.String:
        return False
    counts = column.drop_nulls().rename("text").value_counts()
    # Values seen once tell how often the next is new (Good and Turing), a usual one aside.
    sizes = np.sort(counts["count"].to_numpy())
    is_open = len(sizes) > _MOST_CATEGORIES or np.sum(sizes == 1) >= _NEW_SHARE * sizes[:-1].sum()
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


def copy_codes(column: pl.Series) -> np.ndarray:
    """Equal codes for texts that differ only in case, spaces and punctuation.

    A blank is no copy, nor is a stock phrase such as "ok" that a good part of all rows have.
    """
    letters = column.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]", "")
    codes = group_codes(letters.replace("", None))
    is_stock = np.bincount(codes)[codes] > max(_STOCK_SHARE * len(codes), _FEWEST_OF_A_STOCK_PHRASE)
    return np.where(is_stock, codes.max() + 1 + np.arange(len(codes)), codes)
