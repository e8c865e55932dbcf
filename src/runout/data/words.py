"""Texts as words, in any script."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.parallel import slices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The letters of scripts that put no spaces between words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = rf"{UNSPACED}\p{{M}}*|[\p{{L}}\p{{M}}\p{{N}}--{UNSPACED}]+"
_TEXTS_PER_BLOCK = 50_000


def _words(texts: pl.Series) -> pl.DataFrame:
    plain = (
        texts.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"(\p{L})['\u2019](\p{L})", "$1$2")
        .str.replace_all(rf"(^|[^\p{{L}}])([\p{{L}}--{UNSPACED}])[/.] ?(\p{{L}})\b", "$1$2$3")
    )
    found = pl.DataFrame({"word": plain.str.extract_all(_WORD)}).with_row_index("text")
    found = found.explode("word").drop_nulls()
    word, text = pl.col("word"), pl.col("text")
    is_letter = word.str.contains(UNSPACED)
    runs_on = (is_letter & is_letter.shift(-1) & (text == text.shift(-1))).fill_null(False)
    paired = pl.when(runs_on).then(word + word.shift(-1)).otherwise(word)
    return found.select(text, paired).filter(
        found.select(runs_on | ~runs_on.shift(fill_value=False)).to_series()
    )


@dataclass(frozen=True)
class Words:
    """The words of some texts in lower case and in order, as flat arrays.

    ``L/H`` and ``won't`` are one word each. In a script without spaces, every two neighbouring
    letters count as a word.
    """

    vocabulary: pl.Series  # sorted
    text: NDArray[np.int32]  # per occurrence
    word: NDArray[np.int32]  # per occurrence, its place in the vocabulary
    texts: int

    @classmethod
    def of(cls, texts: pl.Series) -> "Words":
        blocks, none = [], np.zeros(0, np.int32)
        for part in slices(len(texts), _TEXTS_PER_BLOCK):
            found = _words(texts[part].cast(pl.String))
            own = found["word"].unique().sort()
            codes = found["word"].cast(pl.Enum(own)).to_physical().to_numpy()
            blocks.append((own, found["text"].to_numpy().astype(np.int32) + part.start, codes))
        vocabulary = pl.concat([pl.Series("word", [], pl.String), *(b[0] for b in blocks)])
        vocabulary = vocabulary.unique().sort()
        word = [vocabulary.search_sorted(own).to_numpy()[codes] for own, _, codes in blocks]
        text = np.concatenate([none, *(each[1] for each in blocks)])
        return cls(vocabulary, text, np.concatenate([none, *word], dtype=np.int32), len(texts))

    def presence(self) -> "csr_array":
        """Texts x vocabulary: 1 where the text has the word."""
        from scipy.sparse import csr_array

        ones = np.ones(len(self.word), np.float32)
        matrix = csr_array((ones, (self.text, self.word)), (self.texts, len(self.vocabulary)))
        matrix.data[:] = 1
        return matrix


def join_words(words: Sequence[str]) -> str:
    """Words as a phrase. The overlapping pairs of a script without spaces become one run."""
    phrase = ""
    for word in words:
        is_pair = not word.isascii() and pl.Series([word]).str.contains(UNSPACED).item()
        shared = [n for n in range(1, len(word)) if is_pair and phrase.endswith(word[:n])]
        phrase += word[shared[-1] :] if shared else f" {word}"
    return phrase.strip()
