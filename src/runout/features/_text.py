"""Free text as features: the score that a linear model of its words gives each output."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.examples import FeatureKind, outputs_of, sample_rows
from runout.data.tags import saved
from runout.features._sources import Feature, SourceRegion
from runout.schema.free_text import copy_codes
from runout.text import BLANK, TextModel, TextTerms, fit_text_model, whole_term
from runout.validation.resemblance import residuals

_ROWS_PER_NUMBER = 20
_MOST_NUMBERS = 30
_MOST_ROWS = 20_000
_WORDS_IN_A_REASON = 3
_WORTH_NAMING = 0.3  # of the strongest phrase's effect
_COMMON = 5  # texts


class TextColumn:
    """A column of free text as terms, made once and shared by every fold."""

    def __init__(self, column: pl.Series) -> None:
        self.column, self.terms = column, TextTerms.of(column)


@saved("features.text_encoder")
@dataclass(frozen=True)
class TextEncoder:
    name: str
    model: TextModel
    common: tuple[str, ...]  # the words that several training texts had
    usual: NDArray[np.float64]  # the mean score in training

    @classmethod
    def learn(
        cls,
        text: TextColumn,
        numbers: list[np.ndarray],
        rows: np.ndarray,
        y: np.ndarray,
        classes: int,
    ) -> tuple["TextEncoder", np.ndarray]:
        """Also the features of ``rows``, each held out: a model would overrate fitted scores."""
        targets, terms = outputs_of(y[rows], classes), text.terms
        left, copies = _unexplained(targets, numbers, rows), copy_codes(text.column.gather(rows))
        model, scores = fit_text_model(terms, rows, targets, left, copies, is_class=classes > 0)
        uses = terms.text_phrases[sample_rows(rows, _MOST_ROWS)].sum(axis=0)[: len(terms.words)]
        common, usual = tuple(terms.words.filter(uses >= _COMMON)), scores.mean(0, np.float64)
        return cls(text.column.name, model, common, usual), scores

    def scores(self, text: TextColumn, rows: np.ndarray) -> np.ndarray:
        """Rows x features."""
        phrases = text.terms.text_phrases[rows]
        used = np.unique(phrases.indices)
        return phrases[:, used] @ self.model.effects(text.terms, used) + self.model.base

    def reasons(self, text: TextColumn, rows: np.ndarray, direction: np.ndarray) -> list[str]:
        """Per row, the words that move its score most in its ``direction`` (rows x outputs)."""
        phrases, said = text.terms.text_phrases[rows], []
        used, places = np.unique(phrases.indices, return_inverse=True)
        effects, words = self.model.effects(text.terms, used), text.terms.phrases(used)
        for own, towards in zip(np.split(places, phrases.indptr[1:-1]), direction, strict=True):
            pushes = effects[own] @ towards
            if words[own[0]] == BLANK:
                said.append(f"{self.name} is missing")
            # A score may also be unusual through the words that the text lacks.
            elif pushes.max() <= max((self.model.base - self.usual) @ towards, 0):
                said.append(f"{self.name} has no telling word")
            else:
                named = strongest_phrases([words[at] for at in own], pushes)
                said.append(f"{self.name} says {in_quotes(named)}")
        return said

    def wording(self, text: TextColumn) -> pl.Series:
        """Per row, how familiar its words are. Drift and a row's status are judged by this."""
        terms, common = text.terms, set(self.common)
        words = [word for word in terms.words.to_list() if word != BLANK]
        marks = [(1, word in common, whole_term(word) in self.model.places) for word in words]
        total, usual, known = (terms.text_phrases[:, : len(words)] @ np.reshape(marks, (-1, 3))).T
        kind = np.select([total == 0, known + usual == 0, 2 * usual < total], [0, 1, 2], 3)
        names = [None, "only new words", "mostly rare words", "common words"]
        return pl.Series(self.name, names).gather(kind)

    @property
    def kinds(self) -> list[FeatureKind]:
        return [feature.kind for feature in self.features]

    @property
    def places(self) -> list[SourceRegion]:
        return [SourceRegion(self.name)]

    @property
    def features(self) -> list[Feature]:
        outputs = len(self.model.base)
        ends = [f" for class {k + 1}" for k in range(outputs)] if outputs > 1 else [""]
        share = {SourceRegion(self.name): 1.0}
        return [Feature(f"score of the words in {self.name}{end}", share) for end in ends]


def _unexplained(targets: np.ndarray, numbers: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """What the most telling numbers leave over, in which a small effect of words can be seen."""
    centred, some = targets - targets.mean(axis=0), sample_rows(np.arange(len(rows)), _MOST_ROWS)

    def scaled(values: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(values - np.nansum(values) / max(np.sum(values == values), 1))
        return values / (values.std() or 1)

    strength = [-np.abs(scaled(each[rows[some]]) @ centred[some]).max() for each in numbers]
    best = np.argsort(strength, kind="stable")[: min(len(rows) // _ROWS_PER_NUMBER, _MOST_NUMBERS)]
    terms = np.reshape([scaled(numbers[at][rows]) for at in best], (-1, len(rows)))
    return residuals(targets, terms.T)


def strongest_phrases(phrases: list[str], effects: np.ndarray) -> list[str]:
    """The few with the largest effect above zero, less those that repeat a stronger one."""
    named: list[str] = []
    for at in np.argsort(-effects, kind="stable")[:_WORDS_IN_A_REASON]:
        is_strong = effects[at] > max(_WORTH_NAMING * effects.max(), 0)
        if is_strong and not any(phrases[at] in each or each in phrases[at] for each in named):
            named.append(phrases[at])
    return named


def in_quotes(phrases: list[str]) -> str:
    return ", ".join(f'"{phrase}"' for phrase in phrases)
