"""Which other columns are context, to adjust for, and which are consequences of the factors."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from scipy.special import fdtrc

from runout.data.codes import rank_codes
from runout.data.errors import listed
from runout.data.findings import Assumption, Finding
from runout.doe import DesignFactor
from runout.schema.hints import is_categorical
from runout.schema.target import as_labels
from runout.validation.resemblance import residuals

_MOST_CONTEXT, MOST_CONTEXT_LABELS = 10, 30


def sets_apart(column: pl.Series, y: np.ndarray) -> bool:
    """Whether each label has a hump of outcomes to itself, as products do.

    Screening would take it for grades that were cut from the outcome, but those lie closer.
    """
    if not is_categorical(column):
        return False
    codes = rank_codes(column)
    humps = sorted((y[codes == code].mean(), y[codes == code].std()) for code in np.unique(codes))
    means, deviations = np.array(humps).T
    return bool((np.diff(means) > 2 * (deviations[1:] + deviations[:-1])).all())


def choose_context(
    candidates: Sequence[pl.Series],
    terms: np.ndarray,
    y: np.ndarray,
    trusted: Collection[str],
    is_small: bool,
    findings: list[Finding],
) -> list[pl.Series]:
    """The columns to adjust for, without blanks. ``terms`` are those of the factors.

    Labels, such as the product, are taken as given. A measurement that follows the factors within
    those labels is a consequence: adjusting for it would hide their effect.
    """

    def note(kind: type[Finding], key: str, columns: Sequence[pl.Series], text: str) -> None:
        if names := tuple(column.name for column in columns):
            findings.append(kind(key, text.format(listed(names, 5)), names))

    labels = [_as_context(c) for c in candidates if c.dtype == pl.String or is_categorical(c)]
    labels = [column for column in labels if column.n_unique() > 1]
    named = {column.name for column in labels}
    numbers = [_as_context(c) for c in candidates if c.name not in named and c.dtype.is_numeric()]
    numbers = [column for column in numbers if column.n_unique() > 1]
    doubted = [column for column in numbers if column.name not in trusted]
    strongest = _strongest(labels, y, terms)[:_MOST_CONTEXT]
    given = np.hstack([terms[:, :1], *map(_coded, strongest)])
    if is_small:
        left_out = doubted
        text = "Not adjusted for, since so few runs cannot show what they are: {}. See --trust."
        note(Finding, "left_out", left_out, text)
    else:
        left_out = [column for column in doubted if _follows(_coded(column), terms, given)]
        text = (
            "Taken as a result of the factors, and not adjusted for: {}. If the factors were set "
            "according to such a column, name it with --trust."
        )
        note(Assumption, "consequence", left_out, text)
    gone = {column.name for column in left_out}
    ranked = _strongest([*labels, *(c for c in numbers if c.name not in gone)], y, terms)
    held = [c for c in ranked if is_small or c.name in trusted or _matters(c, y, terms)]
    held = sorted(held, key=lambda column: column.name not in trusted)[:_MOST_CONTEXT]
    gone = {column.name for column in held}
    text = "Not adjusted for, since they matter little or less than others: {}."
    note(Finding, "left_out", [column for column in ranked if column.name not in gone], text)
    tied = [c for c in held if c.name not in trusted and _goes_with(_coded(c), terms, terms[:, :1])]
    text = (
        "Adjusted for {}, with which the settings went together. If such a column is a result of "
        "the factors, add --ignore. For settings that depend on it, add --by."
    )
    note(Assumption, "confounder", tied, text)
    return held


def _as_context(column: pl.Series) -> pl.Series:
    """Blanks take the median, or share a label with the rarest labels."""
    if column.dtype.is_numeric() and not is_categorical(column):
        return column.fill_null(column.median())
    labels = as_labels(column)
    counts = labels.drop_nulls().alias("label").value_counts().sort("count", "label")
    is_common = labels.is_in(counts["label"].tail(MOST_CONTEXT_LABELS).to_list())
    return labels.set(~is_common.fill_null(False), "(other)")


def _coded(column: pl.Series) -> np.ndarray:
    factor = DesignFactor.of(column, MOST_CONTEXT_LABELS + 1)
    return factor.coded(factor.settings(column))[:, factor.effects]


def _strongest(columns: Sequence[pl.Series], y: np.ndarray, terms: np.ndarray) -> list[pl.Series]:
    """In the order of how much they explain: of an outcome, or of what the factors leave of it."""
    both = np.hstack([y - y.mean(axis=0), residuals(y, terms)])
    both /= np.maximum(both.std(axis=0), 1e-300)
    return sorted(columns, key=lambda c: residuals(both, _coded(c)).var(axis=0).min())


def _goes_with(values: np.ndarray, terms: np.ndarray, given: np.ndarray) -> bool:
    """Whether the terms explain a clear and material part of what ``given`` does not."""
    both = np.hstack([given, terms])
    before, after = ((residuals(values, each) ** 2).sum() + 1e-12 for each in (given, both))
    used, free = terms.shape[1] - 1, max(len(values) - both.shape[1] + 1, 1)
    ratio = max(before - after, 0) / used / (after / free)
    return bool(fdtrc(used, free, ratio) < 0.001 and after / free < 0.97 * before / (free + used))


def _matters(column: pl.Series, y: np.ndarray, terms: np.ndarray) -> bool:
    """Whether it goes with the factors or an outcome. Anything else is part of the noise."""
    return _goes_with(_coded(column), terms, terms[:, :1]) or tells_more(column, y, terms)


def tells_more(column: pl.Series, y: np.ndarray, terms: np.ndarray) -> bool:
    """Whether it explains a part of an outcome that the factors do not."""
    own = _coded(_as_context(column))
    curve = np.c_[terms[:, :1], own, own**2 if column.dtype.is_numeric() else own[:, :0]]
    return any(_goes_with(each[:, None], curve, terms) for each in y.T)


def _follows(values: np.ndarray, terms: np.ndarray, given: np.ndarray) -> bool:
    """Whether a measurement goes with the factors, and moves at once when they do.

    One that drifts by itself, as the weather does, hardly moves when a setting is changed.
    """
    if not _goes_with(values, terms, given):
        return False
    own = residuals(values, given)[:, 0]
    explained = own - residuals(values, np.hstack([given, terms]))[:, 0]
    lag = len(own) // 400 + 1
    change, expected = (each[lag:] - each[:-lag] for each in (own, explained))
    return bool(change @ expected > 0.5 * expected @ expected)
