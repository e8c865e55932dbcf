"""STDF files to a table with a row per tested part and a column per parametric test."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.maps import TestLimits
from runout.read.maps.stdf_records import Records, read_records
from runout.read.sources.files import File, stem

LOT, WAFER, HARD_BIN, SOFT_BIN, PART = "lot", "wafer", "hard_bin", "soft_bin", "part id"
NO_COORDINATE = -32768
_AT = "byte_offset"
_STATION = ("HEAD_NUM", "SITE_NUM")
_UNUSABLE_TEST, _UNUSABLE_RESULT = 0b0011_1111, 0b0000_0111
_SUPERSEDES, _FAILED, _NO_VERDICT = 0b1, 0b1000, 0b1_0000
_NO_LOW_LIMIT, _NO_HIGH_LIMIT = 0b0101_0000, 0b1010_0000


@dataclass(frozen=True)
class TesterLog:
    """The parts, limits and bins of STDF files. ``parts`` is in the order of testing."""

    parts: pl.DataFrame
    limits: tuple[TestLimits, ...]
    bins: pl.DataFrame  # column, bin, name, passes: as far as the file states them
    started: int
    findings: tuple[Finding, ...]


def read_stdf(file: File) -> TesterLog:
    """Read one STDF file. A damaged one gives the parts before the damage, and a finding."""
    records, damage = read_records(file)
    if records["PRR"].is_empty():
        cause = f" {damage}, and no part is complete before that" if damage else " holds no parts"
        raise InputError(f"{file.name}{cause}. Copy it again from the tester.")
    parts = _parts(records, re.sub(r"(?i)\.stdf?$", "", stem(file.name)))
    values, limits, findings = _tests(records, file.name)
    if damage:
        message = (
            f"{file.name} {damage}. Before that, {counted(parts.height, 'part')} of "
            f"{counted(parts[WAFER].n_unique(), 'wafer')} are sound, and only those are counted."
        )
        findings.insert(0, Finding("damaged_file", message))
    started = records["MIR"]["START_T"][0] if records["MIR"].height else 0
    return TesterLog(parts.hstack(values), limits, _bins(records), started or 0, tuple(findings))


def join_tester_logs(files: Sequence[TesterLog]) -> TesterLog:
    """Join logs in the order of their start times, so that later records are retests."""
    ordered = sorted(files, key=lambda each: each.started)
    limits = {test.name: test for each in reversed(ordered) for test in each.limits}
    parts = pl.concat([each.parts for each in ordered], how="diagonal")
    return TesterLog(
        parts,
        tuple(limits[name] for name in parts.columns if name in limits),
        pl.concat([each.bins for each in ordered]),
        ordered[0].started,
        tuple(finding for each in ordered for finding in each.findings),
    )


def _has_bits(name: str, bits: int) -> pl.Expr:
    return (pl.col(name).bin.reinterpret(dtype=pl.UInt8) & bits) > 0


def _nonblank(name: str) -> pl.Expr:
    return pl.col(name).str.strip_chars(" \0\t").replace("", None)


def _parts(records: Records, file_name: str) -> pl.DataFrame:
    parts = records["PRR"].with_columns(WAFER_ID=pl.lit(None, pl.String))
    if records["WIR"].height:
        wafers = records["WIR"].with_columns(
            _nonblank("WAFER_ID").fill_null(
                pl.format("{} #{}", pl.lit(file_name), pl.row_index() + 1)
            )
        )
        parts = records["PRR"].join_asof(wafers, on=_AT, by="HEAD_NUM", check_sortedness=False)
    lot = records["MIR"].select(_nonblank("LOT_ID"))[0, 0] if records["MIR"].height else None
    # A part without coordinates is a retest only if flagged as superseding one with its id.
    is_retested = _has_bits("PART_FLG", _SUPERSEDES).any().over("WAFER_ID", "PART_ID")
    return parts.select(
        pl.lit(lot or file_name).alias(LOT),
        pl.col("WAFER_ID").fill_null(pl.lit(file_name)).alias(WAFER),
        pl.col("X_COORD").cast(pl.Float64).alias("x"),
        pl.col("Y_COORD").cast(pl.Float64).alias("y"),
        pl.col("HARD_BIN").cast(pl.String).alias(HARD_BIN),
        pl.col("SOFT_BIN")
        .replace(65535, None)
        .fill_null(pl.col("HARD_BIN"))
        .cast(pl.String)
        .alias(SOFT_BIN),
        pl.col("SITE_NUM").cast(pl.String).alias("site"),
        pl.when(is_retested).then(_nonblank("PART_ID")).alias(PART),
    )


def _bins(records: Records) -> pl.DataFrame:
    """The bins' names and verdicts: from the parts' flags, then from the summary records."""
    judged = records["PRR"].filter(~_has_bits("PART_FLG", _NO_VERDICT))
    failed = _has_bits("PART_FLG", _FAILED)
    rows: list[tuple[str, str, str | None, bool | None]] = []
    for column, field, kind in ((HARD_BIN, "HARD_BIN", "H"), (SOFT_BIN, "SOFT_BIN", "S")):
        # Some writers leave every flag clear, which says nothing.
        if judged.select(failed.any()).item():
            verdicts = judged.group_by(field).agg(~failed.any()).drop_nulls().sort(field)
            rows += [(column, str(code), None, passes) for code, passes in verdicts.iter_rows()]
        for _, code, verdict, name in records[f"{kind}BR"].iter_rows():
            passes = {"P": True, "F": False}.get(verdict)
            rows.append((column, str(code), (name or "").strip() or None, passes))
    schema = {"column": pl.String, "bin": pl.String, "name": pl.String, "passes": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")


def _results(records: Records) -> pl.DataFrame | None:
    """A row per parametric result; ``pin`` counts those of one multiple-result record."""
    found = []
    if records["PTR"].height:
        found.append(records["PTR"].with_columns(pin=pl.lit(0, pl.Int64)))
    if records["MPR"].height:
        several = records["MPR"].rename({"RTN_RSLT": "RESULT"})
        pins = pl.int_ranges(1, pl.col("RESULT").list.len() + 1)
        found.append(several.with_columns(pin=pins).explode("RESULT", "pin"))
    return pl.concat(found).sort(_AT, maintain_order=True) if found else None


def _tests(
    records: Records, file_name: str
) -> tuple[pl.DataFrame, tuple[TestLimits, ...], list[Finding]]:
    results = _results(records)
    if results is None:
        return pl.DataFrame(), (), []
    # Only a test's first record need give its text and limits. Some programs give several tests
    # one number, so the text counts too, unless it changes from part to part.
    text = _nonblank("TEST_TXT").forward_fill().backward_fill().over("TEST_NUM")
    results = results.with_columns(text.fill_null(""))
    ends = records["PRR"].select(_AT, *_STATION).with_row_index("part")
    results = results.join_asof(
        ends, on=_AT, by=_STATION, strategy="forward", check_sortedness=False
    )
    per_part = pl.len() / pl.col("part").n_unique() / pl.col("pin").n_unique()
    is_shared = (per_part > 1.2).over("TEST_NUM")
    first_text = pl.col("TEST_TXT").first().over("TEST_NUM")
    results = results.with_columns(pl.when(is_shared).then("TEST_TXT").otherwise(first_text))
    tests = results.unique(("TEST_NUM", "TEST_TXT"), keep="first", maintain_order=True).select(
        "TEST_NUM",
        "TEST_TXT",
        _nonblank("UNITS").fill_null(""),
        pl.when(~_has_bits("OPT_FLAG", _NO_LOW_LIMIT)).then("LO_LIMIT").fill_nan(None),
        pl.when(~_has_bits("OPT_FLAG", _NO_HIGH_LIMIT)).then("HI_LIMIT").fill_nan(None),
    )
    is_unusable = _has_bits("TEST_FLG", _UNUSABLE_TEST) | _has_bits("PARM_FLG", _UNUSABLE_RESULT)
    in_parts = results.drop_nulls(["part", "pin"])
    usable = in_parts.filter(~is_unusable & pl.col("RESULT").is_finite())
    keys = ["TEST_NUM", "TEST_TXT", "pin"]
    columns = usable.select(keys).unique().sort(keys).with_row_index("column")
    placed = usable.join(columns, on=keys, maintain_order="left")
    values = np.full((columns.height, ends.height), np.nan)
    values[placed["column"].to_numpy(), placed["part"].to_numpy()] = placed["RESULT"].to_numpy()
    limits = [
        TestLimits(" ".join([str(number), *text.split(), *[f"[{pin}]"] * (pin > 0)]), *rest)
        for _, number, text, pin, *rest in columns.join(
            tests, on=keys[:2], maintain_order="left"
        ).iter_rows()
    ]
    by_name = {test.name: (test, row) for test, row in zip(limits, values, strict=True)}
    frame = pl.DataFrame([pl.Series(n, row, nan_to_null=True) for n, (_, row) in by_name.items()])
    findings = []
    if dropped := in_parts.height - usable.height:
        message = (
            f"{file_name}: {counted(dropped, 'test result')} that the tester marks as alarmed, "
            "invalid or not executed count as missing."
        )
        findings.append(Finding("invalid_values", message))
    return frame, tuple(test for test, _ in by_name.values()), findings
