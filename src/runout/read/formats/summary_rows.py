"""Setting aside the rows of a table that are no parts: limits, units, totals and statistics.

A row is suspect if its label is unlike those of the parts. It goes only if the label says what
it is, or its numbers prove it. A file that has such rows has one near its top or its end, so a
clean file costs a look at a few rows.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from math import prod

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.formatting import counted
from runout.read.cells.numbers import decimal_mark, numbers_among
from runout.read.formats.header import Rows, cell_kind
from runout.read.formats.row_labels import TOTAL, RowRole, role_of
from runout.read.formats.settings import note_limits, note_units
from runout.read.formats.totals import chance_of_statistic
from runout.read.raw import RawTable

_KEYS = 3  # a row's label is in one of the first columns, or in the last
_COLUMNS = 30  # so many prove a total
_SAMPLE, _END_ROWS = 24, 4
_MOST_SUSPECTS = 5000
_LONGEST_RUN = 30
# How unlikely a coincidence must be, for a label such as "Lot 7 total", for a word among codes,
# for a blank, and for a last row that looks like any other.
_TOTAL, _WORD, _BLANK, _PLAIN = 0.1, 0.01, 1e-3, 1e-5


@dataclass(frozen=True)
class _Suspect:
    place: int
    cells: list[str]
    label: str
    doubt: float
    is_word: bool  # where parts have codes, numbers or times

    @property
    def role(self) -> RowRole | None:
        return role_of(self.label)

    @property
    def leads(self) -> bool:
        return self.label == next(filter(None, self.cells), "")


def set_aside_summaries(raw: RawTable, above: Rows) -> None:
    """Drop the rows that are no parts. Keep the limits in them, or in the rows ``above``."""
    frame = raw.frame
    limits = [row for row in above if role_of(next(filter(None, row), ""))]
    if frame.width > 2 and not any(cell for row in limits for cell in row[2:]):
        limits = []  # a name and its value, which may belong to any column
    if frame.height > 1 and frame.width > 1 and (suspects := _suspects(frame)):
        rows = _SuspectRows(raw, suspects)
        stated = rows.limits() if rows.is_part.any() else []
        summaries = [row for row in rows.summaries() if row not in stated]
        gone = [row.place for row in (*stated, *summaries)]
        if len(gone) < frame.height and rows.is_part.any():
            raw.frame = frame.filter(~pl.int_range(pl.len()).is_in(gone)) if gone else frame
            _report(raw, stated, summaries, frame.height)
            limits += [row.cells for row in stated]
    if limits:
        note_limits(raw, limits)


def _report(raw: RawTable, stated: list[_Suspect], totals: list[_Suspect], height: int) -> None:
    def labels(rows: list[_Suspect]) -> str:
        return listed(dict.fromkeys(row.label or f"data row {row.place + 1:,}" for row in rows))

    for row in stated:
        if row.role == "units":
            note_units(raw, row.cells)
    if stated:
        raw.note("limit_rows", f"set aside {labels(stated)}: these rows are limits, not parts.")
    if totals and totals[0].place == height - len(totals):
        raw.note("footer_rows", f"set aside the statistics below the table: {labels(totals)}.")
    elif totals:
        message = f"set aside {counted(len(totals), 'row')} of totals or statistics"
        raw.note("summary_rows", f"{message}: {labels(totals)}.")


def _text(row: Sequence[object]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _suspects(frame: pl.DataFrame) -> list[_Suspect]:
    """The rows with an unusual label, if one of the first or last rows is such."""
    last = frame.height - 1
    keys = sorted({*range(min(_KEYS, frame.width)), frame.width - 1})
    spread = np.unique(np.linspace(0, last, _SAMPLE).astype(int))
    parts = [row for row in map(_text, frame[spread, keys].rows()) if not any(map(role_of, row))]
    if not parts:
        return []
    # Beyond the first column, a blank or a word among measurements says nothing.
    usual = {
        place: cells
        for place, cells in zip(keys, zip(*parts, strict=True), strict=True)
        if not (place and any(cell_kind(c) == "number" and not c.isdigit() for c in cells))
    }
    filled = [p for p in usual if p < _KEYS and sum(map(bool, usual[p])) > 0.6 * len(parts)]
    coded = [p for p in usual if sum(map(_has_digit, usual[p])) > 0.6 * len(parts)]

    def judge(place: int, row: list[str]) -> _Suspect | None:
        words = [row[p] for p in coded if cell_kind(row[p]) == "word" and not _has_digit(row[p])]
        first = next(filter(None, row), "")
        labels = (first, *(row[p] for p in keys if p < _KEYS), *words)
        label = next((cell for cell in labels if role_of(cell) or re.search(TOTAL, cell)), "")
        is_blank = not all(row[p] for p in filled)
        # A word after a part's own code is a remark on that part.
        has_code = any(_has_digit(row[p]) and cell_kind(row[p]) != "number" for p in coded)
        is_relabelled = bool(words) and (words[0] == first or not has_code)
        doubt = _TOTAL if label else _WORD if is_relabelled else _BLANK if is_blank else 0
        label = label or (words[0] if is_relabelled else first * (cell_kind(first) == "word"))
        is_word = label in words or (is_blank and bool(label) and label not in row[:_KEYS])
        doubt = _TOTAL if is_word and role_of(label, doubtful=True) else doubt
        return _Suspect(place, row, label, doubt, is_word) if doubt else None

    ends = sorted({*range(frame.height)[:_END_ROWS], *range(frame.height)[-_END_ROWS:]})
    if not any(map(judge, ends, map(_text, frame[ends].rows()))):
        is_far = _is_far_out(frame)
        return [_Suspect(last, _text(frame.row(last)), "", _PLAIN, False)] if is_far else []
    cells = {p: pl.nth(p).cast(pl.String).str.strip_chars().fill_null("") for p in keys}
    is_odd = pl.any_horizontal(
        *(cells[p].str.contains(TOTAL) for p in keys if frame.dtypes[p] != pl.Float64),
        *(cells[p] == "" for p in filled),
        *(~cells[p].str.contains(r"\d") for p in coded),
        False,
    )
    row = pl.int_range(pl.len())
    at_end = (row < _LONGEST_RUN) | (row > last - _LONGEST_RUN)
    is_wanted = at_end | (is_odd & (is_odd.sum() <= _MOST_SUSPECTS))
    odd = frame.select(is_wanted).to_series().arg_true()
    judged = map(judge, odd, map(_text, frame[odd].rows()))
    return [suspect for suspect in judged if suspect]


def _is_far_out(frame: pl.DataFrame) -> bool:
    """Whether the last row may be a total: most of its numbers dwarf those above it."""
    tail = frame[-6:, :_COLUMNS].rows()
    digits = [[re.match(r"-?(\d*)", cell) for cell in _text(row)] for row in tail]
    sizes = np.array([[float((found and found[1]) or "nan") for found in row] for row in digits])
    far = sizes[-1] > 1.5 * np.fmax.reduce(sizes[:-1])
    return len(tail) == 6 and far.sum() > np.isfinite(sizes[-1]).sum() / 2


class _SuspectRows:
    """The suspect rows of a table, in runs of neighbours, beside the table's numbers."""

    def __init__(self, raw: RawTable, suspects: list[_Suspect]) -> None:
        self.frame, self.suspects = raw.frame, suspects
        self.is_part = np.ones(raw.frame.height, dtype=bool)
        self.is_part[[row.place for row in suspects]] = False
        self.runs = [[suspects[0]]]
        for before, row in pairwise(suspects):
            self.runs += [[]] * (row.place > before.place + 1)
            self.runs[-1].append(row)
        self.top = self.runs[0] if suspects[0].place < _END_ROWS else []
        self.end = self.runs[-1] if not self.is_part[-1] else []
        self.counts: dict[str, int] = {}
        mark = decimal_mark(raw.frame)
        columns = [
            numbers_among(column, mark).to_numpy()
            for column in raw.frame[:, :_COLUMNS]
            if numbers_among(column.drop_nulls().head(2 * _LONGEST_RUN), mark).count()
        ]
        self.numbers = np.column_stack(columns or [np.full(len(self.is_part), np.nan)])

    def limits(self) -> list[_Suspect]:
        """The rows of limits and units, and whatever else parts them from the table's edge."""
        found: list[_Suspect] = []
        for run in (self.top, self.end[::-1]):
            pair = self._enclosing_pair(run)
            known = [row for row in run if self._states_limit(row) or row in pair]
            if any(row.role not in ("nominal", "tolerance") for row in known) or len(known) > 1:
                last = run.index(known[-1])
                # Where the words are not known, neither is the one for the nominal value.
                is_foreign = bool(pair) and not role_of(pair[0].label, doubtful=True)
                found += [
                    row
                    for place, row in enumerate(run)
                    if row in known
                    or (row.is_word and (is_foreign or (place < last and run is self.top)))
                    or (place <= last + 1 and self._has_only_words(row))
                ]
        # Files that were pasted together repeat them.
        labels = {row.label for row in found if row.role}
        return [row for row in self.suspects if row in found or row.label in labels]

    def _states_limit(self, row: _Suspect) -> bool:
        if row.role == "units":
            return self._has_only_words(row)
        # A label that fills many rows is a category, such as the tag of a historian.
        most = max(self.frame.height / 10, 1) if row.is_word else row.leads
        return row.role not in (None, "statistic") and self._count(row) <= most

    def _count(self, row: _Suspect) -> int:
        """How many rows have the label of this one."""
        if row.label not in self.counts:
            column = self.frame[:, row.cells.index(row.label)].cast(pl.String)
            self.counts[row.label] = int((column.str.strip_chars() == row.label).sum())
        return self.counts[row.label]

    def _has_only_words(self, row: _Suspect) -> bool:
        """Whether a row has no number, and no code or time as a part with blank readings has."""
        return (
            not any(map(_has_digit, row.cells[:_KEYS]))
            and not any(cell_kind(cell) in ("number", "time") for cell in row.cells)
            and any(row.cells)
        )

    def _enclosing_pair(self, run: list[_Suspect]) -> tuple[_Suspect, ...]:
        """Two rows of a run between which nearly all parts lie, and that are not their extremes."""
        words = [row for row in run if row.is_word and not row.role][:_LONGEST_RUN]
        if any(row.role in ("low", "high", "statistic") for row in run) or self.is_part.sum() < 10:
            return ()
        parts = self.numbers[self.is_part] if len(words) > 1 else self.numbers[:0]
        for pair in combinations(words, 2):
            low, high = np.sort(self.numbers[[row.place for row in pair]], axis=0)
            stated = np.isfinite(high) & np.isfinite(parts).any(axis=0)
            outside = ((parts < low) | (parts > high))[:, stated]
            is_named = {role_of(row.label, doubtful=True) for row in pair} == {"low", "high"}
            encloses = stated.any() and outside.mean(axis=0).max() <= (0.3 if is_named else 0.02)
            extremes = np.fmin.reduce(parts), np.fmax.reduce(parts)
            if encloses and not np.isclose((low, high), extremes)[:, stated].all():
                return pair
        return ()

    def summaries(self) -> list[_Suspect]:
        """The rows of totals and statistics."""
        alike: dict[str, list[tuple[_Suspect, float | None]]] = defaultdict(list)
        for place, run in enumerate(self.runs):
            for depth, row in enumerate(run[:_LONGEST_RUN]):
                judged = alike[re.sub(r"\S*\d\S*", "", row.label)]
                if len(judged) == _SAMPLE and sum(c is None for _, c in judged) > _SAMPLE / 2:
                    continue  # these are parts
                chances = (self._chance(row, rows) for rows in self._groups(place, depth))
                judged.append((row, min((c for c in chances if c is not None), default=None)))
        proven = {row.place: row for row in self.suspects if self._is_named(row)}
        for judged in alike.values():
            fits = [(row, chance) for row, chance in judged if chance is not None]
            doubt = min(row.doubt for row, _ in judged)
            if len(fits) > 0.6 * len(judged) and prod(chance for _, chance in fits) < doubt:
                proven |= {row.place: row for row, _ in fits}
            # Among rows that have lost their label, one at the end may be their total.
            proven |= {row.place: row for row, c in fits if row in self.end[-1:] and c < _PLAIN}
        for run in self.runs:
            proven |= {row.place: row for row in self._beside(run, proven)}
        proven |= {row.place: row for row in self._below(min(proven, default=0), proven)}
        return [proven[place] for place in sorted(proven)]

    def _below(self, first: int, proven: dict[int, _Suspect]) -> list[_Suspect]:
        """The rows after a closing statistic, such as ``P95``, if none is labelled as parts are."""
        if not first or first < self.frame.height - _LONGEST_RUN:
            return []
        labels = self.frame[max(first - _SAMPLE, 0) :, 0].cast(pl.String).fill_null("")
        forms = labels.str.replace_all(r"\d", "9").to_list()
        usual, after = set(forms[: first - self.frame.height]), forms[first - self.frame.height :]
        if len(usual) > 2 or usual.intersection(after):
            return []
        rows = enumerate(labels.tail(len(after)), first)
        return [
            _Suspect(place, [], label, _WORD, True) for place, label in rows if place not in proven
        ]

    def _is_named(self, row: _Suspect) -> bool:
        """Whether the label leaves no doubt. Among words, ``Total`` may be a kind of damage."""
        if row.role != "statistic":
            return False
        if row.label.lower().startswith("sub"):
            return True
        return (row.is_word or (row.leads and row in self.end[-_LONGEST_RUN:])) and self._count(
            row
        ) == 1

    def _groups(self, place: int, depth: int) -> list[slice | np.ndarray]:
        """The rows that a row may sum up: its group, a group of groups, the next group, or all."""
        run, earlier = self.runs[place], self.runs[:place]
        outer = next((other for other in reversed(earlier) if len(other) > depth), None)
        starts = {other[-1].place + 1 if other else 0 for other in (*earlier[-1:], outer)}
        end = self.runs[place + 1][0].place if place + 1 < len(self.runs) else None
        groups: list[slice | np.ndarray] = [slice(start, run[0].place) for start in sorted(starts)]
        groups.append(slice(run[-1].place + 1, end))
        if run is self.top or run is self.end:
            # A suspect that has only lost its label is still a part, and counts in the total.
            unlabelled = self.is_part.copy()
            unlabelled[[r.place for r in self.suspects if r.doubt == _BLANK and r not in run]] = (
                True
            )
            groups += [self.is_part, unlabelled]
        return groups

    def _chance(self, row: _Suspect, rows: slice | np.ndarray) -> float | None:
        parts = (
            self.numbers[rows][self.is_part[rows]]
            if isinstance(rows, slice)
            else self.numbers[rows]
        )
        if len(parts) < 2:
            return None
        return chance_of_statistic(self.numbers[row.place], parts, labelled=row.doubt >= _WORD)

    def _beside(self, run: list[_Suspect], proven: dict[int, _Suspect]) -> list[_Suspect]:
        """The rest of a block of statistics, such as a heading or ``Cpk`` in any language."""
        first = next((row.place for row in run if row.place in proven), None)
        if first is None:
            return []
        return [
            row
            for row in run
            if (row.is_word and row.place > first and run is not self.top)
            or ((row.is_word or run is self.end) and role_of(row.label, doubtful=True))
            or (row.is_word and self._has_only_words(row))
        ]
