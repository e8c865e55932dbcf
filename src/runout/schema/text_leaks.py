"""Free text that was written after the outcome, and so gives it away.

A note from before a verdict shifts the odds: some units with "chatter" pass. A note from after it
has words that are never wrong, or exists only for one outcome. Classes that are no verdict, such
as the system that a work order is about, may well be named by the text.
"""

from collections.abc import Collection, Sequence
from math import log

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.examples import sample_rows
from runout.data.findings import Assumption, Finding
from runout.data.words import Words
from runout.schema.free_text import is_free_text
from runout.schema.leaks import flag_marks_outcome, number_leak

_MOST_ROWS = 100_000
_PURITY = 0.98
_WORDS_TRIED = 5
_NUMBER = r"(-?\d+(?:[.,]\d+)?)"


def screen_texts(
    facts: pl.DataFrame,
    known: np.ndarray,
    y: np.ndarray,
    classes: int,
    bad: np.ndarray | None,
    trust: Collection[str],
) -> tuple[dict[str, bool], list[Finding]]:
    """The columns of free text, and whether each may be used.

    ``y`` and ``bad`` are of the ``known`` rows.
    """
    rows, usable, findings = sample_rows(np.arange(len(y)), _MOST_ROWS), {}, []
    for name in (column.name for column in facts if is_free_text(column)):
        judged = (
            facts[name].gather(known[rows]),
            y[rows],
            classes,
            None if bad is None else bad[rows],
        )
        how = None if name in trust else _text_leak(*judged, facts.width)
        usable[name] = how is None
        if how:
            message = (
                f"'{name}' was written after the outcome and was left out: {how}. If it is written "
                "before the outcome is known, keep it with --trust."
            )
            findings.append(Finding("leak", message, (name,)))
    if names := tuple(name for name, is_usable in usable.items() if is_usable):
        message = (
            f"The free text in {listed(names)} is an input, taken to be written before the outcome "
            "is known. It would count as a leak if a word or a blank gave a verdict or a measured "
            "value away. If it is written or edited later, leave it out with --ignore."
        )
        findings.append(Assumption("free_text", message, names))
    return usable, findings


def _text_leak(
    column: pl.Series, y: np.ndarray, classes: int, bad: np.ndarray | None, tests: int
) -> str | None:
    words, filled = Words.of(column), column.is_not_null().to_numpy()
    verdicts = [] if bad is None else [bad, ~bad]
    for outcome in (*verdicts, *(y == code for code in range(classes))):
        if any(flag_marks_outcome(flag, outcome, tests) for flag in (filled, ~filled)):
            return "whether it is blank follows the outcome"
    for outcome in verdicts:
        if marks := _marking_words(words, outcome, tests):
            return f"almost only units of one outcome have {_quoted(marks)}"
    return None if classes else _number_leak(column, words, y)


def _marking_words(words: Words, outcome: np.ndarray, tests: int) -> list[str]:
    """Words that alone, or several rare ones together, mark an outcome as a flag would."""
    present, rate = words.presence(), outcome.mean()
    uses, hits = present.sum(axis=0), present.T @ (1.0 * outcome)
    tried = max(int(np.sum(uses > 1)), 1)
    excess = (hits - rate * uses) / np.sqrt(uses)
    strongest = np.argsort(-excess, kind="stable")[:_WORDS_TRIED]
    flags = present[:, strongest].toarray().T > 0
    marks = strongest[[flag_marks_outcome(flag, outcome, tests * tried) for flag in flags]]
    # A word that often errs alone may mark it where another is absent: "leak", but not "no leak".
    for word, flag in zip(strongest, flags, strict=True):
        against = present[:, [(present.T @ (flag * (rate - outcome))).argmax()]].toarray()[:, 0]
        is_mark = flag_marks_outcome(flag & (against == 0), outcome, tests * tried**2)
        marks = np.append(marks, word) if is_mark and outcome[flag].mean() < 0.75 else marks
    if not len(marks) and 0 < rate < 1:
        # Each unit is judged by the others with its words, or rare words would always match.
        unit, word = present.nonzero()
        others = hits[word] - outcome[unit]
        is_sure = (others >= _PURITY * (uses[word] - 1)) & (-others * log(rate) > log(20 * tried))
        if flag_marks_outcome(np.isin(np.arange(len(outcome)), unit[is_sure]), outcome, tests):
            marks = np.unique(word[is_sure])
            marks = marks[np.argsort(-excess[marks], kind="stable")]
    return words.vocabulary.gather(marks[:3]).to_list()


def _number_leak(column: pl.Series, words: Words, y: np.ndarray) -> str | None:
    """Whether the text quotes the number, or a word or a blank is a range of it."""
    numbers = column.str.extract_all(_NUMBER)
    for quoted in (numbers.list.first(), numbers.list.last()):
        values = quoted.str.replace(",", ".").cast(pl.Float64, strict=False)
        if number_leak(values, y):
            return "it quotes the target"
    if number_leak(column.is_null().cast(pl.String), y):
        return "whether it is blank follows the outcome"
    present, ranks = words.presence(), y.argsort().argsort() - (len(y) - 1) / 2
    shift = np.abs(present.T @ ranks) / np.sqrt(present.sum(axis=0))
    for word in np.argsort(-shift, kind="stable")[:_WORDS_TRIED].tolist():
        if number_leak(pl.Series(present[:, [word]].toarray()[:, 0] > 0).cast(pl.String), y):
            return f"{_quoted([words.vocabulary[word]])} marks a range of the target"
    return None


def _quoted(words: Sequence[str]) -> str:
    return " or ".join(f'"{word}"' for word in words)
