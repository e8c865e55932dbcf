"""Incoming lots as suspects: a property of the lots, or else the lot itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import ndtri

from runout.data.formatting import distinct_numbers
from runout.schema.related.properties import LotMeans, telling_properties
from runout.survey.drilldown import FALSE_ALARM_RATE, Factor, Suspect, drill_down
from runout.survey.factors import pseudo_lots, to_factor
from runout.survey.table import Floats, Mask

_DRIFT_RATE = 0.001
_FEW_LOTS = 20  # of so few, the worst is worth naming; of more, one always has bad luck


@dataclass(frozen=True)
class DescribedLots:
    """Each unit's lot, tool or the like, and what a lookup says of it."""

    key: pl.Series
    properties: pl.DataFrame


def telling_factors(
    outcome: Floats, described: Sequence[DescribedLots]
) -> list[tuple[DescribedLots, Factor, float]]:
    """The properties that are beyond chance, each with its adjusted p-value."""
    tested = [lots for lots in described if lots.properties.width]
    return [
        (lots, _as_factor(lots.properties[name]), p_value * len(tested))
        for lots in tested
        for name, p_value in telling_properties(
            LotMeans.of(outcome, lots.key), lots.properties, FALSE_ALARM_RATE / len(tested)
        ).items()
    ]


def _as_factor(column: pl.Series) -> Factor:
    """Text as it is, and a number in three ranges with equally many of its values."""
    values = column.drop_nulls().unique().sort().to_numpy()
    if column.dtype == pl.String or len(values) < 6:
        return to_factor(column)
    thirds = np.array_split(values, 3)
    ends = distinct_numbers([end for third in thirds for end in (third[0], third[-1])])
    codes = np.searchsorted([third[-1] for third in thirds], column.to_numpy())
    levels = tuple(f"{low} to {high}" for low, high in zip(ends[::2], ends[1::2], strict=True))
    return Factor(column.name, levels, np.where(codes < 3, codes, -1))


def worst_level(
    outcome: Floats, key: pl.Series, factor: Factor, p_value: float, left: Mask, *, binary: bool
) -> Suspect | None:
    """The level of a property with most bad units, or furthest from the others, in ``left``."""
    levels = [code for code in np.unique(factor.codes[left]) if code >= 0]
    if len(levels) < 2:
        return None
    centred = outcome - outcome[left].mean()
    excess = np.array([centred[left & (factor.codes == code)].sum() for code in levels])
    code = levels[int(np.argmax(excess if binary else np.abs(excess)))]
    inside, typical = left & (factor.codes == code), np.mean if binary else np.median
    return Suspect(
        where=((factor.name, factor.levels[code]),),
        units=int(inside.sum()),
        lots=key.filter(inside).n_unique(),
        inside=float(typical(outcome[inside])),
        outside=float(typical(outcome[left & ~inside])),
        p_value=p_value,
    )


def worst_lots(outcome: Floats, lot: Factor, left: Mask, *, binary: bool) -> list[Suspect]:
    """The lots whose units in ``left`` differ from the rest by more than the lots' usual luck."""
    rows = left & (lot.codes >= 0)
    if len(np.unique(lot.codes[rows])) < 2:
        return []
    y, own = outcome[rows], replace(lot, codes=lot.codes[rows])
    lots = LotMeans.of(y, pl.Series(own.codes))
    # A drift shows within the lots too, and must not be blamed on the lot that it fell on.
    stretches = pl.Series(np.arange(len(y)) // max(int(np.sqrt(len(y))), 2))
    drifts = LotMeans.of(y - lots.means[lots.codes], stretches).p_value < _DRIFT_RATE
    runs = pseudo_lots(y, []) if drifts else None
    found = drill_down(y, [own], np.arange(len(y)) if runs is None else runs, binary=binary)
    is_far = _is_far(lots, binary)
    far = {own.levels[code] for code in np.unique(own.codes)[is_far]}
    return [
        replace(cause, lots=1)
        for place, cause in enumerate(found.causes)
        if cause.where[0][1] in far or (place == 0 and len(is_far) <= _FEW_LOTS)
    ]


def _is_far(lots: LotMeans, binary: bool) -> Mask:
    """Which lots are outliers among the lots, by the median and its absolute deviation."""
    values, noise = lots.means, np.sqrt(lots.within / lots.sizes)
    if binary:
        bad, good = lots.means * lots.sizes + 0.5, (1 - lots.means) * lots.sizes + 0.5
        values, noise = np.log(bad / good), np.sqrt(1 / bad + 1 / good)
    offsets = np.abs(values - np.median(values))
    spread = np.maximum(np.median(offsets) / ndtri(0.75), noise)
    return np.asarray(offsets > -ndtri(FALSE_ALARM_RATE / 2 / len(values)) * spread)
