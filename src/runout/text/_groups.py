"""Grouping short texts into recurring problems.

A text is a vector of its words. A word weighs by how much it tells about the other words of its
texts, so "replace", "on" and "left", which go with anything, weigh little in any language. Groups
start where texts are densest and settle by spherical k-means. A text far from all stays out.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.examples import sample_rows
from runout.data.parallel import slices
from runout.data.words import Words, join_words
from runout.text._spelling import usual_spellings

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TEXTS_TO_LEARN_FROM = 30_000
_TEXTS_TO_NAME_FROM = 200
_MOST_WORDS = 2000
_MOST_SEEDS = 4000
_MOST_GROUPS = 400
_FEWEST_TEXTS = 5
_FITS = 0.62  # the least cosine of a text and its group
_SAME_GROUP = 0.75
_CORE_SHARE = 0.3  # of a group's texts have each word that defines it
_OWN_SHARE = 0.3  # of a word's texts are in the group that it defines alone
_LEAST_WEIGHT = 0.2
_ROUNDS = 6


@dataclass(frozen=True)
class TextGroups:
    """Recurring problems, the largest first."""

    codes: NDArray[np.int64]  # per text: its group, or -1 for none
    names: tuple[str, ...]

    @property
    def labels(self) -> pl.Series:
        """Per text: the name of its group, or null."""
        return pl.Series("problem", [*self.names, None], pl.String).gather(self.codes)


def group_texts(texts: pl.Series) -> TextGroups:
    """Group texts that describe the same problem, whatever their order."""
    texts = texts.cast(pl.String).fill_null("")
    distinct = texts.unique().sort()
    index = texts.rank("dense").to_numpy().astype(np.int64) - 1
    drawn = np.sort(index)[sample_rows(np.arange(len(index)), _TEXTS_TO_LEARN_FROM)]
    written = Words.of(distinct)
    usual, words = _respelled(written, drawn)
    present = words.presence()
    weights = _weights(present[drawn])
    vectors = _unit_rows(present, weights)
    centres = _settle(vectors[drawn], present[drawn], weights)
    codes = _nearest(vectors, centres)
    shares, _ = _shares(present, codes, len(centres))
    names = pl.Series(_names(written, usual, shares > 0.5, codes), dtype=pl.String)
    labels = names.extend_constant(None, 1).gather(codes[index]).rename("name")
    sizes = labels.drop_nulls().value_counts().sort("count", "name", descending=[True, False])
    kept = sizes.filter(pl.col("count") >= _FEWEST_TEXTS)["name"]
    ranks = labels.cast(pl.Enum(kept), strict=False).to_physical().cast(pl.Int64).fill_null(-1)
    return TextGroups(ranks.to_numpy(), tuple(kept))


def _respelled(words: Words, drawn: np.ndarray) -> tuple[np.ndarray, Words]:
    """Only the common words, each in its usual spelling.

    Before them comes the new place of each word as written, or -1. Numbers name no problem.
    """
    letters = ~words.vocabulary.str.contains(r"\p{N}").to_numpy()
    known, present = np.flatnonzero(letters), words.presence()
    counts = np.bincount(words.word, minlength=len(letters))[known]
    usual = usual_spellings(
        words.vocabulary.gather(known).to_list(), counts, present[np.unique(drawn)][:, known]
    )
    totals = np.bincount(usual, counts, len(known))
    common = np.sort(np.argsort(-totals, kind="stable")[: min(_MOST_WORDS, np.sum(totals > 0))])
    place, codes = np.full(len(known), -1, np.int32), np.full(len(letters), -1, np.int32)
    place[common] = np.arange(len(common))
    codes[known] = place[usual]
    word = codes[words.word]
    vocabulary = words.vocabulary.gather(known[common])
    return codes, replace(
        words, vocabulary=vocabulary, text=words.text[word >= 0], word=word[word >= 0]
    )


def _weights(present: "csr_array") -> np.ndarray:
    """Per word: how far its neighbours differ from all words, and a little its rarity."""
    together = (present.T @ present).toarray()
    np.fill_diagonal(together, 0)
    totals = together.sum(axis=1) + 1e-9
    expected = np.outer(totals, totals) / totals.sum()
    # Each meeting is judged by the others, or every rare word would seem to tell much.
    lift = np.log((np.maximum(together - 1, 0) + 1) / (expected + 1))
    telling = np.maximum((together * lift).sum(axis=1) / totals, 0) + _LEAST_WEIGHT
    rarity = np.log1p(present.shape[0] / (present.sum(axis=0) + _FEWEST_TEXTS))
    return np.minimum(telling, 1) * np.sqrt(rarity)


def _unit_rows(present: "csr_array", weights: np.ndarray) -> "csr_array":
    vectors = present.copy()
    lengths = np.sqrt(present @ weights**2)
    vectors.data[:] = weights[vectors.indices] / lengths.repeat(np.diff(vectors.indptr))
    return vectors


def _nearest(vectors: "csr_array", centres: np.ndarray) -> np.ndarray:
    codes = np.full(vectors.shape[0], -1)
    across = np.ascontiguousarray(centres.T, np.float32)
    for part in slices(len(codes) if len(centres) else 0, 10_000):
        cosines = vectors[part] @ across
        codes[part] = np.where(cosines.max(axis=1) >= _FITS, cosines.argmax(axis=1), -1)
    return codes


def _shares(present: "csr_array", codes: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Groups x words: the share of the group's texts with the word. And the groups' sizes."""
    text, word = present.nonzero()
    width, sizes = present.shape[1], np.bincount(codes + 1, minlength=groups + 1)[1:]
    counts = np.bincount((codes[text] + 1) * width + word, minlength=(groups + 1) * width)
    return counts.reshape(groups + 1, width)[1:] / np.maximum(sizes, 1)[:, None], sizes


def _seeds(vectors: "csr_array") -> np.ndarray:
    """Again and again, the text with the most neighbours that no earlier seed has."""
    some = vectors[sample_rows(np.arange(vectors.shape[0]), _MOST_SEEDS)]
    near = np.vstack([(some[p] @ some.T).toarray() >= _FITS for p in slices(some.shape[0], 500)])
    free, gains, seeds = np.ones(len(near), bool), near.sum(axis=0), list[int]()
    while len(seeds) < _MOST_GROUPS and gains.max() >= 3:
        seeds.append(int(gains.argmax()))
        gains -= near[near[seeds[-1]] & free].sum(axis=0)
        free &= ~near[seeds[-1]]
    return np.asarray(some[seeds].toarray())


def _settle(vectors: "csr_array", present: "csr_array", weights: np.ndarray) -> np.ndarray:
    """The groups' centres, as rows of length one."""
    centres = _seeds(vectors) if vectors.nnz else np.zeros((0, len(weights)))
    for _ in range(_ROUNDS):
        shares, sizes = _shares(present, _nearest(vectors, centres), len(centres))
        # A word that mostly serves other groups, such as "low", names no problem by itself.
        core = shares > 0.5
        is_named = (core.sum(axis=1) > 1) | (sizes >= _OWN_SHARE * (core @ present.sum(axis=0)))
        sizes[~is_named] = 0
        order = np.argsort(-sizes, kind="stable")[: np.sum(sizes >= _FEWEST_TEXTS)]
        centres = (np.where(shares >= _CORE_SHARE, shares, 0) * weights)[order]
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9
        centres = centres[~np.tril(centres @ centres.T >= _SAME_GROUP, -1).any(axis=1)]
    return centres


def _names(
    written: Words, usual: np.ndarray, core: np.ndarray, codes: np.ndarray
) -> list[str | None]:
    """The ``core`` words of each group, in the order and spelling that its texts mostly have."""
    starts, names = np.searchsorted(written.text, np.arange(written.texts + 1)), []
    for group, own in enumerate(core):
        members = sample_rows(np.flatnonzero(codes == group), _TEXTS_TO_NAME_FROM)
        is_core = np.append(own, False)[usual]
        said = (written.word[starts[at] : starts[at + 1]] for at in members)
        ways = Counter(tuple(dict.fromkeys(each[is_core[each]].tolist())) for each in said)
        best = max(ways, key=lambda way: (len(set(usual[[*way]])), ways[way]), default=())
        names.append(join_words([written.vocabulary[at] for at in best]) or None)
    return names
