"""Finding the spellings of one word, from the texts alone.

Two words are one where they look alike and stand beside the same other words. Either test alone
would join "tip" with "lip", or "left" with "right".
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_COMMON_WORDS = 2000
_SLIP_RARITY = 8  # a word is at least so many times as common as a slip of it
_SHORTEST_SLIP = 4
_SAME_CONTEXT_AS_STEM = 0.12  # cosines
_SAME_CONTEXT_AS_SKELETON = 0.45


def _deletions(word: str) -> set[str]:
    """Two words share one of these if a letter is added, dropped, changed or swapped."""
    return {word, *(word[:at] + word[at + 1 :] for at in range(1, len(word)))}


def _context_needed(first: str, second: str) -> float:
    """How alike the contexts of two words must be, given how alike the words look."""
    short, long = sorted((first, second), key=len)
    stem = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    letters = iter(long)
    if len(short) < 3:
        return np.inf
    if stem == len(short) or stem >= max(len(short) - 2, 5):
        return _SAME_CONTEXT_AS_STEM * (1 if stem > 3 or len(long) == 4 else 2)
    if all(letter in letters for letter in short) or _deletions(short) & _deletions(long):
        return _SAME_CONTEXT_AS_SKELETON
    return np.inf


def _alike_pairs(words: list[str], present: "csr_array") -> Iterator[tuple[int, int]]:
    """Each word that has a commoner spelling, with that spelling. The commonest words are first."""
    together = (present.T @ present).toarray()
    own = together.diagonal().copy()
    np.fill_diagonal(together, 0)
    totals = together.sum(axis=1) + 1e-9
    excess = np.maximum(together - np.outer(totals, totals) / totals.sum(), 0)
    contexts = np.sqrt(excess / np.sqrt(totals))
    contexts /= np.linalg.norm(contexts, axis=1, keepdims=True) + 1e-9
    alike, initials = contexts @ contexts.T, np.array([word[0] for word in words])
    for rare, word in enumerate(words):
        # Nobody writes two spellings of one word in the same text.
        apart = together[rare, :rare] <= 0.1 * own[rare]
        cosines = alike[rare, :rare] * apart * (initials[:rare] == word[0])
        close = np.flatnonzero(cosines >= _SAME_CONTEXT_AS_STEM)
        for common in close[np.argsort(-cosines[close], kind="stable")]:
            if cosines[common] >= _context_needed(word, words[common]):
                yield rare, int(common)
                break


def usual_spellings(words: list[str], counts: np.ndarray, sample: "csr_array") -> np.ndarray:
    """For each word, the index of its commonest spelling. ``sample`` is texts x words."""
    order = np.argsort(-counts, kind="stable")
    common, usual = order[:_MOST_COMMON_WORDS], np.arange(len(words))
    for rare, other in _alike_pairs([words[at] for at in common], sample[:, common]):
        usual[common[rare]] = usual[common[other]]
    # A slip is too rare to have a context, and its rarity is the evidence.
    commonest = {key: at for at in common[::-1] for key in _deletions(words[at])}
    for at in order[usual[order] == order]:
        if len(words[at]) >= _SHORTEST_SLIP:
            near = [commonest[key] for key in _deletions(words[at]) if key in commonest]
            best = max(near, key=lambda other: (counts[other], other), default=at)
            short = min(len(words[at]), len(words[best])) <= _SHORTEST_SLIP
            if counts[best] >= _SLIP_RARITY ** (1 + short) * counts[at]:
                usual[at] = best
    while (usual[usual] != usual).any():
        usual = usual[usual]
    return usual
