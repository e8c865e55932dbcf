"""Twins are lookups with the same columns, such as lots of resin and of dye. They stay apart."""

from collections.abc import Sequence

from runout.read.raw import RawTable, stack_tables
from runout.schema.related.find import Pairs
from runout.schema.related.keys import Candidate, given_keys, keys_by_value
from runout.schema.related.link import Link

_MOST_FILES = 20  # more are the pieces of one export


def unstack_twins(raws: Sequence[RawTable], pairs: Pairs) -> list[RawTable]:
    """Part a stack again if its files are twins."""
    tables: list[RawTable] = []
    for raw in raws:
        files = list(raw.split()) if len(raw.files) <= _MOST_FILES else []
        twins = twins_among(files, [other for other in raws if other is not raw], pairs)
        tables += [_stacked(own) for own in twins] or [raw]
    return tables


def twins_among(
    files: Sequence[RawTable], others: Sequence[RawTable], pairs: Pairs
) -> list[list[RawTable]]:
    """Alike files in groups that each describe other columns of the ``others``; else nothing."""
    by_keys: dict[frozenset[str], list[RawTable]] = {}
    tables = [_candidate(other) for other in others]
    for file in files if others and len(files) > 1 else ():
        by_keys.setdefault(_described(_candidate(file), tables, pairs), []).append(file)
    keys = [key for own in by_keys for key in own]
    are_twins = len(by_keys) > 1 and all(by_keys) and len(set(keys)) == len(keys)
    return list(by_keys.values()) if are_twins else []


def share_out(raw: RawTable, links: dict[int, Link]) -> dict[int, RawTable]:
    """For scoring: by their places, the part of a stack for each of the links that it fits.

    The files are told apart by the names that they had in training.
    """
    names = sorted({link.table for link in links.values()}, key=len, reverse=True)
    by_name: dict[str | None, list[RawTable]] = {}
    for file in raw.split() if len(names) > 1 else ():
        own = _candidate(file).label.casefold()
        by_name.setdefault(next((n for n in names if n.casefold() in own), None), []).append(file)
    if not by_name or None in by_name:
        # A stack serves all, as the join refuses a key that two of its files have.
        return dict.fromkeys(links, raw) if len(raw.files) >= len(names) else {}
    tables = {name: _stacked(files) for name, files in by_name.items()}
    return {place: tables[link.table] for place, link in links.items() if link.table in tables}


def _candidate(raw: RawTable) -> Candidate:
    return Candidate(raw.name, raw.frame, raw.header)


def _described(file: Candidate, others: Sequence[Candidate], pairs: Pairs) -> frozenset[str]:
    """The columns of the others for whose values a file has a row each."""
    keys = [key for other in others for key in given_keys(other, file, pairs)]
    keys = keys or [key for other in others for key in keys_by_value(other, file, [])]
    return frozenset(name for ours, theirs in keys if file.has_row_per(theirs) for name in ours)


def _stacked(files: Sequence[RawTable]) -> RawTable:
    for file in files:
        file.source = ""  # or all would be named after the stack
    return stack_tables(files)
