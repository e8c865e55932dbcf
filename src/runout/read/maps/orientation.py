"""Turning maps so that all lie alike: x to the right, y up, and the notch or flat down."""

import polars as pl

# Columns with a die's place on the turned map. Its own x and y stay as the file gives them.
RIGHT, UP = "\0right", "\0up"


def notch_down(right: pl.Expr, up: pl.Expr, notch: pl.Expr) -> list[pl.Expr]:
    """The columns ``RIGHT`` and ``UP``, of dies whose wafer has its notch at U, D, L or R."""
    cosine = notch.replace_strict({"U": -1, "L": 0, "R": 0}, default=1)
    sine = notch.replace_strict({"L": 1, "R": -1}, default=0)
    return [(cosine * right - sine * up).alias(RIGHT), (sine * right + cosine * up).alias(UP)]
