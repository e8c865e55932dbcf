"""What is wrong with the inputs of a row to score: blank, stuck, or unlike anything in training.

The limits are learned in training. A row is judged by its own values and by earlier rows: its
machine's readings, or the units made before it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from runout.data.fleet import UnscoredRows
from runout.data.formatting import distinct_numbers
from runout.data.parallel import slices
from runout.data.tags import saved
from runout.schema.couplings import Couplings
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.schema.drift.tallies import (
    DECILES,
    SampleEncoder,
    bounds_of,
    commonest,
    deciles_of,
    subsample,
)
from runout.schema.input_limits import RARE, far_and_wild, flags_blanks, least_weight
from runout.schema.repeats import count_repeats, usual_runs
from runout.schema.unit_runs import RunLimits

OK = "ok"
# A value that is FAR, or APART from its partners, may be a true reading. A WILD one is too far out.
SOUND, APART, FAR, BLANK, CODE, STUCK, WILD, DEAD = range(8)
_WORDS = {BLANK: "blank", CODE: "an error code", STUCK: "stuck", DEAD: "dead or scaled down"}

_WILD_SHARE = 0.005  # below it not even a wild value moves a score, since models clip their inputs
_USUAL = 0.99  # of the traces
_NEARLY_ALL = 0.9  # of the weight of the inputs
_FEWEST_ROWS, _MOST_ROWS = 5, 20_000
_CELLS_AT_ONCE = 500_000
_MOST_NAMED = 3


@dataclass(frozen=True)
class Evidence:
    """The inputs that each row of scores rests on. A machine's readings are adjacent, in order."""

    sample: InputSample
    rows: np.ndarray | None = None  # per score, its row of the sample or -1; by default its own
    codes: Mapping[str, np.ndarray] = field(default_factory=dict)  # masks of the blanked codes
    expected: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # never far
    # Faults that the sample cannot show: by their words, a mask of the scores.
    lacks: Mapping[str, np.ndarray] = field(default_factory=dict)
    parts: np.ndarray | None = None  # per unit: those of different numbers share no past
    unscored: UnscoredRows | None = None  # the rows of the input that no score stands for

    @property
    def places(self) -> np.ndarray:
        return np.arange(len(self.sample)) if self.rows is None else self.rows


@dataclass(frozen=True)
class RowFaults:
    """What is wrong with the inputs of some rows."""

    rows: np.ndarray
    status: str  # `ok` if the model hardly uses those inputs
    broken: tuple[str, ...] = ()  # the sources without a true reading
    spoils_alarm: bool = True  # or else enough is sound for an alarm to stand


@saved("schema.input_checks")
@dataclass(frozen=True)
class InputChecks:
    """Arrays have a column per input."""

    names: tuple[str, ...]
    sources: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]  # of text: the commonest
    weights: np.ndarray  # its source's share of the model's reasons
    least_weight: float  # faulty inputs that weigh less together flag nothing, unless wild
    bounds: np.ndarray  # the least and the greatest value in training
    far: np.ndarray  # low and high limits
    wild: np.ndarray
    blank_shares: np.ndarray
    most_blanks: np.ndarray  # in a row that pass; infinite where blanks are usual
    most_repeats: np.ndarray  # likewise of a machine's reading; 0 for a trace that is never flat
    most_idle: np.ndarray  # of a trace, at its mean: the shares of blanks and of repeats that pass
    runs: RunLimits | None = None  # of units
    couplings: Couplings | None = None

    @classmethod
    def learn(
        cls,
        sample: InputSample,
        shares: Mapping[str, float] | None = None,
        *,
        wears: bool = False,
        made: InputSample | None = None,
    ) -> Self | None:
        """``shares`` of the reasons, by source, say which inputs matter. By default all do.

        Where ``sample`` has only some of the units that were ``made``, runs are learned from those.
        """
        sources = {name: sample.sensors.get(name, name) for name in sample.columns}
        columns = {n: sample.columns[n] for n, s in sources.items() if not shares or shares.get(s)}
        if len(sample) < _FEWEST_ROWS or not columns:
            return None
        runs = []
        if sample.machines is not None:
            for name, values in columns.items():
                columns[name], *limits = usual_runs(values, sample.machines)
                runs.append(limits)
        sizes = np.array([len(column) for column in columns.values()])
        numbers = [c if isinstance(c, np.ndarray) else np.full(1, np.nan) for c in columns.values()]
        blanks = [
            column.null_count() if isinstance(column, pl.Series) else np.isnan(column).sum()
            for column in columns.values()
        ]
        checks = cls._of_summary(
            SampleEncoder(tuple(columns), tuple(map(commonest, columns.values()))),
            tuple(sources[name] for name in columns),
            np.array([bounds_of(column) for column in numbers]).T,
            np.column_stack([deciles_of(subsample(column, _MOST_ROWS)) for column in numbers]),
            np.array(blanks) / sizes,
            len(sample),
            shares,
            wears or bool(runs),
        )
        checks = replace(checks, couplings=checks._couplings_in(sample))
        if runs:
            most_blanks, most_repeats = np.array(runs).T
            return replace(checks, most_blanks=most_blanks, most_repeats=most_repeats)
        for low, high in checks._traces:
            if np.mean(numbers[low] == numbers[high]) <= RARE / len(checks._traces):
                checks.most_repeats[low] = 0
        # A trace passes up to halfway between what was usual and having no reading that moves.
        for source in sample.idle.keys() & set(checks.sources):
            usual = np.quantile(sample.idle[source], _USUAL, axis=1)
            checks.most_idle[:, checks.sources.index(source)] = (1 + usual) / 2
        if not shares or wears:
            return checks
        weights = dict(zip(checks.names, checks.weights, strict=True))
        main = {name: each for name, each in weights.items() if each >= checks.least_weight}
        return replace(checks, runs=RunLimits.learn(made or sample, main))

    @classmethod
    def of_reference(cls, reference: DriftReference, shares: Mapping[str, float] | None) -> Self:
        """For a model of format 1, which knows nothing of repeats."""
        checks = cls._of_summary(
            reference.coder,
            reference.sources,
            reference.bounds,
            reference.deciles,
            1 - reference.shares[-1],
            4 * int(reference.sizes[-1]),
            shares,
            reference.machines > 1,
        )
        for low, high in checks._traces:
            if reference.bounds[1, low] < reference.bounds[0, high]:
                checks.most_repeats[low] = 0
        return checks

    @classmethod
    def _of_summary(
        cls,
        coder: SampleEncoder,
        sources: tuple[str, ...],
        bounds: np.ndarray,
        deciles: np.ndarray,
        blank_shares: np.ndarray,
        rows: int,
        shares: Mapping[str, float] | None,
        wears: bool,
    ) -> Self:
        shares = shares or dict.fromkeys(sources, 1.0)
        total = sum(shares.values())
        weights = np.array([shares.get(source, 0.0) for source in sources]) / total
        strongest = max(shares.values()) / total
        far, wild = far_and_wild(bounds, deciles, rows, weights, strongest, wears=wears)
        # Where training had only a few labels, the rank of any other is out of range.
        far[1, [0 < len(labels) < len(DECILES) for labels in coder.labels]] = len(DECILES) - 1
        return cls(
            names=coder.names,
            sources=sources,
            labels=coder.labels,
            weights=weights,
            least_weight=least_weight(strongest),
            bounds=bounds,
            far=far,
            wild=wild,
            blank_shares=blank_shares,
            most_blanks=np.where(flags_blanks(blank_shares, weights, rows), 0.0, np.inf),
            most_repeats=np.full(len(sources), np.inf),
            most_idle=np.ones((2, len(sources))),
        )

    def _couplings_in(self, sample: InputSample) -> Couplings | None:
        rows = subsample(np.arange(len(sample)), max(_CELLS_AT_ONCE // len(self.names), 2000))
        if sample.times is not None and sample.machines is None:
            rows = rows[np.argsort(sample.times[rows], kind="stable")]
        main = np.argsort(-self.weights, kind="stable")[: sum(self.weights >= self.least_weight)]
        values = np.where(np.isnan(self.bounds[0]), np.nan, self._coder.matrix(sample, rows))
        return Couplings.learn(values, self.bounds, np.array(self.sources), main)

    @cached_property
    def _traces(self) -> list[tuple[int, int]]:
        """The places of each trace's lowest and highest reading."""
        places = {name: place for place, name in enumerate(self.names)}
        return [
            (places[f"{source} (lowest)"], places[name])
            for name, source in zip(self.names, self.sources, strict=True)
            if name == f"{source} (highest)" != source
        ]

    def counts_repeats(self, sample: InputSample) -> bool:
        """Whether a machine's earlier readings bear on the status."""
        return sample.machines is not None and bool(np.isfinite(self.most_repeats).any())

    def repeats(self, sample: InputSample, carried: np.ndarray) -> np.ndarray:
        """Readings x inputs: how often in a row each was repeated, for a stream's next batch.

        ``carried`` has the counts of the readings from earlier batches, and -1 for the others.
        """
        assert sample.machines is not None
        rows, counts = np.arange(len(sample)), np.maximum(carried, 0)
        for k, name in enumerate(self.names):
            values = np.ascontiguousarray(sample.columns[name])
            if (np.abs(np.diff(values)) > 0).all():
                continue
            counts[:, k] = count_repeats(values, sample.machines, rows, carried[:, k])
        return counts

    def faults(
        self, evidence: Evidence, repeats: np.ndarray | None = None, allowed: Sequence[int] = ()
    ) -> list[RowFaults]:
        """The rows of scores with faulty inputs, grouped by what is wrong."""
        sample, rows = evidence.sample, evidence.places
        if not len(sample) or not set(sample.columns).issuperset(self.names):
            return []
        groups: dict[bytes, list[int]] = {}
        of_units = self._unit_faults(evidence)
        for part in slices(len(rows), _CELLS_AT_ONCE // len(self.names) + 1):
            places = part.start + self._suspects(evidence, rows[part], repeats, of_units)
            if not len(places):
                continue
            kinds = self._kinds(evidence, rows[places], repeats)
            for k, own in of_units.items():
                is_named = (own[rows[places]] > 0) & (kinds[:, k] != CODE)
                kinds[is_named, k] = own[rows[places[is_named]]]
            for kind in allowed:
                kinds[np.abs(kinds) == kind] = SOUND
            weighs = (kinds != SOUND) @ self.weights >= self.least_weight
            weighs |= (np.abs(kinds) > FAR).any(axis=1)  # no reason may cite these
            for place, own in zip(places[weighs].tolist(), kinds[weighs], strict=True):
                groups.setdefault(own.tobytes(), []).append(place)
        return [self._worded(np.frombuffer(key, np.int8), own) for key, own in groups.items()]

    @cached_property
    def _coder(self) -> SampleEncoder:
        return SampleEncoder(self.names, self.labels)

    def _unit_faults(self, evidence: Evidence) -> dict[int, np.ndarray]:
        """By the place of an input, the kind of fault per unit that its value alone does not show.

        Those are runs of units, and traces that are mostly gaps or mostly flat.
        """
        sample, found = evidence.sample, {}
        faults = self.runs.faults(sample, evidence.parts) if self.runs else {}
        for name, (stuck, dead) in faults.items():
            place, values = self.names.index(name), sample.columns[name]
            found[place] = kinds = np.zeros(len(sample), np.int8)
            kinds[stuck], kinds[dead] = STUCK, DEAD
            kinds[(values < self.wild[0, place]) | (values > self.wild[1, place])] = SOUND
        for source in filter(self.sources.__contains__, sample.idle):
            place = self.sources.index(source)
            is_blank, is_flat = sample.idle[source] > self.most_idle[:, [place]]
            kinds = np.select([is_blank, is_flat], [BLANK, STUCK], found.get(place, SOUND))
            found[place] = kinds
        return found

    def _suspects(
        self,
        evidence: Evidence,
        rows: np.ndarray,
        repeats: np.ndarray | None,
        of_units: Mapping[int, np.ndarray],
    ) -> np.ndarray:
        """The places in ``rows`` that may have a fault. Most rows are cleared at little cost."""
        first, stop = int(rows[0]), int(rows[-1]) + 1
        is_run = first >= 0 and stop - first == len(rows) and bool((np.diff(rows) == 1).all())
        values = self._coder.matrix(evidence.sample, slice(first, stop) if is_run else rows)
        is_odd = ((values < self.far[0]) | (values > self.far[1]) | np.isnan(values)).any(axis=1)
        for low, high in self._traces:
            is_odd |= values[:, low] == values[:, high]
        if self.couplings:
            is_odd |= self.couplings.broken(values, self.bounds).any(axis=1)
        coded = (evidence.codes[name] for name in evidence.codes.keys() & set(self.names))
        for own in (*of_units.values(), *coded):
            is_odd |= own[rows] > 0
        if repeats is not None:
            is_odd |= (repeats[rows] > self.most_repeats).any(axis=1)
        elif evidence.sample.machines is not None:
            for k in np.flatnonzero(np.isfinite(self.most_repeats)):
                earlier = np.maximum(rows - int(self.most_repeats[k]) - 1, 0)
                is_odd |= values[:, k] == evidence.sample.columns[self.names[k]][earlier]
        return np.flatnonzero(is_odd & (rows >= 0))

    def _kinds(
        self, evidence: Evidence, rows: np.ndarray, repeats: np.ndarray | None
    ) -> np.ndarray:
        """Rows x inputs: the kind of each fault, negative for a value that is too low."""
        sample, machines = evidence.sample, evidence.sample.machines
        values = self._coder.matrix(sample, rows)
        kinds, is_blank = np.zeros(values.shape, np.int8), np.isnan(values)
        kinds[values < self.far[0]], kinds[values > self.far[1]] = -FAR, FAR
        if kinds.any():
            kinds[values < self.wild[0]], kinds[values > self.wild[1]] = -WILD, WILD
            for name in evidence.expected.keys() & set(self.names):
                place, (low, high) = self.names.index(name), evidence.expected[name]
                kinds[(values[:, place] >= low) & (values[:, place] <= high), place] = SOUND
        if machines is None:
            kinds[is_blank & (self.most_blanks == 0)] = BLANK
            for low, high in (pair for pair in self._traces if not self.most_repeats[pair[0]]):
                kinds[values[:, low] == values[:, high], low] = STUCK
        else:
            each = (count_repeats(sample.columns[name], machines, rows) for name in self.names)
            counts = np.column_stack(list(each)) if repeats is None else repeats[rows]
            kinds[is_blank & (counts >= self.most_blanks)] = BLANK
            kinds[~is_blank & (counts > self.most_repeats) & (np.abs(kinds) != WILD)] = STUCK
        if machines is None and is_blank.any():
            # Each of these blanks is usual, but together they are not, and nothing else is left.
            chance = np.where(is_blank, self.blank_shares, 1).prod(axis=1)
            is_empty = is_blank @ self.weights >= _NEARLY_ALL * self.weights.sum()
            kinds[is_blank & (is_empty & (chance <= RARE))[:, None]] = BLANK
        for name in evidence.codes.keys() & set(self.names):
            kinds[evidence.codes[name][rows], self.names.index(name)] = CODE
        if self.couplings:  # unless the fault of one of them, or its expected course, explains it
            places = self.couplings.places
            explains = (kinds != SOUND) | [name in evidence.expected for name in self.names]
            is_apart = self.couplings.broken(values, self.bounds) & ~explains[:, places].any(axis=2)
            kinds[:, places[:, 0]] += is_apart * np.int8(APART)
        return kinds

    def _worded(self, kinds: np.ndarray, rows: Sequence[int]) -> RowFaults:
        """Each source counts once, by its gravest fault."""
        places = sorted(np.flatnonzero(kinds), key=lambda k: (-self.weights[k], -abs(kinds[k])))
        gravest: dict[str, int] = {}
        for place in places:
            gravest.setdefault(self.sources[place], int(place))
        broken = {source: k for source, k in gravest.items() if abs(kinds[k]) > FAR}
        is_wild = self.weights[np.abs(kinds) == WILD].sum() >= _WILD_SHARE
        if not is_wild and self.weights[[*gravest.values()]].sum() < self.least_weight:
            return RowFaults(np.array(rows), OK, tuple(broken))
        texts = [self._words(k, int(kinds[k])) for k in [*gravest.values()][:_MOST_NAMED]]
        texts += [f"and {len(gravest) - len(texts)} more"] * (len(gravest) > len(texts))
        spoils = is_wild or self.weights[[*broken.values()]].sum() > 0.5
        return RowFaults(np.array(rows), "; ".join(texts), tuple(broken), bool(spoils))

    def _words(self, place: int, kind: int) -> str:
        if words := _WORDS.get(kind):
            return f"{self.sources[place]} is {words}"
        if kind == APART and self.couplings:
            partners = dict.fromkeys(self.sources[k] for k in self.couplings.partners_of(place))
            return f"{self.sources[place]} is out of step with {' and '.join(partners)}"
        if self.labels[place]:
            return f"{self.sources[place]} has a value that training never had"
        side, seen = "below" if kind < 0 else "above", distinct_numbers(self.bounds[:, place])
        return f"{self.names[place]} is far {side} the range of training ({' to '.join(seen)})"
