"""Labels, such as the product, that would change the leading difference or on which it depends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.codes import rank_codes
from runout.questions.compare._data import Comparison
from runout.questions.compare._differences import Difference, compare_outcome
from runout.questions.compare._drift import recoded
from runout.questions.compare._outcomes import Outcome
from runout.read.cells.labels import id_text
from runout.schema.hints import is_categorical
from runout.validation.resemblance import group_means

_MOST_COLUMNS, _MOST_LABELS = 3, 6
_OTHER_MIX = (0.1, 0.95)  # the share of a group that would need another label to match the other


@dataclass(frozen=True)
class Caveats:
    """Each is a column's name, with what it shows."""

    confounder: tuple[str, Difference] | None  # the difference at equal values of it
    modifier: tuple[str, dict[str, Difference]] | None  # the least and the greatest, by label


def find_caveats(data: Comparison, outcome: Outcome, top: Difference, alpha: float) -> Caveats:
    pair = np.array([[data.labels.index(top.start), data.labels.index(top.to)]])
    data = replace(data, pairs=pair, apart=[None])
    return Caveats(
        next(_confounders(data, outcome, top, alpha), None),
        next(_modifiers(data, outcome, alpha), None),
    )


def _confounders(
    data: Comparison, outcome: Outcome, top: Difference, alpha: float
) -> Iterator[tuple[str, Difference]]:
    """They are not adjusted for unasked, since the groups may be what moves them."""

    def unevenness(column: pl.Series) -> float:
        codes = rank_codes(column)
        own = (codes[data.made.groups == group] for group in data.pairs[0])
        first, second = (np.bincount(each, minlength=codes.max() + 1) / len(each) for each in own)
        return float(np.abs(first - second).sum() / 2)

    uneven = [each for each in data.unadjusted if _OTHER_MIX[0] < unevenness(each) < _OTHER_MIX[1]]
    uneven = [each for each in uneven if not _is_grade(each, outcome)]
    for column in sorted(uneven, key=unevenness, reverse=True)[:_MOST_COLUMNS]:
        held = replace(data, adjusted=[*data.adjusted, id_text(column)])
        (found,) = compare_outcome(held, outcome, None, alpha).differences
        if found.answer != "cannot tell" and (found.value < top.low or found.value > top.high):
            yield column.name, found


def _is_grade(column: pl.Series, outcome: Outcome) -> bool:
    """Whether the labels were cut from the outcome, as pass and fail are, or spell it out."""
    order = np.argsort(outcome.values)[: np.count_nonzero(~np.isnan(outcome.values))]
    y, codes = outcome.values[order], recoded(rank_codes(column)[order])
    inside = (y - group_means(y[:, None], codes)[codes, 0]).std()
    gaps = np.diff(y)[np.diff(codes) != 0]
    if outcome.is_rate:
        return not inside
    return bool(len(gaps) <= 2 * codes.max() and gaps.min(initial=np.inf) < inside / 2)


def _modifiers(
    data: Comparison, outcome: Outcome, alpha: float
) -> Iterator[tuple[str, dict[str, Difference]]]:
    """Adjusted columns with two labels whose own intervals do not meet."""
    for labels in [id_text(each) for each in data.adjusted if is_categorical(each)][:_MOST_COLUMNS]:
        counts = labels.filter(~np.isnan(outcome.values)).drop_nulls().alias("label").value_counts()
        found = {}
        for label in counts.sort("count", "label")["label"].tail(_MOST_LABELS):
            values = np.where((labels == label).fill_null(False), outcome.values, np.nan)
            (own,) = compare_outcome(data, replace(outcome, values=values), None, alpha).differences
            if own.answer != "cannot tell":
                found[label] = own
        if found:
            least = min(found, key=lambda label: found[label].high)
            most = max(found, key=lambda label: found[label].low)
            if found[least].high < found[most].low:
                yield labels.name, {least: found[least], most: found[most]}
