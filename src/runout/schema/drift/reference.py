"""Detecting drift and out-of-range values in new inputs, against the training data.

Rows of a plant are not independent: lots, shifts and machines differ. A textbook test would
therefore report drift daily. Here a batch has drifted only if it differs more from the training
data than equally long stretches of that data differed from the rest of it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, distinct_numbers, percent
from runout.data.parallel import slices
from runout.data.tags import saved
from runout.schema.drift.sample import InputSample
from runout.schema.drift.tallies import (
    DECILES,
    BatchSummary,
    OutOfRange,
    SampleEncoder,
    bounds_of,
    commonest,
    deciles_of,
    margins_of,
    shares_of,
    subsample,
)

DRIFT, OUT_OF_RANGE = "drift", "out_of_range"
FEWEST_ROWS = 30
_FALSE_REPORTS = 0.01  # aimed at per batch, over all its columns
_TAIL = 0.85  # a distance is the largest of many gaps, so it varies less than a normal one
_LEAST_DISTANCE = 0.15  # a shift of 0.4 standard deviations
_STRETCHES, _ROWS_PER_STRETCH = 24, 400
_MOST_ROWS, _ROWS_PER_SUMMARY = 20_000, 4000
_CELLS_AT_ONCE = 500_000
_COMMON, _FAR = 0.01, 5.0  # rare values outside the range count only this many margins out
_MOST_NAMED = 5


@saved("drift.reference")
@dataclass(frozen=True)
class DriftReference:
    """A summary of the training inputs. Arrays have a column per input; labels are ranks."""

    names: tuple[str, ...]
    sources: tuple[str, ...]  # the column or sensor that each is taken from
    labels: tuple[tuple[str, ...], ...]  # of text: the commonest
    bounds: np.ndarray  # the least and the greatest value
    margins: np.ndarray  # how far below and above them a value is still accepted
    deciles: np.ndarray
    shares: np.ndarray  # of the rows, as `shares_of` counts them
    sizes: np.ndarray  # of stretches, in rows
    wander: np.ndarray  # per size: the typical distance of a stretch of time
    machine_wander: np.ndarray  # and of one machine's stretch
    machines: int
    floors: np.ndarray  # distances below these are never drift

    @classmethod
    def learn(cls, sample: InputSample) -> "DriftReference | None":
        """Summarize a sample; None if it is too small. Each machine's rows must be adjacent."""
        count, names = len(sample), tuple(sample.columns)
        if count < FEWEST_ROWS:
            return None
        labels = tuple(map(commonest, sample.columns.values()))
        coder = SampleEncoder(names, labels)
        values = coder.matrix(sample.only(subsample(np.arange(count), _MOST_ROWS)))
        is_text = np.array([bool(each) for each in labels])
        deciles = np.column_stack([deciles_of(column) for column in values.T])
        deciles[:, is_text] = np.arange(len(DECILES))[:, None]
        bounds = np.array([bounds_of(column) for column in sample.columns.values()]).T
        shares = shares_of(values, deciles)

        def distances(stretches: Iterable[np.ndarray]) -> np.ndarray:
            """Of each stretch from the rest of the rows."""
            parts = ((sample.only(subsample(r, _ROWS_PER_STRETCH)), len(r)) for r in stretches)
            return np.array(
                [
                    np.abs(shares_of(coder.matrix(part), deciles) - shares).max(axis=0)
                    / max(1 - rows / count, 0.5)
                    for part, rows in parts
                ]
            )

        def wander(runs: list[np.ndarray]) -> np.ndarray:
            each = (distances(_stretches(runs, size)) for size in sizes)
            return np.array([np.sqrt(np.mean(own**2, axis=0)) for own in each])

        sizes = np.unique(np.minimum(4 ** np.arange(16), count // 4))
        rows = np.arange(count)
        in_time = rows if sample.times is None else np.argsort(sample.times, kind="stable")
        over_time = wander([in_time])
        runs = [in_time]
        if sample.machines is not None:
            runs = np.split(rows, np.flatnonzero(np.diff(sample.machines)) + 1)
        # Machines that wear are alike at the start of their records, and again at the end.
        thirds = zip(*(np.array_split(run, 3) for run in runs), strict=True)
        ages = distances(third for third in map(np.concatenate, thirds) if len(third))
        return cls(
            names=names,
            sources=tuple(sample.sensors.get(name, name) for name in names),
            labels=labels,
            bounds=bounds,
            margins=margins_of(bounds, deciles, count),
            deciles=deciles,
            shares=shares,
            sizes=sizes,
            wander=over_time,
            machine_wander=wander(runs) if len(runs) > 1 else np.zeros_like(over_time),
            machines=len(runs),
            floors=np.maximum(ages.max(axis=0), _LEAST_DISTANCE),
        )

    @cached_property
    def coder(self) -> SampleEncoder:
        return SampleEncoder(self.names, self.labels)

    @cached_property
    def _range_limits(self) -> np.ndarray:
        return self.bounds + self.margins * [[-1], [1]]

    def typical_rows(self, count: int) -> pl.DataFrame:
        """Made-up rows. Each input takes its labels, or its deciles and bounds, in turn."""
        rng, columns = np.random.default_rng(0), {}
        for place, name in enumerate(self.names):
            values = self.labels[place] or np.r_[self.deciles[:, place], self.bounds[:, place]]
            columns[name] = rng.permutation(np.resize(values, count))
        return pl.DataFrame(columns, nan_to_null=True)

    def findings(self, sample: InputSample) -> list[Finding]:
        """Inputs of a batch that leave the range, or drift in all of it or in its last quarter."""
        return self.findings_of_parts([self.summarize(sample)])

    def summarize(self, sample: InputSample) -> BatchSummary:
        """Summarize one part of a batch for ``findings_of_parts``. Parts share no machines."""
        blocks = slices(len(sample), _CELLS_AT_ONCE // len(self.names) + 1)
        spills = [self.spill(self.coder.matrix(sample, block)) for block in blocks]
        if len(sample) > _ROWS_PER_SUMMARY:
            sample = sample.only(subsample(np.arange(len(sample)), _ROWS_PER_SUMMARY))
        return BatchSummary(
            reduce(add, spills), self.coder.matrix(sample), sample.times, sample.machines
        )

    def findings_of_parts(self, summaries: Sequence[BatchSummary]) -> list[Finding]:
        """The findings of a batch that was scored in parts."""
        whole = BatchSummary.joined(summaries)
        values, machines, rows = whole.values, whole.machines, whole.spill.rows
        drift = self.drift(values, machines, rows, "rows")
        if not drift and whole.times is not None:
            last = np.argsort(whole.times, kind="stable")[-(len(values) // 4) :]
            machines = None if machines is None else machines[last]
            drift = self.drift(values[last], machines, rows // 4, "latest rows")
        return self.outside(whole.spill) + drift

    def spill(self, values: np.ndarray) -> OutOfRange:
        """How far rows x inputs reach beyond the training range and its margins."""
        counts = ((values < self._range_limits[0]) | (values > self._range_limits[1])).sum(axis=0)
        if not counts.any():
            return OutOfRange(len(values), counts, *self.bounds)
        low = np.fmin(self.bounds[0], np.fmin.reduce(values))
        return OutOfRange(len(values), counts, low, np.fmax(self.bounds[1], np.fmax.reduce(values)))

    def outside(self, spill: OutOfRange) -> list[Finding]:
        """Findings for inputs with values well outside the range of training."""
        rows, counts, low, high = spill.rows, spill.counts, spill.low, spill.high
        if not counts.any():
            return []
        with np.errstate(divide="ignore", invalid="ignore"):
            below, above = np.nan_to_num(np.abs([low, high] - self.bounds) / self.margins)
        reach = np.maximum(below, above)
        places = np.flatnonzero((counts > 0) & ((counts > _COMMON * rows) | (reach > _FAR)))
        messages = {}
        for place in places[np.argsort(-counts[places], kind="stable")]:
            furthest = (low if below[place] > above[place] else high)[place]
            least, most, reached = distinct_numbers([*self.bounds[:, place], furthest])
            messages[place] = (
                f"'{self.names[place]}' is outside the range of training ({least} to {most}) in "
                f"{counted(int(counts[place]), 'row')}, as far as {reached}. The model has seen "
                "nothing like it: check the sensor and its unit."
            )
        return self._findings_by_source(
            OUT_OF_RANGE, messages, "Also outside the range of training"
        )

    def drift(
        self, values: np.ndarray, machines: np.ndarray | None, rows: int, noun: str
    ) -> list[Finding]:
        """Findings for inputs that drifted. ``values`` may be a sample of ``rows`` rows."""
        if rows < FEWEST_ROWS:
            return []
        shares = shares_of(values, self.deciles)
        excess = np.abs(shares - self.shares).max(axis=0) / self._drift_limits(rows, machines)
        places = np.flatnonzero(excess > 1)
        messages = {
            place: f"'{self.names[place]}' has drifted: in {rows:,} {noun} "
            f"{self._describe_change(place, values[:, place], shares[:, place])}. "
            "Once outcomes are known, check the model with runout evaluate --model."
            for place in places[np.argsort(-excess[places], kind="stable")]
        }
        return self._findings_by_source(DRIFT, messages, "Also drifted")

    def _drift_limits(self, rows: int, machines: np.ndarray | None) -> np.ndarray:
        def at(table: np.ndarray, size: float) -> np.ndarray:
            steps = np.arange(len(self.sizes))
            place = np.interp(np.log(size), np.log(self.sizes), steps)
            return np.maximum(1 - np.abs(steps - place), 0) @ table

        variance = at(self.wander, rows) ** 2 + self.machine_wander[-1] ** 2 / self.machines
        if machines is not None:
            count = len(np.unique(machines))
            variance += at(self.machine_wander, rows / count) ** 2 / count
        deviations = _TAIL * np.sqrt(2 * np.log(len(self.names) / _FALSE_REPORTS))
        return np.maximum(deviations * np.sqrt(variance), 1.25 * self.floors)

    def _describe_change(self, place: int, values: np.ndarray, shares: np.ndarray) -> str:
        then, labels = self.shares[:, place], self.labels[place]

        def stated(what: str, now: float, before: float) -> str:
            return f"it is {what} {percent(now)} of the time, against {percent(before)} in training"

        gaps = np.abs(shares - then)
        if gaps[-1] > 0.7 * gaps.max():
            return stated("missing", 1 - shares[-1], 1 - then[-1])
        if labels:
            now, before = (np.diff([0, *own[: len(labels)], own[-1]]) for own in (shares, then))
            rank = int(np.argmax(now - before))
            what = f"'{labels[rank]}'" if rank < len(labels) else "a new or rare label"
            return stated(what, now[rank], before[rank])
        edges = self.deciles[:, place]
        lately, usually = deciles_of(values)[[0, 4, 8]], edges[[0, 4, 8]]
        if lately[1] == usually[1]:  # as in a setting with a few levels
            step = int(gaps[:-1].argmax())
            edge = distinct_numbers(edges)[step % len(edges)]
            what = f"at most {edge}" if step < len(edges) else f"below {edge}"
            return stated(what, shares[step], then[step])
        words = "its median is {1} (mostly {0} to {2}), against {4} (mostly {3} to {5}) in training"
        return words.format(*distinct_numbers([*lately, *usually]))

    def _findings_by_source(self, kind: str, messages: dict[int, str], also: str) -> list[Finding]:
        """A finding per source for the first few, and one for the rest."""
        by_source: dict[str, str] = {}
        for place, message in messages.items():
            by_source.setdefault(self.sources[place], message)
        found = [Finding(kind, message, (source,)) for source, message in by_source.items()]
        if rest := tuple(by_source)[_MOST_NAMED:]:
            found[_MOST_NAMED:] = [Finding(kind, f"{also}: {listed(rest)}.", rest)]
        return found


def _stretches(runs: list[np.ndarray], size: int) -> Iterable[np.ndarray]:
    """Stretches of neighbouring rows, spread evenly over the runs and along them."""
    places = np.linspace(0, len(runs), _STRETCHES, endpoint=False).astype(int)
    shares = np.random.default_rng(0).permutation(np.linspace(0, 1, _STRETCHES))
    for place, share in zip(places, shares, strict=True):
        start = int(share * max(len(runs[place]) - size, 0))
        yield runs[place][start : start + size]
