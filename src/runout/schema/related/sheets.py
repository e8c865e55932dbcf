"""A workbook whose sheets are related tables stands for those sheets."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import ReadOptions, Roles
from runout.read.load import load
from runout.read.raw import RawTable, ReadHints, group_alike
from runout.read.sources.files import Source
from runout.read.sources.sheets import sheets_of
from runout.read.table import TableSchema
from runout.schema.related.find import plan_join
from runout.schema.related.keys import Candidate, resemblance
from runout.schema.related.twins import twins_among
from runout.schema.roles import role_columns
from runout.schema.selection import current_selector


def with_related_sheets(
    sources: Sequence[Source], options: ReadOptions, hints: ReadHints, roles: Roles
) -> list[Source]:
    """For training: the sheet of the units, and those that a key ties to it."""
    return _expanded(sources, options, hints, partial(_related, roles, options))


def with_known_sheets(
    sources: Sequence[Source], options: ReadOptions, hints: ReadHints, forms: Sequence[TableSchema]
) -> list[Source]:
    """For scoring: the sheets that are like the tables of training."""

    def known(raws: Sequence[RawTable]) -> list[RawTable]:
        return [raw for raw in raws if any(resemblance(raw, form) >= 0.5 for form in forms)]

    return _expanded(sources, options, hints, known) if len(forms) > 1 else list(sources)


def _expanded(
    sources: Sequence[Source],
    options: ReadOptions,
    hints: ReadHints,
    choose: Callable[[Sequence[RawTable]], list[RawTable]],
) -> list[Source]:
    expanded: list[Source] = []
    for source in sources:
        names, raws = [] if options.sheet else sheets_of(source), list[RawTable]()
        for name in names if len(names) > 1 else ():
            with suppress(InputError):  # a sheet of notes or charts
                raws += [raw for raw in load(name, options, hints) if raw.frame.width > 1]
        chosen = choose(raws) if len(raws) > 1 else []
        # Sheets with the same columns, such as one for each month, are for the user to choose.
        alike = (group for group in group_alike(raws) if _are_pieces(group, raws, options))
        is_clear = not any(raw is each for group in alike for raw in group for each in chosen)
        sheets = [raw.name for raw in chosen] if len(chosen) > 1 and is_clear else []
        if sheets and (others := [raw.name for raw in raws if raw.name not in sheets]):
            message = f"Passed over {listed(others)}, which no key ties to the other sheets."
            current_selector().findings.append(Finding("other_sheets", message))
        expanded += sheets or [source]
    return expanded


def _are_pieces(group: Sequence[RawTable], raws: Sequence[RawTable], options: ReadOptions) -> bool:
    others = [raw for raw in raws if all(raw is not each for each in group)]
    return len(group) > 1 and not twins_among(group, others, options.linked_names)


def _related(roles: Roles, options: ReadOptions, raws: Sequence[RawTable]) -> list[RawTable]:
    for raw in raws:
        raw.spell_as(role_columns(roles))
    tables = [Candidate(raw.name, raw.frame, raw.header) for raw in raws]
    pairs = [p for p in options.linked_names if all(any(t.column(n) for t in tables) for n in p)]
    unlinked = plan_join(tables, roles, pairs, is_lenient=True).unlinked
    return [raw for place, raw in enumerate(raws) if place not in unlinked]
