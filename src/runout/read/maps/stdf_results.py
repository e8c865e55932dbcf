"""The parametric results of an STDF file: a column per test, and the limits of each result."""

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.maps import TestLimits
from runout.read.limits import check_cells, check_columns
from runout.read.maps.stdf_records import AT, Records, has_bits, nonblank
from runout.read.names import unused_name
from runout.read.sources.files import File

# Where a test has several limits, the column LIMITS_OF + its name says which each result had.
LIMITS_OF = "\0limits of "
_STATION = ("HEAD_NUM", "SITE_NUM")
_TEST = ("TEST_NUM", "TEST_TXT")
_UNUSABLE_TEST, _NOT_EXECUTED, _UNUSABLE_RESULT = 0b0011_1111, 0b1_0000, 0b0000_0111
# The bits of OPT_FLAG that say "as in the test's first record" and "there is no such limit".
_LIMIT_BITS = {"LO_LIMIT": (0b1_0000, 0b100_0000), "HI_LIMIT": (0b10_0000, 0b1000_0000)}


def read_results(
    records: Records, file: File
) -> tuple[pl.DataFrame, dict[str, list[TestLimits]], list[Finding]]:
    """A row per part, and for each test the limits that it had."""
    if records["PTR"].is_empty() and records["MPR"].is_empty():
        return pl.DataFrame(), {}, []
    in_parts = _with_limits(_in_parts(records)).drop_nulls(["part", "pin"])
    is_executed = ~has_bits("TEST_FLG", _NOT_EXECUTED)
    in_parts = in_parts.with_columns(turn=is_executed.cum_sum().over("part", *_TEST, "pin"))
    is_unusable = has_bits("TEST_FLG", _UNUSABLE_TEST) | has_bits("PARM_FLG", _UNUSABLE_RESULT)
    usable = in_parts.filter(~is_unusable & pl.col("RESULT").is_finite())
    keys, stated = [*_TEST, "pin", "turn"], ["UNITS", *_LIMIT_BITS]
    tests = usable.select(keys).unique().sort(keys).with_row_index("column")
    check_columns(file.name, tests.height)
    check_cells(file.name, records["PRR"].height * tests.height, file.size)
    placed = usable.join(tests, on=keys, maintain_order="left")
    values = np.full((tests.height, records["PRR"].height), np.nan)
    values[placed["column"].to_numpy(), placed["part"].to_numpy()] = placed["RESULT"].to_numpy()

    limits: dict[str, list[TestLimits]] = {}
    for _, number, text, pin, turn in tests.iter_rows():
        words = [str(number), *text.split(), *[f"[{pin}]"] * (pin > 0), *[f"#{turn}"] * (turn > 1)]
        name = " ".join(words)
        limits[unused_name(name, limits) if name in limits else name] = []
    names = list(limits)
    columns = [pl.Series(n, row, nan_to_null=True) for n, row in zip(names, values, strict=True)]
    sets = placed.select("column", *stated).unique(maintain_order=True)
    for column, *row in sets.iter_rows():
        limits[names[column]].append(TestLimits(names[column], *row))
    several = sets.filter(pl.col("column").is_duplicated())
    numbered = several.with_columns(set=pl.row_index().over("column"))
    placed = placed.join(numbered, on=several.columns, nulls_equal=True).sort("column")
    for (column,), own in placed.group_by("column", maintain_order=True):
        blank = pl.Series(LIMITS_OF + names[column], dtype=pl.Int64)
        columns.append(
            blank.extend_constant(None, values.shape[1]).scatter(own["part"], own["set"])
        )
    findings = []
    if dropped := in_parts.height - usable.height:
        message = (
            f"{file.name}: {counted(dropped, 'test result')} that the tester marks as alarmed, "
            "invalid or not executed count as missing."
        )
        findings.append(Finding("invalid_values", message))
    return pl.DataFrame(columns), limits, findings


def _in_parts(records: Records) -> pl.DataFrame:
    """A row per result, with its ``part``; ``pin`` counts those of one multiple-result record."""
    found = []
    if records["PTR"].height:
        found.append(records["PTR"].with_columns(pin=pl.lit(0, pl.Int64)))
    if records["MPR"].height:
        several = records["MPR"].rename({"RTN_RSLT": "RESULT"})
        pins = pl.int_ranges(1, pl.col("RESULT").list.len() + 1)
        found.append(several.with_columns(pin=pins).explode("RESULT", "pin"))
    results = pl.concat(found).sort(AT, maintain_order=True)
    # Only a test's first record need give its text. Some programs give several tests one number,
    # so the text counts too, unless it changes from part to part.
    text = nonblank("TEST_TXT").forward_fill().backward_fill().over("TEST_NUM")
    results = results.with_columns(text.fill_null(""))
    ends = records["PRR"].select(AT, *_STATION).with_row_index("part")
    results = results.join_asof(
        ends, on=AT, by=_STATION, strategy="forward", check_sortedness=False
    )
    per_part = pl.len() / pl.col("part").n_unique() / pl.col("pin").n_unique()
    is_shared = (per_part > 1.2).over("TEST_NUM")
    first_text = pl.col("TEST_TXT").first().over("TEST_NUM")
    return results.with_columns(pl.when(is_shared).then("TEST_TXT").otherwise(first_text))


def _with_limits(results: pl.DataFrame) -> pl.DataFrame:
    """Give each result its own limits, or else those of its test's first record."""
    columns = [nonblank("UNITS").first().over(_TEST).fill_null("")]
    # Some writers fill later records with zeros, and do not mark them as invalid.
    is_blank = (pl.col("LO_LIMIT") == 0) & (pl.col("HI_LIMIT") == 0)
    for name, (as_first, absent) in _LIMIT_BITS.items():
        own = pl.when(~has_bits("OPT_FLAG", as_first | absent)).then(name).fill_nan(None)
        is_stated = (own.is_not_null() | has_bits("OPT_FLAG", absent)) & ~is_blank.fill_null(False)
        columns.append(pl.when(is_stated).then(own).otherwise(own.first().over(_TEST)).alias(name))
    return results.with_columns(columns)
