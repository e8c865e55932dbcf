"""Texts as counts of terms: words, pairs of words, and the runs of letters inside words.

The runs let "hyd", "hydraulic" and "hydralic" share what is learned about any of them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from runout.data.words import UNSPACED, Words, join_words

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLANK = ""  # the one phrase of a text without words
_LONGEST_WORD = 20
_PAIR_WEIGHT = 0.35


def whole_term(phrase: str) -> str:
    """The term that stands for exactly this phrase."""
    return f"={phrase}"


def _terms_of(word: str, is_unspaced: bool) -> list[str]:
    padded = f" {word[:_LONGEST_WORD]} "
    runs = (padded[at : at + n] for n in (3, 4) for at in range(len(padded) - n + 1))
    parts = word if is_unspaced else runs if word.isalpha() else ()
    return [whole_term(word), *dict.fromkeys(parts)]


@dataclass(frozen=True)
class TextTerms:
    """Texts consist of phrases (words, then pairs of them), and phrases of terms."""

    words: pl.Series  # the first phrases
    pairs: np.ndarray  # the other phrases, as places in `words`
    terms: pl.Series  # sorted
    text_phrases: "csr_array"
    phrase_terms: "csr_array"

    @classmethod
    def of(cls, texts: pl.Series) -> "TextTerms":
        from scipy.sparse import csr_array

        found = Words.of(texts)
        words, blank = found.vocabulary.extend_constant(BLANK, 1), len(found.vocabulary)
        follows = np.flatnonzero(found.text[1:] == found.text[:-1])
        keys = found.word[follows].astype(np.int64) * len(words) + found.word[follows + 1]
        keys, pair = np.unique(keys, return_inverse=True)
        pairs = np.column_stack(np.divmod(keys, len(words)))
        wordless = np.flatnonzero(np.bincount(found.text, minlength=len(texts)) == 0)
        text = np.r_[found.text, found.text[follows], wordless]
        phrase = np.r_[found.word, len(words) + pair, np.full(len(wordless), blank)]
        shape = (len(texts), len(words) + len(pairs))
        text_phrases = csr_array((np.ones(len(text), np.float32), (text, phrase)), shape)
        text_phrases.data[:] = 1

        each = list(map(_terms_of, words, words.str.contains(UNSPACED)))
        paired = whole_term("") + words.gather(pairs[:, 0]) + " " + words.gather(pairs[:, 1])
        every = pl.concat([pl.Series([term for own in each for term in own]), paired])
        sizes = np.r_[[len(own) for own in each], np.ones(len(pairs), int)]
        # A word weighs the same however long it is, and a pair weighs less.
        weights = np.where(np.arange(len(sizes)) < len(words), 1, _PAIR_WEIGHT)
        shares = np.repeat(weights / np.sqrt(sizes), sizes).astype(np.float32)
        starts = np.r_[0, sizes.cumsum()]
        terms, codes = every.unique().sort(), every.rank("dense").to_numpy().astype(np.int64) - 1
        phrase_terms = csr_array((shares, codes, starts), (len(sizes), len(terms)))
        return cls(words, pairs, terms, text_phrases, phrase_terms)

    def phrases(self, places: np.ndarray) -> list[str]:
        """As a reader would write them."""
        words = self.words.to_list()
        return [
            words[at]
            if at < len(words)
            else join_words([words[k] for k in self.pairs[at - len(words)]])
            for at in places.tolist()
        ]
