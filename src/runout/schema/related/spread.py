"""Several rows per key become one: a history's columns per step, or a blend's weighted means."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.parallel import parallel_map
from runout.schema.join import OWN, match_rows
from runout.schema.related.link import Link

UNMATCHED = OWN + "unmatched "  # starts the name of a mask of rows; the rest says what they lack
VISITS = "visits to "
_HOUR = 3.6e9  # microseconds


def step_label(link: Link, step: str) -> str:
    return f"{link.step} {step}" if step.replace(".", "").isdigit() else step


def at_step(name: str, link: Link, step: str | None) -> str:
    return name if step is None else f"{name} at {step_label(link, step)}"


@dataclass(frozen=True)
class RowsByKey:
    """The rows of a history or a blend, and the key that each belongs to."""

    link: Link
    frame: pl.DataFrame
    owners: np.ndarray
    count: int  # of keys
    order: np.ndarray  # the rows key by key, in order of time or of weight

    @classmethod
    def of(cls, link: Link, frame: pl.DataFrame, owners: pl.Series, count: int) -> "RowsByKey":
        if owners.has_nulls():
            frame, owners = frame.filter(owners.is_not_null()), owners.drop_nulls()
        by = [frame[name] for name in (link.weight, *link.times[:1]) if name]
        keys = pl.DataFrame([owners, *by])
        order = keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series()
        return cls(link, frame, owners.to_numpy(), count, order.to_numpy())

    def route(self) -> tuple[str, ...]:
        """The steps, in the order in which units pass them."""
        assert self.link.step
        owners = self.owners[order := self.order[:1_000_000]]
        place = np.arange(len(order)) - np.searchsorted(owners, owners)
        steps = self.frame[self.link.step]
        early = pl.DataFrame({"step": steps.gather(order).cast(pl.String), "place": place})
        usual = early.group_by("step").mean().sort("place", "step")["step"]
        rare = steps.unique().cast(pl.String).sort()
        return tuple(pl.concat([usual, rare]).drop_nulls().unique(maintain_order=True))

    def are_present(self) -> pl.Series:
        """Whether each key has any row."""
        return pl.Series(np.bincount(self.owners, minlength=self.count) > 0)

    def carried(self) -> Iterator[pl.Series]:
        """The columns with one value per key."""
        first = np.full(self.count, -1, np.int64)
        first[self.owners[self.order[::-1]]] = self.order[::-1]
        for name in self.link.carried:
            yield _gathered(self.frame[name], _or_null(first))

    def unmatched(self) -> Iterator[pl.Series]:
        """The keys of which any row found no match in a further table."""
        for mask in (column for column in self.frame if column.name.startswith(UNMATCHED)):
            owners = self.owners[mask.fill_null(False).to_numpy()]
            yield pl.Series(mask.name, np.bincount(owners, minlength=self.count) > 0)

    def by_step(self) -> list[list[pl.Series]]:
        """The columns of each step. Its last visit counts; in a blend, its largest lot's labels."""
        link, frame = self.link, self.frame
        steps: tuple[str | None, ...] = link.steps if link.step else (None,)
        codes = np.zeros(frame.height, np.uint16)
        if link.step:  # a step that training did not have gets a code beyond the others
            known = pl.DataFrame([pl.Series(link.step, link.steps, pl.String)])
            found = match_rows(frame[[link.step]], known)
            codes = found.fill_null(len(steps)).cast(pl.UInt16).to_numpy()
        spent = {*link.theirs, *link.times, *link.carried, link.step, link.weight}
        values = [c for c in frame if c.name not in spent and not c.name.startswith(UNMATCHED)]
        places = np.argsort(codes[self.order], kind="stable").astype(np.uint32)
        ends = np.cumsum(np.bincount(codes, minlength=len(steps)))

        def columns_of(pair: tuple[str | None, np.ndarray]) -> list[pl.Series]:
            step, own = pair
            rows, (last, chosen) = self.order[own], np.full((2, self.count), -1, np.int64)
            last[self.owners[rows]], chosen[self.owners[rows]] = own, rows
            picked = _or_null(chosen)
            columns = [
                self._value(c, rows, picked).alias(at_step(c.name, link, step)) for c in values
            ]
            if link.kind == "history" and step:
                visits = np.bincount(self.owners[rows], minlength=self.count).astype(float)
                label = step_label(link, step)
                columns = [pl.Series(VISITS + label, visits), *columns]
                columns += self._hours(last, picked, label)
            return columns

        return parallel_map(columns_of, list(zip(steps, np.split(places, ends), strict=False)))

    def _value(self, column: pl.Series, rows: np.ndarray, chosen: pl.Series) -> pl.Series:
        if not (self.link.weight and column.dtype.is_numeric()):
            return _gathered(column, chosen)
        numbers, weights = (
            c.gather(rows).to_numpy() for c in (column, self.frame[self.link.weight])
        )
        weights = np.where(np.isnan(numbers), 0, np.nan_to_num(weights))
        total, mass = (
            np.bincount(self.owners[rows], each, self.count)
            for each in (weights * np.nan_to_num(numbers), weights)
        )
        return pl.Series(total / np.where(mass > 0, mass, np.nan), nan_to_null=True)

    def _hours(self, last: np.ndarray, chosen: pl.Series, label: str) -> list[pl.Series]:
        """The wait since the row before ended or began, and the time in the step."""
        times = [self.frame[name] for name in self.link.times]
        if not times:
            return []
        earlier = np.full(self.count, -1, np.int64)
        keys = np.flatnonzero(last > 0)
        before = self.order[last[keys] - 1]
        earlier[keys] = np.where(self.owners[before] == keys, before.astype(np.int64), -1)
        start = times[0].gather(chosen)
        spans = {f"hours before {label}": start - times[-1].gather(_or_null(earlier))}
        if len(times) > 1:
            spans[f"hours in {label}"] = times[1].gather(chosen) - start
        return [(span.dt.total_microseconds() / _HOUR).alias(name) for name, span in spans.items()]


def _or_null(rows: np.ndarray) -> pl.Series:
    """Row numbers in which -1 is null."""
    return pl.Series(rows).cast(pl.UInt32, strict=False)


def _gathered(column: pl.Series, rows: pl.Series) -> pl.Series:
    values = column.gather(rows)
    return values.cast(pl.String) if values.dtype == pl.Categorical else values
