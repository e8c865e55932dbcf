"""Ids that count, such as ``L001``, in the place of a time."""

import polars as pl

_SERIAL = r"^(?P<prefix>\pL\D*)(?P<digits>[0-9]{1,15})$"


def serial_form(text: pl.Series) -> str | None:
    """``L000`` if every cell is ``L`` and a number of three digits or more; else None."""
    parts = text.drop_nulls().unique().str.extract_groups(_SERIAL).struct.unnest()
    if parts["prefix"].n_unique() != 1 or parts["prefix"].has_nulls():
        return None
    return str(parts["prefix"][0]) + "0" * min(map(len, parts["digits"]))


def serial_numbers(text: pl.Series, form: str) -> pl.Series:
    """The numbers of the cells that have this form."""
    digits = text.str.strip_prefix(form.rstrip("0"))
    return digits.cast(pl.UInt64, strict=False).cast(pl.Float64)


def serial_text(numbers: pl.Series, form: str) -> pl.Series:
    prefix = form.rstrip("0")
    digits = numbers.cast(pl.Int64).cast(pl.String).str.zfill(len(form) - len(prefix))
    return (prefix + digits).alias(numbers.name)
