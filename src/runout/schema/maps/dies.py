"""Building ``Wafers`` from a typed table with a row per die or site."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted, percent, verb
from runout.data.maps import FAILED, PASSED, Dies, MapRoles, Maps, Sites, Wafers
from runout.read.cells.runs import run_starts
from runout.read.maps.stdf import NO_COORDINATE

_MOST_CELLS_PER_DIE = 50
_MOST_STRAYS = 0.02  # of a wafer's dies
_SMALL_GRID = 40_000  # cells, allowed however few the dies


def wafer_codes(frame: pl.DataFrame, ids: Sequence[str]) -> tuple[np.ndarray, pl.DataFrame]:
    """Each row's wafer, numbered as they first appear, and the wafers' ids."""
    starts = np.flatnonzero(np.asarray(run_starts(frame, list(ids))))
    heads = frame.select(pl.col(name).gather(starts).cast(pl.String) for name in ids)
    keys = heads.unique(maintain_order=True)
    numbered = keys.with_row_index("\0code")
    codes = heads.join(numbered, on=ids, maintain_order="left", nulls_equal=True)["\0code"]
    return np.repeat(codes.to_numpy().astype(np.int64), np.diff(starts, append=frame.height)), keys


def split_columns(frame: pl.DataFrame, wafer: np.ndarray) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split columns into those with one value per wafer (blanks aside) and the others."""
    if not frame.width:
        return frame, frame
    by_wafer = frame.group_by(pl.Series("\0wafer", wafer)).agg(pl.all().first(ignore_nulls=True))
    firsts = by_wafer.sort("\0wafer").drop("\0wafer")
    steady = [
        column.name
        for column in frame
        if (column.head(999) == firsts[column.name][wafer[:999]]).all()
        and (column == firsts[column.name][wafer]).all()
    ]
    return _categorical_as_text(firsts.select(steady)), _categorical_as_text(frame.drop(steady))


def _categorical_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([c.cast(pl.String) if c.dtype == pl.Categorical else c for c in frame])


def measured_wafers(name: str, frame: pl.DataFrame, roles: MapRoles) -> Wafers:
    """Wafers of measured sites. Repeated readings of one site are all kept."""
    places = [str(roles.x), str(roles.y)]
    frame, findings = _drop_blank_rows(frame, places, name, "position")
    wafer, keys = wafer_codes(frame, roles.id)
    positions, values = frame[places].to_numpy(), frame[roles.value].to_numpy()
    order = np.lexsort((*positions.T, wafer))
    offsets = np.searchsorted(wafer[order], np.arange(keys.height + 1))
    sites = Sites(roles.value, positions[order], values[order].astype(np.float64), offsets)
    facts, varying = split_columns(frame.drop(*roles.id, *places, *roles.value), wafer)
    if roles.target in varying.columns:
        raise InputError(
            f"{name}: '{roles.target}' differs within a wafer, and measured maps need one outcome "
            "per wafer. If these are several wafers, add to --id what tells them apart."
        )
    repeats = (np.diff(np.c_[wafer, positions][order], axis=0) == 0).all(axis=1)
    if repeats.any():
        message = f"{name}: kept {counted(int(repeats.sum()), 'reading')} of a site read before."
        findings.append(Finding("repeated_sites", message))
    return Wafers(roles, keys, sites, facts, findings=tuple(findings))


def tested_wafers(
    name: str, frame: pl.DataFrame, roles: MapRoles, passing: Sequence[str], part: str | None = None
) -> Wafers:
    """Wafers of tested dies. Of several rows for one die or ``part``, the last counts."""
    frame, findings = _drop_blank_rows(frame, [roles.bin] if roles.bin else [], name, "bin")
    places = frame.select(pl.col(str(roles.x), str(roles.y)).replace(NO_COORDINATE, None))
    wafer, keys = wafer_codes(frame, roles.id)
    cell, shapes = _locate_cells(name, places, wafer, keys)
    identity, count = cell.copy(), int(shapes.prod(axis=1).sum())
    if len(loose := np.flatnonzero(cell < 0)):
        identity[loose] = count + np.arange(len(loose))
        if part and len(named := loose[frame[part].is_not_null().to_numpy()[loose]]):
            same = pl.DataFrame({"wafer": wafer[named], "part": frame[part][named]})
            identity[named] = count + len(loose) + wafer_codes(same, same.columns)[0]
        parts = counted(len(np.unique(identity[loose])), "part")
        message = f"{name}: {parts} without x and y count in yield, not on maps."
        findings.append(Finding("missing_position", message))
    rows = np.arange(frame.height)
    first, last = np.full((2, identity.max() + 1), [[frame.height], [-1]])
    np.minimum.at(first, identity, rows)
    np.maximum.at(last, identity, rows)
    final = rows[last[identity] == rows]

    bins = frame[roles.bin] if roles.bin else pl.repeat(passing[0], frame.height, eager=True)
    passes = bins.is_in(passing).to_numpy()
    cells, shown = np.zeros(count, np.uint8), final[cell[final] >= 0]
    cells[cell[shown]] = np.where(passes[shown], PASSED, FAILED)
    others = frame.drop(*roles.id, *places.columns, *filter(None, (roles.bin, part)))
    # A tester logs each value for one part, even where all happen to be equal.
    facts, varying = (pl.DataFrame(), others) if part else split_columns(others, wafer)
    dies = Dies(
        wafer[final],
        cell[final],
        places[final],
        passes[final],
        passes[first[identity[final]]],
        varying[final] if varying.width else varying,
    )
    if retests := frame.height - len(final):
        findings.append(_retests_finding(name, retests, len(final)))
    wafers = Wafers(roles, keys, Maps(cells, shapes), facts, dies, findings=tuple(findings))
    return replace(wafers, bins=_bin_counts(bins, final, passing))


def _drop_blank_rows(
    frame: pl.DataFrame, needed: list[str], name: str, lack: str
) -> tuple[pl.DataFrame, list[Finding]]:
    kept = frame.drop_nulls(needed) if needed else frame
    if kept.is_empty():
        raise InputError(f"All rows of {name} have no {lack}. Check the file and the roles.")
    message = f"{name}: left out {counted(frame.height - kept.height, 'row')} with no {lack}."
    return kept, [Finding("blank_rows", message, tuple(needed))] * (kept.height < frame.height)


def _retests_finding(name: str, retests: int, dies: int) -> Finding:
    message = (
        f"{name}: {retests:,} of {retests + dies:,} records {verb(retests, 'repeat')} a die, as a "
        "retest does. The last one counts; the first gives the first-pass yield."
    )
    if retests < dies / 2:
        return Finding("retests", message)
    message += (
        f" That is {percent(retests / (retests + dies))} of all: if these are other wafers, "
        "add to --id what tells them apart."
    )
    return Finding("many_retests", message)


def _bin_counts(bins: pl.Series, final: np.ndarray, passing: Sequence[str]) -> pl.DataFrame:
    bins = bins.alias("bin")
    counts = bins.value_counts(name="tested").join(
        bins[final].value_counts(name="dies"), on="bin", how="left"
    )
    return counts.select(
        pl.col("bin").cast(pl.String),
        pl.col("bin").is_in(passing).alias("passes"),
        pl.col("dies", "tested").fill_null(0).cast(pl.Int64),
    )


def _locate_cells(
    name: str, places: pl.DataFrame, wafer: np.ndarray, keys: pl.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell, or -1 without a position, and the shape of each wafer's own grid."""
    x, y = (column.to_numpy() for column in places)
    placed = np.flatnonzero(~np.isnan(x) & ~np.isnan(y))
    own = wafer[placed]
    (row, rows), (column, columns) = (
        _grid_steps(v, own, keys.height) for v in (-y[placed], x[placed])
    )
    dies, sizes = np.bincount(own, minlength=keys.height), rows * columns
    is_sparse = sizes > np.maximum(_MOST_CELLS_PER_DIE * dies, _SMALL_GRID)
    is_stretched = _is_stretched(row, rows, own, dies) | _is_stretched(column, columns, own, dies)
    if len(odd := np.flatnonzero(is_sparse | is_stretched)):
        raise InputError(
            f"{name}: the {dies[odd[0]]:,} dies of wafer '{' '.join(map(str, keys.row(odd[0])))}' "
            f"would need a grid of {rows[odd[0]]:,.0f} by {columns[odd[0]]:,.0f}. Check "
            f"'{places.columns[0]}' and '{places.columns[1]}' for a stray value; for measured "
            "sites, give --value."
        )
    cell = np.full(len(wafer), -1)
    cell[placed] = (sizes.cumsum() - sizes)[own] + row * columns[own] + column
    return cell, np.column_stack([rows, columns]).astype(np.int64)


def _is_stretched(
    steps: np.ndarray, spans: np.ndarray, wafer: np.ndarray, dies: np.ndarray
) -> np.ndarray:
    """Per wafer, whether a few far dies squeeze all the others into a third of an axis."""
    thirds = wafer * 3 + (3 * steps // spans[wafer]).astype(np.int64)
    fullest = np.bincount(thirds, minlength=3 * len(dies)).reshape(-1, 3).max(axis=1)
    return (fullest > (1 - _MOST_STRAYS) * dies) & (fullest < dies)


def _grid_steps(values: np.ndarray, wafer: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates as whole steps of their wafer's pitch, and how many steps each wafer spans."""
    points = pl.DataFrame({"wafer": wafer, "at": values + 0.0})
    gap = pl.col("at").diff()
    step = (gap / gap.min()).round().fill_null(0).cum_sum().over("wafer")
    lines = points.unique().sort("wafer", "at").with_columns(step=step)
    spans = np.zeros(count)
    np.maximum.at(spans, lines["wafer"].to_numpy(), lines["step"].to_numpy() + 1)
    return points.join(lines, on=["wafer", "at"], maintain_order="left")["step"].to_numpy(), spans
