"""Finding the key that two tables share: as the user says, by its name, or by its values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import polars as pl

from runout.read.cells.labels import id_text
from runout.read.names import match_names, names_an_id
from runout.read.raw import RawTable
from runout.read.sources.files import stem
from runout.read.table import TableSchema
from runout.schema.hints import EQUIPMENT, words_of
from runout.schema.ids import PATTERN_ROWS, could_name, is_dated, is_text
from runout.schema.join import loose_keys

Key = tuple[tuple[str, ...], tuple[str, ...]]  # our columns and theirs

_OWN_ROW = 0.9  # with this share of distinct values a key names rows, and a few repeat by mistake
_FEWEST_SHARED = 3
_LOT_WORDS = {"lot", "batch", "charge", "heat"}
_PRODUCT_WORDS = {"product", "part", "article", "model", "type", "grade", "sku", "variant"}
_FEWEST_LOTS = 5  # of a key whose name does not say that it is a lot


@dataclass(eq=False)
class Candidate:
    """A table, typed or not, whose relation to the others is sought."""

    name: str
    frame: pl.DataFrame
    has_header: bool = True
    _keys: dict[str, pl.Series] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The sheet's name, or the file's without its folder and ending."""
        if not PurePath(self.name).suffix:  # a data frame, or a folder
            return f"{self.frame.columns[0]} table"
        return stem(PurePath(self.name).name).rpartition("#")[2]

    def keys(self, name: str) -> pl.Series:
        """The distinct values of a column's first rows, as keys are compared."""
        if name not in self._keys:
            cells = self.frame[name].head(PATTERN_ROWS).unique()
            self._keys[name] = loose_keys(id_text(cells)).drop_nulls().unique()
        return self._keys[name]

    def distinct(self, names: Sequence[str]) -> float:
        """The share of the first rows that these columns tell apart."""
        head = self.frame.select(names).head(PATTERN_ROWS).drop_nulls()
        return head.n_unique() / max(head.height, 1)

    def has_row_per(self, names: Sequence[str]) -> bool:
        return self.distinct(names) >= _OWN_ROW

    def has_own_id(self, among: Sequence[str]) -> bool:
        return any(names_an_id(name) and self.has_row_per([name]) for name in among)

    def column(self, name: str) -> str | None:
        """The column that ``--link`` means by ``COL`` or ``TABLE.COL``."""
        table, _, own = name.partition(".")
        names = [name, *[own] * bool(match_names([table], [self.label]))]
        return next(iter(match_names(names, self.frame.columns).values()), None)

    def may_be_key(self, name: str) -> bool:
        """Whole numbers are taken for a key only in the first column, or under a key's name."""
        column, is_first = self.frame[name].head(PATTERN_ROWS), name == self.frame.columns[0]
        is_named = names_an_id(name) or names_a_lot(name) or EQUIPMENT.search(name)
        if is_first or is_named:
            return could_name(column) or (is_first and is_dated(column))
        return is_text(column)


def overlap(ours: pl.Series, theirs: pl.Series) -> float:
    """The share of the smaller set of keys that the other has too."""
    return int(ours.is_in(theirs.implode()).sum()) / max(min(len(ours), len(theirs)), 1)


def given_keys(ours: Candidate, theirs: Candidate, pairs: Sequence[tuple[str, str]]) -> list[Key]:
    """Pairs with one of their columns are keys of their own; with several, parts of one key."""
    sides = [(ours.column(a), theirs.column(b)) for pair in pairs for a, b in (pair, pair[::-1])]
    found = [(a, b) for a, b in dict.fromkeys(sides) if a and b]
    found = [(a, b) for a, b in found if overlap(ours.keys(a), theirs.keys(b))]
    if not found or len({b for _, b in found}) == 1:
        found_keys: list[Key] = [((a,), (b,)) for a, b in found]
        # Slots repeat from lot to lot, so the names that both tables have may complete the key.
        if len(found) == 1 and not theirs.has_row_per(found_keys[0][1]):
            shared = [pair for pair in _shared_names(ours, theirs) if pair[1] != found[0][1]]
            a, b = zip(*shared, *found, strict=True)
            if len(set(a)) == len(a) and theirs.has_row_per(b):
                return [(a, b)]
        return found_keys
    a, b = zip(*found, strict=True)
    return [(a, b)] if len(set(a)) == len(set(b)) == len(found) else []


def _shared_names(ours: Candidate, theirs: Candidate) -> list[tuple[str, str]]:
    found = match_names(ours.frame.columns, theirs.frame.columns)
    if not (found and ours.has_header and theirs.has_header):
        return []
    keys = [(a, b) for a, b in found.items() if theirs.may_be_key(b)]
    if keys and not theirs.has_row_per([b for _, b in keys]):  # a slot may complete a lot
        whole = [(a, b) for a, b in found.items() if (a, b) in keys or could_name(theirs.frame[b])]
        return whole if theirs.has_row_per([b for _, b in whole]) else keys
    return keys


def named_key(
    ours: Candidate, theirs: Candidate, ids: Sequence[str], never: Sequence[str | None]
) -> Key | None:
    """The id, or else the fewest shared columns that tell apart all that the shared ones do."""
    if ids and set(ids) <= set(ours.frame.columns) & set(theirs.frame.columns):
        return tuple(ids), tuple(ids)
    shared = [
        (a, b)
        for a, b in _shared_names(ours, theirs)
        if a not in never and overlap(ours.keys(a), theirs.keys(b))
    ]
    if not shared:
        return None
    shared.sort(key=lambda pair: (-ours.distinct(pair[:1]), not names_an_id(pair[0])))
    whole = theirs.distinct([b for _, b in shared])
    of_rows = ours.has_row_per([a for a, _ in shared])
    for a, b in shared:
        if ours.has_row_per([a]) if of_rows else theirs.distinct([b]) >= _OWN_ROW * whole:
            return (a,), (b,)
    return tuple(a for a, _ in shared), tuple(b for _, b in shared)


def keys_by_value(ours: Candidate, theirs: Candidate, never: Sequence[str | None]) -> Iterator[Key]:
    """Columns of text that hold the same labels. Numbers would match by chance."""
    if not (ours.has_header and theirs.has_header):
        return
    texts = [c.name for c in ours.frame.head(PATTERN_ROWS) if c.name not in never and is_text(c)]
    for place, name in enumerate(theirs.frame.columns):
        if (place == 0 or names_an_id(name)) and is_text(theirs.frame[name].head(PATTERN_ROWS)):
            for own in texts:
                sets = ours.keys(own), theirs.keys(name)
                if min(map(len, sets)) >= _FEWEST_SHARED and overlap(*sets) > 0.5:
                    yield (own,), (name,)


def pattern_of(name: str) -> str:
    """What the names of one family of lots share: ``a#`` for ``A0017``."""
    return re.sub(r"\d+", "#", "".join(name.casefold().split()))


def lot_columns(names: Sequence[str], lots: pl.Series, patterns: Sequence[str]) -> list[str]:
    """The columns that are named after one of ``lots``, or like them."""
    known = loose_keys(pl.Series(names, dtype=pl.String)).is_in(loose_keys(id_text(lots)).implode())
    return [
        name
        for name, is_known in zip(names, known, strict=True)
        if (pattern := pattern_of(name)) in patterns or "#" not in pattern
        if is_known or (pattern != "#" and "#" in pattern)
    ]


def resemblance(raw: RawTable, form: TableSchema) -> float:
    """The share of all their columns that a file and a table of training both have."""
    shared = len(match_names(form.types, raw.frame.columns))
    return shared / max(len(form.types) + raw.frame.width - shared, 1)


def names_a_lot(name: str) -> bool:
    return bool(words_of(name) & _LOT_WORDS)


def is_used_up(key: pl.Series) -> bool:
    """Whether a key names lots, which never recur, and not tools, people or products."""
    words = words_of(key.name.partition(" at ")[0])
    recurs = EQUIPMENT.search(key.name) or words & _PRODUCT_WORDS or key.n_unique() < _FEWEST_LOTS
    return bool(words & _LOT_WORDS) or not recurs
