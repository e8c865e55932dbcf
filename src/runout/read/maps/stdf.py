"""STDF files to a table with a row per tested part and a column per parametric test."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.maps import TestLimits
from runout.read.maps.orientation import notch_down
from runout.read.maps.stdf_records import AT, Records, has_bits, nonblank, read_records
from runout.read.maps.stdf_results import LIMITS_OF, read_results
from runout.read.sources.files import File, stem

LOT, WAFER, HARD_BIN, SOFT_BIN = "lot", "wafer", "hard_bin", "soft_bin"
# Columns that never reach the user. PART numbers the parts without coordinates.
PART, INSERTION, IS_RETEST = "\0part", "\0insertion", "\0is retest"
NO_COORDINATE = -32768
_SUBLOT, _FILE = "\0sublot", "\0file"
_DIRECTIONS, _CENTRE = ("POS_X", "POS_Y", "WF_FLAT"), ("CENTER_X", "CENTER_Y")
_SUPERSEDES, _FAILED, _NO_VERDICT = 0b1, 0b1000, 0b1_0000


@dataclass(frozen=True)
class TesterLog:
    """The parts, limits and bins of STDF files. ``parts`` is in the order of testing."""

    parts: pl.DataFrame
    limits: dict[str, list[TestLimits]]  # by test
    bins: pl.DataFrame  # column, bin, name, passes: as far as the file states them
    findings: tuple[Finding, ...]
    started: int = 0
    lot: str = ""
    code: str = ""  # of the insertion, such as CP1
    temperature: str = ""
    is_retest: bool = False


def read_stdf(file: File) -> TesterLog:
    """Read one STDF file. A damaged one gives the parts before the damage, and a finding."""
    records, damage = read_records(file)
    if records["PRR"].is_empty():
        cause = f" {damage}, and no part is complete before that" if damage else " holds no parts"
        raise InputError(f"{file.name}{cause}. Copy it again from the tester.")
    name = re.sub(r"(?i)\.stdf?$", "", stem(file.name))
    lot = _stated(records["MIR"], "LOT_ID") or name
    is_retest = bool(re.fullmatch("[Y1-9]", _stated(records["MIR"], "RTST_COD")))
    parts = _parts(records, name, lot, is_retest)
    values, limits, findings = read_results(records, file)
    if damage:
        message = (
            f"{file.name} {damage}. Before that, {counted(parts.height, 'part')} of "
            f"{counted(parts[WAFER].n_unique(), 'wafer')} are sound, and only those are counted."
        )
        findings.insert(0, Finding("damaged_file", message))
    return TesterLog(
        parts.hstack(values),
        limits,
        _bins(records),
        tuple(findings),
        int(_stated(records["MIR"], "START_T") or 0),
        lot,
        _stated(records["MIR"], "TEST_COD"),
        _stated(records["MIR"], "TST_TEMP"),
        parts[IS_RETEST].all(),
    )


def join_tester_logs(files: Sequence[TesterLog]) -> TesterLog:
    """Join logs in the order of their start times, so that later records are retests."""
    ordered = _with_insertions(sorted(files, key=lambda each: (each.started, each.is_retest)))
    known: dict[str, dict[TestLimits, int]] = {}
    for each in ordered:
        for name, own in each.limits.items():
            for limits in own:
                known.setdefault(name, {}).setdefault(limits, len(known[name]))
    parts = pl.concat([_with_limit_numbers(each, known) for each in ordered], how="diagonal")
    return TesterLog(
        _oriented(_identified(parts)),
        {name: list(own) for name, own in known.items()},
        pl.concat([each.bins for each in ordered]),
        tuple(finding for each in ordered for finding in each.findings),
    )


def _stated(records: pl.DataFrame, field: str) -> str:
    """A field of the first of these records, as text."""
    return str(records[field][0] or "").strip(" \0\t") if records.height else ""


def _parts(records: Records, file_name: str, lot: str, is_retest: bool) -> pl.DataFrame:
    parts = records["PRR"].with_columns(WAFER_ID=pl.lit(None, pl.String))
    if records["WIR"].height:
        wafers = records["WIR"].with_columns(
            nonblank("WAFER_ID").fill_null(
                pl.format("{} #{}", pl.lit(file_name), pl.row_index() + 1)
            )
        )
        parts = records["PRR"].join_asof(wafers, on=AT, by="HEAD_NUM", check_sortedness=False)
    layout = records["WCR"].row(0, named=True) if records["WCR"].height else {}
    return parts.select(
        pl.lit(lot).alias(LOT),
        pl.col("WAFER_ID").alias(WAFER),
        pl.col("X_COORD").replace(NO_COORDINATE, None).cast(pl.Float64).alias("x"),
        pl.col("Y_COORD").replace(NO_COORDINATE, None).cast(pl.Float64).alias("y"),
        pl.col("HARD_BIN").cast(pl.String).alias(HARD_BIN),
        pl.col("SOFT_BIN")
        .replace(65535, None)
        .fill_null(pl.col("HARD_BIN"))
        .cast(pl.String)
        .alias(SOFT_BIN),
        pl.col("SITE_NUM").cast(pl.String).alias("site"),
        nonblank("PART_ID").alias(PART),
        (has_bits("PART_FLG", _SUPERSEDES) | is_retest).alias(IS_RETEST),
        pl.lit(_stated(records["MIR"], "SBLOT_ID")).alias(_SUBLOT),
        pl.lit(file_name).alias(_FILE),
        *(pl.lit(_stated(records["WCR"], f) or None, pl.String).alias(f) for f in _DIRECTIONS),
        *(pl.lit(layout.get(f), pl.Int64).replace(NO_COORDINATE, None).alias(f) for f in _CENTRE),
    )


def _with_insertions(ordered: Sequence[TesterLog]) -> list[TesterLog]:
    """Name each file's insertion by its test code and its temperature.

    A retest may have a code of its own, such as RT1. It then has no tests of its own.
    """
    names: dict[int, str] = {}
    for _, of_lot in groupby(sorted(ordered, key=lambda each: each.lot), lambda each: each.lot):
        firsts: dict[str, TesterLog] = {}
        for each in of_lot:
            name = f"{each.code} {each.temperature}".strip()
            for earlier, first in reversed(firsts.items()) if each.is_retest else ():
                is_alike = each.temperature == first.temperature
                if name not in firsts and is_alike and each.limits.keys() <= first.limits.keys():
                    name = earlier
            firsts.setdefault(name, each)
            names[id(each)] = name
    return [
        replace(each, parts=each.parts.with_columns(pl.lit(names[id(each)]).alias(INSERTION)))
        for each in ordered
    ]


def _with_limit_numbers(log: TesterLog, known: dict[str, dict[TestLimits, int]]) -> pl.DataFrame:
    """A file's parts, with the limits of their results numbered as among all files."""
    columns = []
    for name, own in log.limits.items():
        if len(known[name]) > 1:
            numbers = pl.Series([known[name][limits] for limits in own])
            places = log.parts.get_column(LIMITS_OF + name, default=log.parts[name] * 0)
            columns.append(numbers.gather(places.cast(pl.UInt32)).alias(LIMITS_OF + name))
    return log.parts.with_columns(columns)


def _identified(parts: pl.DataFrame) -> pl.DataFrame:
    """Number the parts. Those on no wafer go by the file that tested them first.

    Testers may count each file's parts from 1, so an id that comes again in one insertion is a
    new part, unless the record or its file is marked as a retest.
    """
    named = [LOT, _SUBLOT, WAFER, PART]
    turn = (~pl.col(IS_RETEST)).cum_sum().over(*named, INSERTION).clip(1)
    row = pl.col("\0row")
    parts = parts.with_row_index("\0row").with_columns(turn.alias("\0turn"))
    first = pl.when(pl.col(PART).is_null()).then(row).otherwise(row.min().over(*named, "\0turn"))
    parts = parts.with_columns(first.alias(PART))
    holder = pl.when(pl.col("x").is_null()).then(pl.col(_FILE).gather(pl.col(PART)))
    parts = parts.with_columns(pl.coalesce(WAFER, holder, _FILE))
    return parts.drop("\0row", "\0turn", _SUBLOT, _FILE)


def _oriented(parts: pl.DataFrame) -> pl.DataFrame:
    """Add each die's place as the WCR shows it. A file without one follows the wafer's others."""
    stated = pl.col(*_DIRECTIONS, *_CENTRE)
    parts = parts.with_columns(stated.fill_null(stated.first(ignore_nulls=True).over(LOT, WAFER)))
    # Files that count a wafer's dies in different directions agree only about its centre.
    differs = (pl.struct(_DIRECTIONS).n_unique() > 1).over(LOT, WAFER)
    right, up = (
        (pl.col(axis) - pl.col(centre).fill_null(0) * differs)
        * pl.col(direction).replace_strict({backward: -1}, default=1)
        for axis, centre, direction, backward in zip("xy", _CENTRE, _DIRECTIONS, "LD", strict=False)
    )
    return parts.with_columns(notch_down(right, up, pl.col("WF_FLAT"))).drop(*_DIRECTIONS, *_CENTRE)


def _bins(records: Records) -> pl.DataFrame:
    """The bins' names and verdicts: from the parts' flags, then from the summary records."""
    judged = records["PRR"].filter(~has_bits("PART_FLG", _NO_VERDICT))
    failed = has_bits("PART_FLG", _FAILED)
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
