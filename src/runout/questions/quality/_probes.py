"""Questions put to the fitted models: what shuffling costs, what a change would do, and LIME."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl

from runout.data.codes import rank_codes
from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map, slices
from runout.explain import (
    Attribution,
    Driver,
    correlated_groups,
    dependency_network,
    fit_local_surrogate,
)
from runout.features import FeaturePerturber
from runout.models import member_outputs
from runout.pipeline.predictor import BlendPredictor
from runout.questions.quality._validation import BlendValidation, row_losses
from runout.validation.metrics import means
from runout.validation.resampling import Estimate, estimate

PROBED_DRIVERS = 10
_ROWS = 800
_DIALS = 4
_DIAL_SHARES = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)
_MOST_DIAL_CELLS = 2_000_000  # combinations x features
_LIME_SAMPLES = 300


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


@dataclass(frozen=True)
class Probes:
    """Everything here looks at one sample of the held-out units."""

    run: BlendValidation
    attributions: list[Attribution]
    drivers: list[Driver]

    @cached_property
    def sample(self) -> np.ndarray:
        """Places in the run's ``rows``. Bad units are few, so they are never crowded out."""
        places, bad = np.arange(len(self.run.rows)), self.run.performance.bad
        return np.union1d(sample_rows(places, _ROWS), sample_rows(places[bad], _ROWS // 8))

    @cached_property
    def rows(self) -> np.ndarray:
        return self.run.rows[self.sample]

    @cached_property
    def mixer(self) -> FeaturePerturber:
        return FeaturePerturber(self.run.held_out.saved.features, self.run.learner.store, self.rows)

    def contributions(self, source: str) -> np.ndarray:
        """To each held-out unit, in the order of the run's ``rows``."""
        return np.concatenate([each.of(source) for each in self.attributions])[self.run.counts]

    @cached_property
    def driver_values(self) -> list[DriverValues]:
        facts, driver_values = self.run.data.units.facts, []
        for source in (driver.source for driver in self.drivers[:PROBED_DRIVERS]):
            contributions = self.contributions(source)[self.sample]
            if source in facts.columns:
                driver_values.append(
                    DriverValues(source, source, facts[source].gather(self.rows), contributions)
                )
            elif plain := self.mixer.plain_feature(source, contributions):
                driver_values.append(
                    DriverValues(
                        source, plain[0], pl.Series(plain[1], nan_to_null=True), contributions
                    )
                )
        return driver_values

    @cached_property
    def permutation(self) -> list[tuple[tuple[str, ...], Estimate]]:
        """How much each group of correlated inputs, shuffled, raises the held-out loss."""
        run, shown = self.run, {driver.source for driver in self.driver_values}
        others = [c for c in run.data.units.facts if c.name not in shown and c.dtype != pl.String]
        names = [
            *(driver.source for driver in self.driver_values),
            *(column.name for column in others),
        ]
        values = [
            *(driver.numbers for driver in self.driver_values),
            *(c.gather(self.rows).to_numpy() for c in others),
        ]
        found = (
            correlated_groups(np.column_stack(values), range(len(self.driver_values)))
            if self.driver_values
            else []
        )
        groups = [tuple(names[index] for index in group) for group in found]
        rises = np.hstack(
            parallel_map(lambda fold: self._rises(fold, groups), range(len(run.splitter.folds)))
        )
        card = means(**{str(index): rise for index, rise in enumerate(rises)})
        estimates = estimate([card], np.arange(rises.shape[1]), run.learner.seed).values()
        return sorted(zip(groups, estimates, strict=True), key=lambda pair: -pair[1].value)

    def _rises(self, fold: int, groups: list[tuple[str, ...]]) -> np.ndarray:
        run, data = self.run, self.run.data
        (held, predictor, _) = run.held_out.by_fold[fold]
        test = held.test
        rows = sample_rows(test[~data.outliers[test]], 2 * _ROWS // len(run.splitter.folds))
        mixer, units = (
            FeaturePerturber(predictor.features, run.learner.store, rows),
            np.arange(len(rows)),
        )
        donors = np.random.default_rng(run.learner.seed).permutation(units)
        intact, *shuffled = (
            row_losses(
                _output(predictor, mixer.mixed(units, dict.fromkeys(group, donors))),
                data.y[rows],
                data.target.classes,
            )
            for group in [(), *groups]
        )
        return np.array(shuffled).reshape(len(groups), len(rows)) - intact

    @cached_property
    def what_if(self) -> tuple[list[tuple[DriverValues, np.ndarray]], np.ndarray]:
        """Per dial its driver and the units that lend it their values; then every combination's
        risk or prediction, for a unit that is otherwise typical."""
        dials: list[tuple[DriverValues, np.ndarray]] = []
        for driver in self.driver_values[:_DIALS]:
            lenders = _spanning_units(driver)
            cells = np.prod([len(each) for _, each in dials]) * len(lenders) * self.mixer.x.shape[1]
            if len(lenders) > 1 and cells <= _MOST_DIAL_CELLS:
                dials.append((driver, lenders))
        sizes = np.sum(
            [
                np.abs(driver.contributions - np.median(driver.contributions))
                for driver in self.driver_values
            ],
            axis=0,
        )
        chosen = np.array(list(product(*(lenders for _, lenders in dials))), dtype=np.int64)
        donors = {driver.source: chosen[:, index] for index, (driver, _) in enumerate(dials)}
        x = self.mixer.mixed(np.full(len(chosen), np.argmin(sizes)), donors)
        saved, aim = self.run.held_out.saved, self.run.data.target
        outputs = parallel_map(
            lambda part: member_outputs(saved.members, x[part]), slices(len(x), 256)
        )
        outlook = saved.tuning.outlook(aim, np.concatenate(outputs))
        values = (
            100 * outlook.risk if aim.classes and outlook.risk is not None else outlook.prediction
        )
        return dials, values.reshape([len(lenders) for _, lenders in dials])

    def lime(self, unit: int) -> tuple[dict[str, float], float]:
        """LIME for one sampled unit: the worth of keeping each of its inputs, and the fit's R2."""
        rng, saved = np.random.default_rng(self.run.learner.seed), self.run.held_out.saved
        kept = rng.random((_LIME_SAMPLES, len(self.driver_values))) < 0.5
        others = rng.integers(0, len(self.rows), kept.shape)
        donors = {
            driver.source: np.where(kept[:, k], unit, others[:, k])
            for k, driver in enumerate(self.driver_values)
        }
        output = _output(saved, self.mixer.mixed(np.full(len(kept), unit), donors))
        contrast = self.run.performance.outlook.contrast(self.run.data.target)[self.sample[unit]]
        fit = fit_local_surrogate(kept, output @ contrast, np.sqrt(2 * (~kept).mean(axis=1)))
        return dict(zip(donors, fit.weights.tolist(), strict=True)), fit.r2

    @cached_property
    def network(self) -> tuple[list[str], list[tuple[int, int, float]]]:
        """The strongest drivers and the target, and which of them predict which."""
        record = self.run.performance
        outcome = (record.bad * 1.0 if record.aim.classes else record.y)[self.sample]
        values = np.column_stack([*(driver.numbers for driver in self.driver_values), outcome])
        names = [*(driver.source for driver in self.driver_values), record.aim.name]
        return names, dependency_network(values, seed=record.seed)


def _output(predictor: BlendPredictor, x: np.ndarray) -> np.ndarray:
    return predictor.tuning.blend.output(member_outputs(predictor.members, x))


def _spanning_units(driver: DriverValues) -> np.ndarray:
    """Sampled units whose values run from the lowest to the highest."""
    numbers = driver.numbers
    known = np.flatnonzero(~np.isnan(numbers))
    levels, first = np.unique(numbers[known], return_index=True)
    if len(levels) > len(_DIAL_SHARES):
        first = first[
            np.searchsorted(
                levels, np.unique(np.quantile(numbers[known], _DIAL_SHARES, method="nearest"))
            )
        ]
    return known[first]
