"""From a case to everything that the result and the report say."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.data.findings import Finding
from runout.data.parallel import report_progress
from runout.decide import Costs
from runout.questions.anomaly._case import Case, Labelled, presumed
from runout.questions.anomaly._doubts import doubts
from runout.questions.anomaly._events import Event, find_events
from runout.questions.anomaly._judge import Marks, mark
from runout.questions.anomaly._learn import Learned, Settings, learn, require_enough
from runout.questions.anomaly._modes import learn_modes
from runout.questions.anomaly._monitor import Readout
from runout.questions.anomaly._panel import CATALOGUE, choose_detectors
from runout.questions.anomaly._scored import Scored, cautions
from runout.questions.anomaly._search import search, spared
from runout.questions.anomaly._steer import COMBINED, Steering
from runout.questions.anomaly.spec import AnomalySpec


@dataclass(frozen=True)
class Choice:
    factor: float = 1.0  # by which labels moved the limit
    precisions: dict[str, float] | None = None  # each candidate's, where labels had a say


@dataclass(frozen=True)
class Outcome:
    spec: AnomalySpec
    case: Case
    learned: Learned
    choice: Choice
    found: np.ndarray | None  # of the learning rows: the anomalies, if they were looked for
    given: Scored  # held out wherever it was learned from
    shown: Scored  # what the report is about: the file to check, or else the given one
    judged: np.ndarray  # a mask of those rows
    labels: np.ndarray  # of those rows
    marks: Marks | None
    findings: tuple[Finding, ...]

    @property
    def has_new_data(self) -> bool:
        return self.case.check is not None or not self.case.learning.all()

    @cached_property
    def events(self) -> list[Event]:
        return find_events(self.shown, self.shown.alarm & self.judged)

    @cached_property
    def ranked_events(self) -> list[Event]:
        """The gravest first: long and high."""
        return sorted(self.events, key=lambda event: -event.size * np.log(1.5 * event.score))

    @property
    def detectors(self) -> list[str]:
        watches = self.learned.monitor.watches
        return list(dict.fromkeys(part.name for watch in watches for part in watch.parts))

    @property
    def normal_scores(self) -> np.ndarray:
        """The held-out scores that the limits were set on."""
        return np.concatenate([trial.scores[trial.normal] for trial in self.learned.trials])

    @property
    def expected_rate(self) -> float:
        return float(np.mean(self.normal_scores > 1)) if self.choice.factor != 1 else self.spec.rate

    @cached_property
    def drivers(self) -> list[tuple[str, float]]:
        """Each source's share of the blame for the alarms."""
        blame, rows = self.shown.blame, self.judged[self.shown.alarm]
        weights = np.log1p(self.shown.readout.score[self.shown.alarm][rows])
        totals = weights @ blame.shares[rows]
        ranked = np.argsort(-totals, kind="stable")
        return [(blame.sources[k], float(totals[k] / totals.sum())) for k in ranked if totals[k]]


def work_out(spec: AnomalySpec, case: Case) -> Outcome:
    costs = None
    if spec.cost_miss and spec.cost_false_alarm:
        costs = Costs(spec.cost_miss, spec.cost_false_alarm, None)
    require_enough(case.given.sheet, int(np.sum(case.learning & (case.given.labels != 1))))
    base = case.given.only(case.learning)
    learned, choice, found, held_out = _learn(spec, base, costs)
    monitor = learned.monitor

    report_progress("Scoring")
    readout = held_out
    if not case.learning.all():
        readout = monitor.read(case.given.sheet)
        readout.score[case.learning], readout.kind[case.learning] = held_out.score, held_out.kind
    given = shown = Scored.of(monitor, case.given.sheet, readout)
    truth, judged = case.given, case.learning if case.learning.all() else ~case.learning
    if case.check:
        truth, judged = case.check, np.ones(len(case.check.sheet), dtype=bool)
        shown = Scored.of(monitor, truth.sheet, monitor.read(truth.sheet))

    marks = None
    notes: list[Finding] = []
    for known, score in ((truth.only(judged), shown.readout.score[judged]), (base, held_out.score)):
        if marks is None and not np.isnan(known.labels).all():
            known, notes = presumed(known)
            marks = mark(known, score, costs, spec.seed)
    findings = (
        *cautions(monitor, shown),
        *doubts(learned, spec.rate, was_searched=found is not None),
        *notes,
        *case.findings,
    )
    return Outcome(
        spec, case, learned, choice, found, given, shown, judged, truth.labels, marks, findings
    )


def _learn(
    spec: AnomalySpec, base: Labelled, costs: Costs | None
) -> tuple[Learned, Choice, np.ndarray | None, Readout]:
    sheet, bad, sure = base.sheet, base.labels == 1, base.labels == 0
    settings = Settings(spec.rate, spec.persistence, spec.hysteresis, spec.seed)
    names = choose_detectors(sheet.shape, spec.models)
    is_unsure = spec.unlabelled or spec.clean or (bad.any() and not (bad | sure).all())
    modes = learn_modes(sheet, ~bad, is_sure=not is_unsure)
    require_enough(sheet, int(np.sum(modes.of(sheet) >= 0)))
    found = None
    if is_unsure:
        found = search(sheet, ~bad, sure if spec.target else bad, modes, names, settings) | bad
    normal = spared(sheet, ~bad, bad if found is None else found)
    if not bad.any():
        learned = learn(sheet, normal, modes, names, settings).gauged(names, settings)
        return learned, Choice(), found, learned.held_out

    tried = names if spec.models else tuple(CATALOGUE[sheet.shape])
    fitted = learn(sheet, normal, modes, tried, settings)
    options = {COMBINED: names} | {name: (name,) for name in tried if len(tried) > 1}
    candidates = {name: fitted.gauged(parts, settings) for name, parts in options.items()}
    steering = Steering(candidates, bad, normal, costs, spec.false_alarm_rate is None)
    everywhere = np.ones(len(sheet), dtype=bool)
    name, factor = steering.choice(everywhere)
    learned = candidates[name].with_limit(factor)
    score, kind = steering.held_out(spec.seed)
    choice = Choice(factor, steering.precisions(everywhere))
    return learned, choice, found, replace(learned.held_out, score=score, kind=kind)
