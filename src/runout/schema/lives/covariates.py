"""Columns that lengthen or shorten lifetimes, encoded as numbers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.tags import saved

OTHER = "any other"
_FEWEST_FAILURES = 5
_MOST_LEVELS = 30


@saved("life.covariate")
@dataclass(frozen=True)
class Covariate:
    """A number, measured from its mean, or a label, set against the commonest."""

    name: str
    mean: float = 0.0
    levels: tuple[str, ...] = ()  # the first is the reference; the last may be `OTHER`

    @classmethod
    def of(cls, column: pl.Series, count: np.ndarray, failed: np.ndarray) -> "Covariate":
        if column.dtype.is_numeric():
            known = column.is_not_null().to_numpy()
            mean = np.average(column.to_numpy()[known], weights=count[known]) if known.any() else 0
            return cls(column.name, float(mean))
        table = pl.DataFrame(
            {"level": column.cast(pl.String), "units": count, "failures": count * failed}
        )
        sums = table.drop_nulls().group_by("level").sum().sort("units", "level", descending=True)
        # A level with hardly a failure would get a life without end, so such levels share one.
        levels = sums.filter(pl.col("failures") >= _FEWEST_FAILURES)["level"].head(_MOST_LEVELS)
        has_others = len(levels) < len(sums) or column.has_nulls()
        return cls(column.name, levels=(*levels, *[OTHER] * has_others))

    @property
    def terms(self) -> list[str]:
        return (
            [f"{self.name} = {level}" for level in self.levels[1:]] if self.levels else [self.name]
        )

    def matrix(self, column: pl.Series) -> np.ndarray:
        if not self.levels:
            return np.nan_to_num(numbers_in(column, "--covariates") - self.mean)[:, None]
        codes = {level: code for code, level in enumerate(self.levels)}
        found = column.cast(pl.String).replace_strict(codes, default=codes.get(OTHER, 0))
        return (found.to_numpy()[:, None] == np.arange(1, len(codes))) * 1.0

    def cautions(self, column: pl.Series) -> list[Finding]:
        if self.levels:
            count = len(column) - int(column.cast(pl.String).is_in(self.levels).sum())
            fate = "share one effect" if OTHER in self.levels else f"count as '{self.levels[0]}'"
            cause = "is blank, or has a value that is new or too rare to learn from,"
        else:
            count, cause, fate = column.null_count(), "is blank", "count as average"
        message = f"'{self.name}' {cause} in {counted(count, 'row')}; they {fate}."
        return [Finding("unknown_covariate", message, (self.name,))] * bool(count)


def numbers_in(column: pl.Series, option: str) -> np.ndarray:
    if not column.dtype.is_numeric() and column.count():
        raise InputError(
            f"{option} column '{column.name}' must hold numbers, and has "
            f"{listed(column.drop_nulls().head(3))}.",
            option=option,
        )
    return column.cast(pl.Float64).to_numpy()
