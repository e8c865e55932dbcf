"""Learning a monitor: leave out anomalies, fit, and let labels tune the detector and limit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from runout.decide import Costs
from runout.monitoring.faults import Fault, find_faults, rows_of
from runout.monitoring.fitting import (
    MonitorFit,
    MonitorSettings,
    fit_monitor,
    folds_of,
    require_enough,
)
from runout.monitoring.members import CATALOGUE, choose_detectors
from runout.monitoring.modes import learn_modes
from runout.monitoring.monitor import MonitorOutput
from runout.monitoring.search import find_anomalies, without_anomalies
from runout.questions.anomaly._data import AnomalyDataset, may_hold_anomalies
from runout.questions.anomaly._events import episodes
from runout.questions.anomaly._failures import near_failures
from runout.questions.anomaly._performance import costs_of
from runout.questions.anomaly.spec import AnomalySpec
from runout.validation.cross_validation import Learner, cross_validate
from runout.validation.metrics import ranking, values_of
from runout.validation.splits import plain_folds
from runout.validation.splitter import Splitter

_COMBINED = "combined"

_LOWEST_FACTOR = 0.25
_MOST_FALSE_ALARMS = 0.1  # unless costs ask for more
_LEAST_GAIN = 0.05  # of the loss at the limit as it stands


@dataclass(frozen=True)
class TunedMonitor:
    learned: MonitorFit
    held_out: MonitorOutput
    found: np.ndarray | None  # a mask of the anomalies, if they were looked for
    was_searched: bool
    factor: float = 1.0  # by which labels moved the limit
    precisions: dict[str, float] | None = None  # each candidate's, where labels had a say
    faults: tuple[Fault, ...] = ()  # that were set aside in data given as normal

    def with_faults(self, earlier: tuple[Fault, ...]) -> "TunedMonitor":
        """With those that the normal-behaviour models set aside."""
        if not (faults := (*earlier, *self.learned.faults)):
            return self
        found = rows_of(faults, len(self.learned.data)) | (self.learned.data.labels == 1)
        return replace(
            self, faults=faults, found=found if self.found is None else found | self.found
        )


@dataclass(frozen=True)
class MonitorLearner(Learner):
    spec: AnomalySpec
    dataset: AnomalyDataset
    stage = ""  # the folds inside report their own progress

    def fit(self, train: np.ndarray) -> TunedMonitor:
        spec, given, options = self.spec, self.dataset.given, self.dataset.options
        data = given.only(_mask(train, len(given)))
        bad, is_unsure = data.labels == 1, may_hold_anomalies(spec, data.labels)
        healthy = ~(bad | near_failures(data, self.dataset.horizon))
        require_enough(data, int(healthy.sum()))
        names = choose_detectors(data.shape, spec.models)
        rules = spec.rate, spec.persistence, spec.hysteresis
        settings = MonitorSettings(names, *rules, spec.seed, options)
        modes = learn_modes(data, healthy, options.settings, is_sure=not is_unsure)
        require_enough(data, int(np.sum(modes.of(data) >= 0)))
        found = None
        faults: tuple[Fault, ...] = ()
        if is_unsure:
            sure = data.labels == 0 if spec.target else bad
            found = find_anomalies(data, healthy, sure, modes, settings) | bad
        elif data.shape in ("rows", "stream") and not options.settings:
            # Without settings, sensors that fail together would foretell each other.
            faults = tuple(
                find_faults(data, healthy, modes, [*options.trusted, *options.deadbands])
            )
        if faults:
            found = rows_of(faults, len(data)) | bad
            modes = learn_modes(data, healthy & ~found, (), is_sure=True)
        normal = without_anomalies(data, healthy, bad if found is None else found)
        if not bad.any():
            learned = fit_monitor(data, normal, modes, settings).calibrated(settings)
            return TunedMonitor(learned, learned.held_out, found, is_unsure).with_faults(faults)

        tried = names if spec.models else tuple(CATALOGUE[data.shape])
        fitted = fit_monitor(data, normal, modes, replace(settings, detectors=tried))
        choices = {_COMBINED: names} | {name: (name,) for name in tried if len(tried) > 1}
        candidates = {
            name: fitted.calibrated(replace(settings, detectors=own))
            for name, own in choices.items()
        }
        tuner = LabelTuner(candidates, bad, normal, costs_of(spec), spec.false_alarm_rate is None)
        name, factor = tuner.fit(np.arange(len(data)))
        learned = candidates[name].with_limit(factor)
        held_out = tuner.held_out(spec.seed)
        tuned = TunedMonitor(learned, held_out, found, is_unsure, factor, tuner.precisions())
        return tuned.with_faults(faults)


def _mask(rows: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(rows, minlength=count) > 0


@dataclass(frozen=True)
class LabelTuner(Learner):
    """Chooses a candidate and its limit by their held-out scores of the labelled rows."""

    candidates: Mapping[str, MonitorFit]
    bad: np.ndarray
    good: np.ndarray
    costs: Costs | None
    may_lower: bool  # not where the user has asked for a rate
    stage = ""

    def precisions(self, among: np.ndarray | bool = True) -> dict[str, float]:
        """Each candidate's average precision."""
        rows = np.flatnonzero(among & (self.bad | self.good))
        bad = self.bad[rows]
        cards = {name: ranking(bad, fit.scores[rows]) for name, fit in self.candidates.items()}
        return {n: values_of(card, len(rows))["average_precision"] for n, card in cards.items()}

    def fit(self, train: np.ndarray) -> tuple[str, float]:
        """The detector and the factor on its limit."""
        data, among = self.candidates[_COMBINED].data, _mask(train, len(self.bad))
        count = len(episodes(data, self.bad & among)[0])
        if not count or not (self.good & among).any():
            return _COMBINED, 1.0
        precisions = self.precisions(among)
        best = max(precisions, key=precisions.__getitem__)
        # The best of several on a few labels is partly luck, and the next fault may be another.
        name = best if precisions[best] > precisions[_COMBINED] + 0.3 / count**0.5 else _COMBINED
        scores = self.candidates[name].scores
        return name, self._factor(np.sort(scores[self.bad & among]), scores[self.good & among])

    def _factor(self, bad: np.ndarray, good: np.ndarray) -> float:
        good = np.sort(good)
        lowest = _LOWEST_FACTOR if self.may_lower else 1.0
        if not self.costs:
            lowest = max(lowest, min(float(np.quantile(good, 1 - _MOST_FALSE_ALARMS)), 1.0))
        # Halfway, in ratio, from each abnormal score down to the next normal one.
        below = np.append(lowest, good)[np.searchsorted(good, bad)].clip(lowest)
        limits = np.concatenate([[1.0], np.sqrt(bad.clip(lowest) * below)])
        missed: np.ndarray = np.searchsorted(bad, limits, side="right")
        false = len(good) - np.searchsorted(good, limits, side="right")
        if self.costs:
            losses = missed * self.costs.miss + false * self.costs.false_alarm
        else:
            losses = (missed + false) / (2 * len(bad) - missed + false)  # 1 - F1
        best = int(losses.argmin())
        return float(limits[best]) if losses[best] < (1 - _LEAST_GAIN) * losses[0] else 1.0

    def predict(self, fitted: tuple[str, float], rows: np.ndarray) -> tuple[np.ndarray, ...]:
        name, factor = fitted
        output = self.candidates[name].with_limit(factor).held_out
        return output.score[rows], output.kind[rows]

    def held_out(self, seed: int) -> MonitorOutput:
        """Scores and kinds of alarm, each fold's tuned by the labels of the others alone."""
        combined = self.candidates[_COMBINED]
        data, folds = combined.data, folds_of(combined.data, seed)
        for first, last in zip(*episodes(data, self.bad), strict=True):
            folds[first : last + 1] = folds[first]
        run = cross_validate(self, Splitter(folds=plain_folds(np.arange(len(data)), folds)))
        score, kind = (run.in_row_order(list(each)) for each in zip(*run.outputs, strict=True))
        return MonitorOutput(score, kind, combined.modes.of(data))
