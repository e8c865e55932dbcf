"""The monitor applied to the data: everything that the result and the report are made from."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from runout.data.findings import Finding
from runout.monitoring.members import EXPECTED
from runout.monitoring.sensitivity import Sensitivity, measure_sensitivity
from runout.questions.anomaly._data import AnomalyDataset
from runout.questions.anomaly._events import AlarmEvent, find_events, with_other_machines
from runout.questions.anomaly._failures import Warnings, warnings_of
from runout.questions.anomaly._findings import (
    failure_findings,
    fault_findings,
    training_findings,
    unwatched_findings,
)
from runout.questions.anomaly._learning import TunedMonitor
from runout.questions.anomaly._performance import AlarmPerformance, alarm_performance, costs_of
from runout.questions.anomaly._scored import ScoredData, scoring_findings
from runout.questions.anomaly.spec import AnomalySpec
from runout.series.changes import ChangePoint, change_points

_USUAL_ROWS = 20_000
_MOST_CELLS, _MOST_SENSORS = 5_000_000, 8  # of larger data, only the most blamed are searched


class AlarmAnalysis:
    """``shown`` is what the report is about: the file to check, or else the given data."""

    def __init__(self, spec: AnomalySpec, dataset: AnomalyDataset, tuned: TunedMonitor) -> None:
        self.spec, self.dataset, self.tuned = spec, dataset, tuned
        self.learned, self.found = tuned.learned, tuned.found
        monitor, learning = tuned.learned.monitor, dataset.learning
        held_out = dataset.fitted, tuned.held_out
        self.given = ScoredData.of(monitor, dataset.given, held_out, keeps_deviations=True)
        self.shown = self.given
        self.judged = learning if learning.all() else ~learning  # a mask of the shown rows
        if dataset.check is not None:
            self.shown = ScoredData.of(monitor, dataset.check, keeps_deviations=True)
            self.judged = np.ones(len(dataset.check), dtype=bool)
        self.labels = self.shown.data.labels
        self.performance, notes = self._performance()
        self.judgement = self.performance.judgement if self.performance else None
        self.findings = (
            *fault_findings(self.learned.data, tuned.faults),
            *unwatched_findings(self.unwatched),
            *scoring_findings(self.shown),
            *failure_findings(self.learned.data, dataset.horizon),
            *training_findings(self.learned, spec.rate, was_searched=tuned.was_searched),
            *notes,
            *dataset.findings,
        )

    def _performance(self) -> tuple[AlarmPerformance | None, list[Finding]]:
        """On the labels of the judged rows, or else on those of the learning rows."""
        data, score = self.shown.data.only(self.judged), self.shown.output.score[self.judged]
        if np.isnan(data.labels).all():
            data, score = self.learned.data, self.tuned.held_out.score
        if np.isnan(data.labels).all():
            return None, []
        notes = []
        if not (data.labels == 0).any():
            data = replace(data, labels=np.nan_to_num(data.labels))
            message = (
                "No row is labelled normal, so all unlabelled ones count as normal in the figures. "
                "Some false alarms may be anomalies that were never labelled."
            )
            notes.append(Finding("only_bad_labels", message))
        return alarm_performance(data, score, costs_of(self.spec), self.spec.seed), notes

    @cached_property
    def changes(self) -> list[ChangePoint]:
        """Steps in what each sensor's expected value leaves over."""
        data, own, known = self.shown.data, self.shown.deviations, self.given.deviations
        if own is None or known is None:
            return []
        rows = np.flatnonzero(self.dataset.fitted)[self.learned.normal][-_USUAL_ROWS:]
        columns = np.arange(len(data.names))
        if own.size > _MOST_CELLS:
            columns = np.argsort(-self.shown.blame.shares.sum(axis=0))[:_MOST_SENSORS]
        usual = np.nan_to_num(known[np.ix_(rows, columns)]).astype(float)
        scale = np.where(usual.any(axis=0), usual.std(axis=0) + 1e-300, np.inf)
        scaled = (np.nan_to_num(own[:, columns]) / scale).clip(-1e4, 1e4)
        starts = data.starts | (np.diff(self.shown.output.mode, prepend=0) != 0)
        found = change_points(scaled, starts, usual / scale, self.given.data.take(rows).starts)
        return [replace(change, column=int(columns[change.column])) for change in found]

    @cached_property
    def sensitivities(self) -> list[Sensitivity | None]:
        """Per mode."""
        return [measure_sensitivity(fit) for fit in self.learned.fits]

    @cached_property
    def unwatched(self) -> tuple[str, ...]:
        """In the commonest mode, the sensors in which only a huge shift would be caught."""
        own = self.sensitivities[np.argmax([len(fit.data) for fit in self.learned.fits])]
        return (
            tuple(self.learned.data.names[k] for k in own.columns[own.is_unwatched]) if own else ()
        )

    @cached_property
    def warnings(self) -> Warnings | None:
        """The judged readings against the failure log."""
        if not self.shown.data.failures:
            return None
        judged, reasons = self.judged, self.shown.frame()["reason_1"]
        data, alarm = self.shown.data.only(judged), self.shown.alarm[judged]
        return warnings_of(
            data, alarm, reasons.filter(judged), self.dataset.horizon, self.spec.seed
        )

    @property
    def has_new_data(self) -> bool:
        return self.dataset.check is not None or not self.dataset.learning.all()

    @cached_property
    def events(self) -> list[AlarmEvent]:
        return with_other_machines(
            self.shown, find_events(self.shown, self.shown.alarm & self.judged)
        )

    @cached_property
    def ranked_events(self) -> list[AlarmEvent]:
        """The gravest first: long, high and of one machine."""

        def gravity(event: AlarmEvent) -> float:
            return event.size**0.5 * np.log(1.5 * event.score) / (2 if event.is_fleet_wide else 1)

        return sorted(self.events, key=gravity, reverse=True)

    @property
    def detectors(self) -> list[str]:
        monitor = self.shown.monitor
        own = [EXPECTED for each in monitor.ensembles if each.has_sensor_limits]
        return list(dict.fromkeys([*own, *(member.name for member in monitor.members)]))

    @property
    def normal_scores(self) -> np.ndarray:
        """The held-out scores that the limits were set on."""
        return np.concatenate([fit.scores[fit.normal] for fit in self.learned.fits])

    @property
    def expected_rate(self) -> float:
        return float(np.mean(self.normal_scores > 1)) if self.tuned.factor != 1 else self.spec.rate

    @cached_property
    def drivers(self) -> list[tuple[str, float]]:
        """Each source's share of the blame for the alarms."""
        blame, rows = self.shown.blame, self.judged[self.shown.alarm]
        weights = np.log1p(self.shown.output.score[self.shown.alarm][rows])
        totals = weights @ blame.shares[rows]
        ranked = np.argsort(-totals, kind="stable")
        return [(blame.sources[k], float(totals[k] / totals.sum())) for k in ranked if totals[k]]
