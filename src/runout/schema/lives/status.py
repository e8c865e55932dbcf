"""Reading the column that says whether a unit failed."""

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed

_FAILED = ("1", "true", "yes")
_NOT_FAILED = ("0", "false", "no", "censored", "suspended", "running")


def failed_flags(column: pl.Series) -> np.ndarray:
    """1 for failed, 0 for not and NaN for blank. Any other word is refused."""
    words = column.cast(pl.String).str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
    failed = words.is_in(_FAILED) | words.str.starts_with("fail")
    if len(others := column.filter(~failed & ~words.is_in(_NOT_FAILED))):
        shown = others.cast(pl.String).str.strip_suffix(".0").unique(maintain_order=True)
        raise InputError(
            f"--failed column '{column.name}' holds {listed(shown, 5)}. Write {listed(_FAILED)} "
            f"or a word starting with 'fail' for a failure, and {listed(_NOT_FAILED)} otherwise."
        )
    return failed.cast(pl.Float64).to_numpy()
