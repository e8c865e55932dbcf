"""The monitor applied to the data: everything that the result and the report are made from."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from runout.data.findings import Finding
from runout.monitoring.monitor import NormalBands
from runout.questions.anomaly._data import AnomalyDataset
from runout.questions.anomaly._findings import fault_findings, training_findings
from runout.questions.anomaly._learning import TunedMonitor
from runout.questions.anomaly._performance import AlarmPerformance, alarm_performance, costs_of
from runout.questions.anomaly._scored import AlarmEvent, ScoredData, find_events, scoring_findings
from runout.questions.anomaly.spec import AnomalySpec
from runout.series.changes import ChangePoint, change_points


class AlarmAnalysis:
    """``shown`` is what the report is about: the file to check, or else the given data."""

    def __init__(self, spec: AnomalySpec, dataset: AnomalyDataset, tuned: TunedMonitor) -> None:
        self.spec, self.dataset, self.tuned = spec, dataset, tuned
        self.learned, self.found = tuned.learned, tuned.found
        monitor, learning, output = tuned.learned.monitor, dataset.learning, tuned.held_out
        if not learning.all():
            output = monitor.predict(dataset.given)
            output.score[learning] = tuned.held_out.score
            output.kind[learning] = tuned.held_out.kind
        self.given = self.shown = ScoredData.of(monitor, dataset.given, output)
        self.judged = learning if learning.all() else ~learning  # a mask of the shown rows
        if dataset.check is not None:
            self.shown = ScoredData.of(monitor, dataset.check)
            self.judged = np.ones(len(dataset.check), dtype=bool)
        self.labels = self.shown.data.labels
        self.performance, notes = self._performance()
        self.judgement = self.performance.judgement if self.performance else None
        was_searched = self.found is not None and not tuned.faults
        self.findings = (
            *fault_findings(self.learned.data, tuned.faults),
            *scoring_findings(self.shown),
            *training_findings(self.learned, spec.rate, was_searched=was_searched),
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
    def levels(self) -> NormalBands:
        return NormalBands.of(self.shown.monitor, self.shown.data)

    @cached_property
    def changes(self) -> list[ChangePoint]:
        if not (data := self.shown.data).is_stream:
            return []
        normal, levels = self.learned.data.only(self.learned.normal), self.levels
        usual = NormalBands.of(self.shown.monitor, normal)
        return change_points(levels.scaled(data), levels.starts, usual.scaled(normal), usual.starts)

    @property
    def has_new_data(self) -> bool:
        return self.dataset.check is not None or not self.dataset.learning.all()

    @cached_property
    def events(self) -> list[AlarmEvent]:
        return find_events(self.shown, self.shown.alarm & self.judged)

    @cached_property
    def ranked_events(self) -> list[AlarmEvent]:
        """The gravest first: long and high."""
        return sorted(self.events, key=lambda event: -event.size * np.log(1.5 * event.score))

    @property
    def detectors(self) -> list[str]:
        return list(dict.fromkeys(member.name for member in self.shown.monitor.members))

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
