"""The lookups, histories and blends among the tables of a survey."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from runout.data.roles import ReadOptions, Roles
from runout.read import Table, id_text
from runout.schema.join import match_rows
from runout.schema.related.find import JoinPlan, plan_join
from runout.schema.related.inputs import completed
from runout.schema.related.keys import Candidate
from runout.schema.related.link import with_our_key
from runout.schema.selection import current_selector
from runout.schema.table_roles import dated_column, link_columns


def relate(
    files: Sequence[Table], frames: list[pl.DataFrame], roles: Roles, options: ReadOptions
) -> JoinPlan:
    """Relate the tables to the first, and make the ``frames`` agree with that.

    An id gets one name in all, and ``--where`` on a lookup selects the rows that it describes.
    """
    tables = [
        Candidate(file.name, frame, not file.form.positions)
        for file, frame in zip(files, frames, strict=True)
    ]
    plan = plan_join(tables, roles, options.linked_names, root=0, is_lenient=True)
    narrowed = current_selector().narrowed
    for link, place in reversed(list(zip(plan.links, plan.places, strict=True))):
        if link.kind == "units":
            frames[place] = with_our_key(frames[place], link)
        elif any(name.endswith(files[place].name) for name in narrowed):
            keys = pl.DataFrame(map(id_text, frames[place].select(link.theirs))).unique()
            for k, frame in enumerate(frames):
                if k != place and set(link.ours) <= set(frame.columns):
                    frames[k] = frame.filter(
                        match_rows(frame.select(link.ours), keys).is_not_null()
                    )
                    narrowed = {*narrowed, files[k].name}
                    break
    for place, file in enumerate(files[1:], 1):
        if place in plan.related or file.name not in current_selector().narrowed:
            continue
        # Without a time it is no log, but has more columns of the same units.
        side, on = frames[place], link_columns(frames[0], frames[place], roles)
        if on and not dated_column(side, roles):
            keys = pl.DataFrame(map(id_text, side.select(on))).unique()
            frames[0] = frames[0].filter(match_rows(frames[0].select(on), keys).is_not_null())
    related = [
        (
            link
            if link.kind == "units"
            else completed(link, replace(files[place], frame=frames[place]), Roles(), [])
        )
        for link, place in zip(plan.links, plan.places, strict=True)
    ]
    return replace(plan, links=tuple(related))
