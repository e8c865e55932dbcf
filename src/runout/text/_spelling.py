"""Finding the spellings of one word, from the texts alone.

Two words are one where they look alike and stand beside the same other words. Either test alone
would join "tip" with "lip", or "left" with "right".
"""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_COMMON_WORDS = 2000
_SLIP_RARITY = 8  # a word is at least so many times as common as a slip of it
_SHORTEST_SLIP = 4
_ENOUGH_USES = 4  # to have neighbours of its own
_PRIOR_WORDS = 20
_WELL_KNOWN = 10
_AS_ENDING, _AS_ABBREVIATION = 0.05, 0.55  # the least `_stand_ins`


def _deletions(word: str) -> set[str]:
    """Two words share one of these if a letter is added, dropped, changed or swapped."""
    return {word, *(word[:at] + word[at + 1 :] for at in range(1, len(word)))}


def _fit_needed(rare: str, common: str, uses: tuple[float, float]) -> float:
    """How well one word must stand in for the other, given how alike they look."""
    short, long = sorted((rare, common), key=len)
    stem = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if stem >= max(min(len(short), 5), len(short) - 2, 3) and len(long) - stem <= min(stem - 1, 3):
        return _AS_ENDING
    # Looser likenesses are many, so they need words whose neighbours are well known.
    if len(short) < 3 or uses[len(rare) < len(common)] < _WELL_KNOWN:
        return np.inf
    letters = iter(long)
    is_shortened = all(letter in letters for letter in short)  # as "hyd", or "brg" for "bearing"
    is_changed = len(short) == len(long) > 4 and sum(map(str.__ne__, short, long)) <= 2
    return _AS_ABBREVIATION if is_shortened or is_changed else np.inf


def _stand_ins(present: "csr_array") -> np.ndarray:
    """Words x words: how well the second foretells the neighbours of the first.

    The unit is how well the first does so itself, from its other uses. Chance is zero.
    """
    together = (present.T @ present).toarray()
    # Nobody writes two spellings of one word in the same text.
    apart = together <= 0.1 * together.diagonal()[:, None]
    np.fill_diagonal(together, 0)
    totals = together.sum(axis=1, keepdims=True)
    chance = (totals.T + 1) / np.sum(totals + 1)

    def lift(own: int) -> np.ndarray:
        shares = (np.maximum(together - own, 0) + _PRIOR_WORDS * chance) / (totals + _PRIOR_WORDS)
        return np.log(0.5 + 0.5 * shares / chance)

    itself = np.maximum((together * lift(1)).sum(axis=1, keepdims=True), 0.1 * totals + 2)
    return together @ lift(0).T / itself * apart


def usual_spellings(words: list[str], counts: np.ndarray, sample: "csr_array") -> np.ndarray:
    """For each word, the index of its commonest spelling. ``sample`` is texts x words."""
    order = np.argsort(-counts, kind="stable")
    ranked, counts, usual = [words[at] for at in order], counts[order], np.arange(len(words))
    present = sample[:, order[:_MOST_COMMON_WORDS]]
    fits, uses = _stand_ins(present), present.sum(axis=0)
    initials = np.array([word[0] for word in ranked[: len(fits)]])
    for rare, own in enumerate(fits):
        close = np.flatnonzero((own[:rare] >= _AS_ENDING) & (initials[:rare] == initials[rare]))
        alike = (
            at
            for at in close
            if own[at] >= _fit_needed(ranked[rare], ranked[at], (uses[rare], uses[at]))
        )
        usual[rare] = max(alike, key=lambda at: own[at], default=rare)
    # Most slips are too rare to have neighbours, and their rarity is the evidence.
    commonest = {key: at for at in reversed(range(len(fits))) for key in _deletions(ranked[at])}
    for rare, word in enumerate(ranked):
        if len(word) >= _SHORTEST_SLIP and usual[rare] == rare:
            best = min(commonest.get(key, rare) for key in _deletions(word))
            is_short = min(len(word), len(ranked[best])) <= _SHORTEST_SLIP
            is_known = rare < len(fits) and uses[rare] >= _ENOUGH_USES
            if counts[best] >= _SLIP_RARITY ** (1 + is_short) * counts[rare]:
                usual[rare] = rare if is_known and fits[rare, best] < _AS_ABBREVIATION else best
    while (usual[usual] != usual).any():
        usual = usual[usual]
    return order[usual][order.argsort()]
