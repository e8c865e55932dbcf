"""``runout anomaly``: learn what is normal, set a limit, and report the alarms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runout.data.content import Page
from runout.data.parallel import report_progress
from runout.pipeline.attachments.charts import fault_counts
from runout.pipeline.question import Evaluation, Question
from runout.questions.anomaly._analysis import AlarmAnalysis
from runout.questions.anomaly._data import AnomalyDataset, read_dataset
from runout.questions.anomaly._learning import MonitorLearner
from runout.questions.anomaly._page import build_page
from runout.questions.anomaly._performance import clusters
from runout.questions.anomaly._tables import result_tables
from runout.questions.anomaly.model import AnomalyModel
from runout.questions.anomaly.spec import AnomalySpec
from runout.schema.status import InputChecks
from runout.validation.cross_validation import OutOfFold
from runout.validation.metrics import means
from runout.validation.resampling import estimate
from runout.validation.splitter import NO_ROWS, Fold, Splitter


@dataclass(frozen=True, kw_only=True)
class AnomalyEvaluation(Evaluation):
    analysis: AlarmAnalysis


class Anomaly(Question[AnomalySpec, AnomalyDataset]):
    def prepare(self) -> AnomalyDataset:
        return read_dataset(self.spec)

    def plan(self, data: AnomalyDataset) -> Splitter:
        """One fit. Its folds depend on the modes and anomalies that the learner finds."""
        return Splitter(refits=(Fold(np.flatnonzero(data.fitted), NO_ROWS),))

    def learner(self, data: AnomalyDataset, splitter: Splitter) -> MonitorLearner:
        return MonitorLearner(self.spec, data)

    def evaluate(self, data: AnomalyDataset, held_out: OutOfFold) -> AnomalyEvaluation:
        report_progress("Scoring")
        spec, analysis = self.spec, AlarmAnalysis(self.spec, data, held_out.saved)
        shown, judged, performance = analysis.shown, analysis.judged, analysis.performance
        alarm_rate = means(alarm_rate=shown.alarm[judged] * 1.0)
        metrics = estimate([alarm_rate], clusters(shown.data)[judged], spec.seed)
        learned_from = data.given.sample.only(held_out.splitter.final.train)
        checks = None if spec.images else InputChecks.learn(learned_from)
        return AnomalyEvaluation(
            judgement=analysis.judgement,
            metrics=metrics | (performance.metrics if performance else {}),
            baselines=performance.baselines
            if performance
            else {"normal_data": {"alarm_rate": spec.rate}},
            decision=_decision(analysis),
            drivers=[{"source": source, "share": share} for source, share in analysis.drivers],
            findings=analysis.findings,
            tables=result_tables(analysis, checks),
            model=AnomalyModel(data.schema, shown.monitor),
            # An odd picture is an alarm, not a drift.
            training_inputs=None if spec.images else learned_from,
            input_checks=checks,
            analysis=analysis,
        )

    def summary(self, evaluation: AnomalyEvaluation) -> dict[str, Any]:
        analysis = evaluation.analysis
        learned, shown, performance = analysis.learned, analysis.shown, analysis.performance
        return {
            **({"bearing_faults": fault_counts(shown.data.files)} if self.spec.bearing else {}),
            "shape": learned.data.shape,
            "sensors": learned.data.names,
            "detectors": analysis.detectors,
            "modes": [name for name in learned.modes.names if name],
            "rows_learned": int(learned.normal.sum()),
            "rows_judged": int(analysis.judged.sum()),
            "rows_in_alarm": int(np.sum(shown.alarm & analysis.judged)),
            "anomalies_found": None if analysis.found is None else int(analysis.found.sum()),
            "alarm_events": len(analysis.events),
            "settings": analysis.dataset.options.settings,
            "unwatched_sensors": analysis.unwatched,
            "failures": analysis.warnings and analysis.warnings.figures,
            "failures_at_random": analysis.warnings and analysis.warnings.at_random,
            "change_points": len(analysis.changes),
            "labelled_events": (performance and performance.events) or None,
            "average_precision_by_detector": analysis.tuned.precisions,
            "verdict": analysis.judgement,
        }

    def report(self, evaluation: AnomalyEvaluation) -> Page:
        return build_page(evaluation.analysis, evaluation.tables)


def _decision(analysis: AlarmAnalysis) -> dict[str, Any]:
    spec = analysis.spec
    decision = {
        "threshold": 1.0,
        "false_alarm_rate": analysis.expected_rate,
        "held_out_false_alarm_rate": np.mean(analysis.normal_scores > 1),
        "limit_moved_by_labels": analysis.tuned.factor,
    }
    if analysis.shown.data.is_stream:
        decision |= {"persistence": spec.persistence, "hysteresis": spec.hysteresis}
    return decision


QUESTION = Anomaly
