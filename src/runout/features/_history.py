"""Earlier outcomes of the same tool or group as features: only those known at a unit's time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.fleet import time_as_numbers
from runout.data.tags import saved
from runout.data.units import Units
from runout.schema.hints import is_tool_like
from runout.schema.target import as_labels
from runout.validation.recent import recent_sums

ROUTE = "route of steps"
_MEMORIES_OF_NUMBERS = (1, 3, 10, 30)
_MEMORIES_OF_CLASSES = (3, 20, 100)
_MOST_SINGLE_KEYS = 3
_ABSURD = 5  # times the range of the stored outcomes
_AGE = "time since the last outcome"
_MOST_KEPT = 200_000


@saved("features.outcome_history")
@dataclass(frozen=True)
class OutcomeHistory:
    """The outcomes known in training. Outcomes that come with new units are added to them."""

    keys: tuple[tuple[str, ...], ...]  # what must be the same; an empty key takes every unit
    is_rate: bool  # outcomes are 1 for bad and 0 for good
    delay: float
    known: dict[str, list[float | str | None]]  # time, outcome, id and each part of a key

    @classmethod
    def learn(
        cls, units: Units, outcome: np.ndarray, *, is_rate: bool, delay: float
    ) -> "OutcomeHistory":
        """``outcome`` is NaN for every unit that must not be learned from."""
        shared = [
            name
            for name in units.roles.id
            if len(units.roles.id) > 1 and is_tool_like(units.keys[name], named=False)
        ]
        if _routes(units).n_unique() > 1 and is_tool_like(_routes(units), named=False):
            shared.append(ROUTE)
        shared += [column.name for column in units.facts if is_tool_like(column, named=True)]
        others = [
            c.name
            for c in units.facts
            if c.name not in shared and is_tool_like(c, named=False) and c.dtype == pl.String
        ]
        singles = [*shared, *others][:_MOST_SINGLE_KEYS]
        keys = [(), *((name,) for name in singles), tuple(shared[:_MOST_SINGLE_KEYS])]
        keys += [(units.roles.group,)] if units.roles.group else []
        blank = cls(tuple(dict.fromkeys(keys)), is_rate, delay, {})
        known = (
            blank._events(units, outcome)
            .drop_nulls(["time", "outcome"])
            .sort("time", maintain_order=True)
        )
        return cls(blank.keys, is_rate, delay, known.tail(_MOST_KEPT).to_dict(as_series=False))

    def stale(self, features: pl.DataFrame) -> int:
        """How many units have a longer time since the last outcome than any unit in training."""
        longest = np.diff(np.array(self.known["time"], dtype=float)).max(initial=0) + self.delay
        return int((features[_AGE] > longest).sum())

    def _events(self, units: Units, outcome: np.ndarray) -> pl.DataFrame:
        assert units.time is not None
        columns = {column.name: column for column in (*units.keys, *units.facts)}
        columns |= {ROUTE: _routes(units)} | (
            {str(units.roles.group): units.group} if units.group is not None else {}
        )
        nothing = pl.repeat(None, len(units), dtype=pl.String, eager=True)

        def label(names: tuple[str, ...]) -> pl.Series:
            parts = [as_labels(columns.get(name, nothing)) for name in names]
            return (
                pl.select(pl.concat_str(parts, separator="\x1f")).to_series()
                if parts
                else nothing.fill_null("")
            )

        numbers = {"time": time_as_numbers(units.time), "outcome": outcome}
        labels = {f"key {k}": label(key) for k, key in enumerate(self.keys)}
        return pl.DataFrame(numbers | {"id": label(units.roles.id)} | labels, nan_to_null=True)

    def features(self, units: Units, outcome: np.ndarray) -> pl.DataFrame:
        """A row per unit. ``outcome`` holds what has been measured of these units, else NaN."""
        stored = np.array(self.known["outcome"], dtype=float)
        # A newly measured value far outside the stored range is ignored.
        is_absurd = np.abs(outcome - stored.mean()) > _ABSURD * max(np.ptp(stored), self.is_rate)
        own = self._events(units, np.where(is_absurd, np.nan, outcome))
        return self._history_columns(own, has_ids=bool(units.roles.id))

    def _history_columns(self, own: pl.DataFrame, *, has_ids: bool) -> pl.DataFrame:
        stored = pl.DataFrame(self.known, schema=own.schema)
        # An outcome that was stored and comes again counts once, at its newer value.
        same = ["time", "id", *["outcome"] * (not has_ids), "repeat"]
        repeat = pl.int_range(pl.len()).over(same[:-1]).alias("repeat")
        fresh = own.drop_nulls(["time", "outcome"]).with_columns(repeat)
        stored = stored.with_columns(repeat).join(fresh, on=same, how="anti", nulls_equal=True)
        events = pl.concat([stored, fresh]).sort("time", "outcome")

        columns, when = {}, own["time"].to_numpy()
        for index, key in enumerate(self.keys):
            codes = (
                pl.concat([events[f"key {index}"], own[f"key {index}"]])
                .rank("dense")
                .fill_null(0)
                .to_numpy()
            )
            theirs, ours = (
                codes[: len(events)].astype(np.int64),
                codes[len(events) :].astype(np.int64),
            )
            where = f", same {' and '.join(key)}" if key else ""
            past = (events["time"].to_numpy(), theirs)
            now = (when, np.where(ours > 0, ours, -1))
            for memory in _MEMORIES_OF_CLASSES if self.is_rate else _MEMORIES_OF_NUMBERS:
                sums, counts, latest = recent_sums(
                    events["outcome"].to_numpy(), past, now, self.delay, memory
                )
                what = (
                    "last outcome"
                    if memory == 1
                    else f"{'bad rate' if self.is_rate else 'mean'} of the last {memory} outcomes"
                )
                columns[what + where] = sums / np.where(counts > 0, counts, np.nan)
            columns[_AGE + where] = when - latest
        return pl.DataFrame(columns, nan_to_null=True)


def _routes(units: Units) -> pl.Series:
    routes = np.full(len(units), "", dtype=object)
    for traces in units.traces:
        if traces.steps is not None:
            for code, name in enumerate(traces.step_names):
                routes[traces.per_unit(np.maximum, traces.steps == code) > 0] += f"{name} "
    return pl.Series(routes.tolist(), dtype=pl.String)
