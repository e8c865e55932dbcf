"""The lots and the order that a comparison must respect, where the user named none.

The candidates are those of validation. The test differs: a lot matters here if it shifts the
outcome, whether or not a model could recognise it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.units import Units
from runout.questions.compare._drift import Arrangement, recoded, shared_rows
from runout.questions.compare._regression import fit_contrasts
from runout.read.cells.labels import id_text
from runout.schema.hints import EQUIPMENT, is_time_like, may_be_labels, names_lots
from runout.schema.related.properties import LotMeans
from runout.schema.relations import Relations
from runout.validation.resemblance import outcome_columns, residuals

_CHANCE = 0.05
_CHANCE_IN_RUNS = 0.25  # such labels are likely lots, and a test on few lots is weak
_FEWEST_SHARED = 3

# An outcome's known rows, its values there and its design.
Probe = tuple[np.ndarray, np.ndarray, np.ndarray]


def lot_codes(labels: pl.Series, groups: np.ndarray) -> np.ndarray:
    """Codes from 0. A rare lot with several groups is split, or it would outweigh all others."""
    lots = recoded(group_codes(labels))
    shared = shared_rows(lots, groups)
    is_rare = len(np.unique(lots[shared])) < _FEWEST_SHARED and shared.mean() <= 0.5
    return recoded(lots, groups) if is_rare else lots


def find_lots(
    units: Units,
    relations: Relations,
    between: str | None,
    used: Sequence[str],
    rows: np.ndarray,
    made: Arrangement,
    probes: Sequence[Probe],
) -> pl.Series | None:
    """Of the labels that are called lots or shift an outcome, those that leave most doubt."""
    columns = [*units.facts, *units.keys]
    named = [id_text(c) for c in columns if names_lots(c.name) and may_be_labels(c.drop_nulls())]
    named = [labels for labels in named if labels.name != between]
    candidates: dict[bytes, tuple[pl.Series, np.ndarray, bool]] = {}
    stamps = [each for each in columns if each.name == units.roles.time or is_time_like(each)]
    spare = [c for c in units.facts if c.name not in used and not EQUIPMENT.search(c.name)]
    shaped = [each for each in spare if _is_shaped_like_lots(each.gather(rows), made.groups)]
    for place, labels in enumerate([*named, *relations.labels(), *stamps, *shaped]):
        is_named, lots = place < len(named), lot_codes(labels.gather(rows), made.groups)
        # A part of an id that only repeats the groups is no lot.
        fewest = 2 if is_named else made.groups.max() + 3
        if not is_named:  # nor is what is coarser than all named lots, such as a year
            counts = (own.max() + 1 for _, own, by_name in candidates.values() if by_name)
            fewest = max(fewest, min(counts, default=0))
        if fewest <= lots.max() + 1 <= len(rows) / 1.05:
            firsts = np.unique(lots, return_index=True)[1][lots]
            candidates.setdefault(firsts.tobytes(), (labels, lots, is_named))
    lefts = [residuals(y, design) for _, y, design in probes]
    found, widest = None, -np.inf
    for labels, lots, is_named in candidates.values():
        cells = recoded(lots, made.groups)
        tests = (
            LotMeans.of(left, pl.Series(codes[known])).p_value
            for left, (known, _, _) in zip(lefts, probes, strict=True)
            for codes in (lots, cells)
        )
        is_in_runs = np.count_nonzero(np.diff(lots)) == lots.max()
        chance = _CHANCE_IN_RUNS if is_in_runs else _CHANCE / len(candidates)
        if is_named or min(tests) < chance / len(probes):
            width = sum(_log_width(probe, lots, made.groups.max() + 1) for probe in probes)
            if width > widest:
                found, widest = labels, width
    return found


def _is_shaped_like_lots(column: pl.Series, groups: np.ndarray) -> bool:
    """Whether each value stays in one group, as a lot does, or is once in each, as a part is."""
    if column.null_count() > len(column) / 10:
        return False
    codes = recoded(group_codes(column))
    is_paired = recoded(codes, groups).max() + 1 == len(codes)
    return bool(is_paired or shared_rows(codes, groups).mean() < 0.1)


def _log_width(probe: Probe, lots: np.ndarray, count: int) -> float:
    known, y, design = probe
    steps = np.diff(np.eye(design.shape[1])[:count], axis=0)
    reach = fit_contrasts(y, design, recoded(lots[known]), steps).reach(0.05)
    return float(np.log(np.nan_to_num(reach, nan=1e300) + 1e-300).mean())


def find_order(
    relations: Relations, count: int, rows: np.ndarray, made: Arrangement, probes: Sequence[Probe]
) -> tuple[str, Arrangement]:
    """Without a time: of the rows and the ids, the order in which neighbours are most alike."""
    best, least = ("", made), np.inf
    for name, places in relations.orders(count):
        steps = 0.0
        for known, y, design in probes:
            order = np.lexsort((places[rows][known], made.groups[known]))
            rises = np.diff(y[order])[np.diff(made.groups[known][order]) == 0]
            is_sorted = rises.any() and ((rises >= 0).all() or (rises <= 0).all())
            left = outcome_columns(residuals(y, design), 0)[order]
            # A file that is sorted by an outcome shows nothing of a drift.
            steps += np.inf if is_sorted and len(y) > 10 else np.mean(np.diff(left, axis=0) ** 2)
        if steps < 0.9 * least:
            best, least = (name, replace(made, places=places[rows])), steps
    return best
