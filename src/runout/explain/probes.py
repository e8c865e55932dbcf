"""Permutation importance, what-if tables, LIME and dependencies for a cross-validated blend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Protocol

import numpy as np
import polars as pl

from runout.data.codes import rank_codes
from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map, slices
from runout.decide import TargetSpec
from runout.explain._attribution import Attribution
from runout.explain._dependency_network import dependency_network
from runout.explain._drivers import Driver
from runout.explain._model_agnostic import correlated_groups, fit_local_surrogate
from runout.explain._reasons import format_cell
from runout.features import FeatureCache, FeaturePerturber, FeatureSet
from runout.models import Calibration, Member, member_outputs, probabilities, row_losses
from runout.validation.metrics import means
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate, estimate

PROBED_DRIVERS = 10
_ROWS = 800
_SLIDERS = 4
_SLIDER_QUANTILES = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)
_MOST_WHAT_IF_CELLS = 2_000_000  # combinations x features
_LIME_SAMPLES = 300


class FittedBlend(Protocol):
    @property
    def features(self) -> FeatureSet: ...
    @property
    def members(self) -> Sequence[Member]: ...
    @property
    def calibration(self) -> Calibration: ...


@dataclass(frozen=True)
class DriverValues:
    """One figure per sampled unit that stands for a source: its column, or a sensor's feature."""

    source: str
    name: str
    values: pl.Series
    contributions: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        """The values; for categories, their rank by mean contribution."""
        if self.values.dtype != pl.String:
            return self.values.cast(pl.Float64).to_numpy()
        codes = rank_codes(self.values)
        effect = np.bincount(codes, self.contributions) / np.maximum(np.bincount(codes), 1)
        return effect.argsort().argsort()[codes] * 1.0

    @cached_property
    def spanning_units(self) -> np.ndarray:
        """Sampled units whose values run from the lowest to the highest."""
        numbers = self.numbers
        known = np.flatnonzero(~np.isnan(numbers))
        levels, first = np.unique(numbers[known], return_index=True)
        if len(levels) > len(_SLIDER_QUANTILES):
            quantiles = np.unique(np.quantile(numbers[known], _SLIDER_QUANTILES, method="nearest"))
            first = first[np.searchsorted(levels, quantiles)]
        return known[first]


@dataclass(frozen=True)
class Probes:
    """Everything here looks at one sample of the held-out units."""

    predictor: FittedBlend  # the saved model
    fold_predictors: Sequence[FittedBlend]
    attributions: Sequence[Attribution]  # of each fold's test rows
    drivers: Sequence[Driver]
    cache: FeatureCache
    y: np.ndarray  # of every unit
    judged: np.ndarray  # the rows of `performance`
    performance: Performance

    @cached_property
    def sample(self) -> np.ndarray:
        """Places in ``judged``. Bad units are few, so they get a sample of their own."""
        places, bad = np.arange(len(self.judged)), self.performance.bad
        return np.union1d(sample_rows(places, _ROWS), sample_rows(places[bad], _ROWS // 8))

    @cached_property
    def rows(self) -> np.ndarray:
        return self.judged[self.sample]

    @cached_property
    def perturber(self) -> FeaturePerturber:
        return FeaturePerturber(self.predictor.features, self.cache, self.rows)

    @cached_property
    def _is_judged(self) -> np.ndarray:
        return np.isin(np.concatenate([each.rows for each in self.attributions]), self.judged)

    def contributions(self, source: str) -> np.ndarray:
        """To each of the ``judged`` rows."""
        return np.concatenate([each.of(source) for each in self.attributions])[self._is_judged]

    @cached_property
    def totals(self) -> np.ndarray:
        """The held-out output for each of the ``judged`` rows."""
        totals = np.concatenate([each.base + each.values.sum(axis=1) for each in self.attributions])
        return totals[self._is_judged]

    @cached_property
    def outputs(self) -> np.ndarray:
        """The same for each sampled unit."""
        return self.totals[self.sample]

    def waterfall(self, unit: int, count: int) -> tuple[float, list[tuple[str, float]]]:
        """A sampled unit's base value, its ``count`` largest contributions, and the rest."""
        row = self.rows[unit]
        own = next(each for each in self.attributions if row in each.rows)
        return largest_steps(own.only(own.rows == row), self.cache.facts, count)[0]

    def values_of(self, sources: list[str], rows: np.ndarray) -> dict[str, tuple[str, pl.Series]]:
        """The name and values of what stands for each source: its column, or a plain feature."""
        facts, features = self.cache.facts, self.predictor.features
        found = {name: (name, facts[name].gather(rows)) for name in sources if name in facts}
        plain = {
            source: self.perturber.plain_feature(source, self.contributions(source)[self.sample])
            for source in sources
            if source not in found
        }
        if columns := {source: k for source, k in plain.items() if k is not None}:
            is_sample = np.array_equal(rows, self.rows)
            blocks = [self.perturber.x] if is_sample else features.blocks(self.cache, rows)
            x = np.vstack([block[:, list(columns.values())] for block in blocks], dtype=np.float64)
            for (source, column), values in zip(columns.items(), x.T, strict=True):
                feature = features.features[column]
                found[source] = feature.name, pl.Series(values + feature.origin, nan_to_null=True)
        return {source: found[source] for source in sources if source in found}

    @cached_property
    def driver_values(self) -> list[DriverValues]:
        sources = [driver.source for driver in self.drivers[:PROBED_DRIVERS]]
        return [
            DriverValues(source, *named, self.contributions(source)[self.sample])
            for source, named in self.values_of(sources, self.rows).items()
        ]

    def with_copies(self, donors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Copies come from the same unit as their driver."""
        swapped = [driver for driver in self.drivers if driver.source in donors]
        return donors | {copy: donors[each.source] for each in swapped for copy in each.copies}

    @cached_property
    def permutation(self) -> list[tuple[tuple[str, ...], Estimate]]:
        """How much each group of correlated inputs, shuffled, raises the held-out loss."""
        columns = {driver.source: driver.numbers for driver in self.driver_values}
        leaders = range(len(columns))
        for column in self.cache.facts:
            if column.name not in columns and column.dtype != pl.String:
                columns[column.name] = column.gather(self.rows).to_numpy()
        names = list(columns)
        found = correlated_groups(np.column_stack([*columns.values()]), leaders) if leaders else []
        groups = [tuple(names[index] for index in group) for group in found]
        folds = range(len(self.attributions))
        rises = np.hstack(parallel_map(lambda fold: self._rises(fold, groups), folds))
        card = means(**{str(index): rise for index, rise in enumerate(rises)})
        estimates = estimate([card], np.arange(rises.shape[1]), self.performance.seed).values()
        return sorted(zip(groups, estimates, strict=True), key=lambda pair: -pair[1].value)

    def _rises(self, fold: int, groups: list[tuple[str, ...]]) -> np.ndarray:
        predictor, test = self.fold_predictors[fold], self.attributions[fold].rows
        rows = sample_rows(test[np.isin(test, self.judged)], 2 * _ROWS // len(self.attributions))
        perturber, units = (
            FeaturePerturber(predictor.features, self.cache, rows),
            np.arange(len(rows)),
        )
        donors = np.random.default_rng(self.performance.seed).permutation(units)

        def losses(group: tuple[str, ...]) -> np.ndarray:
            swapped = self.with_copies(dict.fromkeys(group, donors))
            output = _output(predictor, perturber.mixed(units, swapped))
            return row_losses(output, self.y[rows], self.performance.target.classes)

        intact, *shuffled = map(losses, [(), *groups])
        return np.array(shuffled).reshape(len(groups), len(rows)) - intact

    @cached_property
    def what_if(self) -> tuple[list[tuple[DriverValues, np.ndarray]], np.ndarray]:
        """The risk or prediction of a typical unit, for each combination of slider positions.

        It comes after the sliders: each is a driver, and the units whose values it takes.
        """
        sliders: list[tuple[DriverValues, np.ndarray]] = []
        for driver in self.driver_values[:_SLIDERS]:
            units = driver.spanning_units
            cells = (
                np.prod([len(each) for _, each in sliders]) * len(units) * self.perturber.x.shape[1]
            )
            if len(units) > 1 and cells <= _MOST_WHAT_IF_CELLS:
                sliders.append((driver, units))
        each = [driver.contributions for driver in self.driver_values]
        sizes = np.sum([np.abs(own - np.median(own)) for own in each], axis=0)
        chosen = np.array(list(product(*(units for _, units in sliders))), dtype=np.int64)
        donors = {driver.source: chosen[:, index] for index, (driver, _) in enumerate(sliders)}
        x = self.perturber.mixed(np.full(len(chosen), np.argmin(sizes)), self.with_copies(donors))
        saved, target = self.predictor, self.performance.target
        outputs = parallel_map(
            lambda part: member_outputs(saved.members, x[part]), slices(len(x), 256)
        )
        values = charted_values(saved.calibration, target, np.concatenate(outputs))
        return sliders, values.reshape([len(units) for _, units in sliders])

    def lime(self, unit: int) -> tuple[dict[str, float], float]:
        """LIME for one sampled unit: the effect of keeping each of its inputs, and the fit's R2."""
        rng, saved = np.random.default_rng(self.performance.seed), self.predictor
        kept = rng.random((_LIME_SAMPLES, len(self.driver_values))) < 0.5
        others = rng.integers(0, len(self.rows), kept.shape)
        donors = {
            driver.source: np.where(kept[:, k], unit, others[:, k])
            for k, driver in enumerate(self.driver_values)
        }
        output = _output(
            saved, self.perturber.mixed(np.full(len(kept), unit), self.with_copies(donors))
        )
        contrast = self.performance.predictions.contrast(self.performance.target)[self.sample[unit]]
        fit = fit_local_surrogate(kept, output @ contrast, np.sqrt(2 * (~kept).mean(axis=1)))
        return dict(zip(donors, fit.weights.tolist(), strict=True)), fit.r2

    @cached_property
    def network(self) -> tuple[list[str], list[tuple[int, int, float]]]:
        """The strongest drivers and the target, and which of them predict which."""
        performance = self.performance
        outcome = performance.y[self.sample]
        if performance.target.classes:
            outcome = np.isin(outcome, performance.target.charted_codes) * 1.0
        values = np.column_stack([*(driver.numbers for driver in self.driver_values), outcome])
        names = [*(driver.source for driver in self.driver_values), performance.target.name]
        return names, dependency_network(values, seed=performance.seed)


def _output(predictor: FittedBlend, x: np.ndarray) -> np.ndarray:
    return predictor.calibration.blend.output(member_outputs(predictor.members, x))


def charted_values(calibration: Calibration, target: TargetSpec, outputs: np.ndarray) -> np.ndarray:
    """From the members' outputs: the number, or the chance of the charted classes in percent."""
    output = calibration.blend.output(outputs)
    if not target.classes:
        return output[:, 0]
    return 100 * probabilities(output)[:, target.charted_codes].sum(axis=1)


def largest_steps(
    attribution: Attribution, facts: pl.DataFrame, count: int
) -> list[tuple[float, list[tuple[str, float]]]]:
    """Each unit's base value, and its ``count`` largest contributions followed by the rest."""
    sources, totals = list(attribution.spans), attribution.by_source
    ranked = np.argsort(-np.abs(totals), kind="stable")[:, :count]
    sizes, names = np.take_along_axis(totals, ranked, axis=1), np.array(sources, object)[ranked]
    for index in np.unique(ranked):
        if (source := sources[index]) in facts:
            cells = facts[source].gather(attribution.rows[(ranked == index).any(axis=1)])
            names[ranked == index] = [format_cell(source, cell) for cell in cells]
    if len(sources) > count:
        names = np.column_stack([names, np.full(len(names), "all other inputs", object)])
        sizes = np.column_stack([sizes, totals.sum(axis=1) - sizes.sum(axis=1)])
    units = zip(attribution.base.tolist(), names.tolist(), sizes.tolist(), strict=True)
    return [(base, [*zip(*steps, strict=True)]) for base, *steps in units]
