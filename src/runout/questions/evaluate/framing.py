"""``runout evaluate``: baselines, metrics and a decision for predictions made anywhere."""

from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.content import KeyFigure, Page, Section
from runout.data.durations import seconds
from runout.data.errors import InputError
from runout.data.fleet import time_as_numbers
from runout.data.formatting import duration, number
from runout.decide import PolicyConstraints, Predictions, ThresholdPolicy, learn_policy
from runout.models import fit_blend, probabilities
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.model import load
from runout.pipeline.result import Result
from runout.questions.evaluate._claims import Claims, read_claims
from runout.questions.evaluate._kept import Kept
from runout.questions.evaluate._outcomes import claims_of_model
from runout.questions.evaluate.spec import EvaluateSpec
from runout.report.sections.decision import action_words, decision_blocks
from runout.report.sections.skill import claim, gain_words, key_figures, placed, skill_blocks
from runout.store.files import plain
from runout.validation.baselines import baseline_predictions
from runout.validation.events import count_events
from runout.validation.metrics import confusion
from runout.validation.performance import Performance
from runout.validation.resampling import clusters_of
from runout.validation.splits import assign_folds, leave_fold_out

_FOLDS = 5
_YEAR = 365.25 * 86400
_METHOD = (
    "The predictions are taken as they are: whether the model that made them had seen these rows "
    "cannot be told from here. For the verdict, scores are calibrated and thresholds chosen on "
    "other "
    "rows than those they are judged on. Intervals resample whole groups or machines, or else "
    "stretches of time."
)


def answer(spec: EvaluateSpec) -> Result:
    """Judge predictions that were made anywhere, or hold a saved model to its promise."""
    if spec.model is None:
        return _judge(spec, read_claims(spec))[0]
    promise = load(spec.model).promise or ExpectedMetrics({})
    settled, claims = claims_of_model(spec, promise)
    result, record = _judge(settled, claims)
    kept = Kept.of(promise, record, claims.machines)
    page = replace(kept.heading(result.page), command=spec.command())
    return replace(result, spec=spec, page=page, summary={"promise": plain(kept), **result.summary})


def _judge(spec: EvaluateSpec, claims: Claims) -> tuple[Result, Performance]:
    aim, y, rows = claims.aim, claims.y, np.arange(len(claims.y))
    time = None if claims.time is None else time_as_numbers(claims.time)
    # One machine's latest outcome says nothing of the next row's machine.
    in_line = time if claims.machines is None or claims.machines.max() == len(y) else None
    policy = _policy(claims, rows)
    trivial = baseline_predictions(y, aim.classes, [(rows, rows)], in_line)
    clusters = clusters_of(
        claims.groups, time if len(np.unique(claims.groups)) in (1, len(y)) else None
    )
    outlook = _as_acted(claims, claims.outlook.decided(aim, policy))
    record = Performance(aim, y, outlook, trivial, clusters, spec.seed, claims.is_probability)
    honest = (
        replace(record, outlook=_as_acted(claims, _cross_fitted(claims, spec.seed)))
        if policy and not claims.is_call
        else record
    )
    judgement, decision, events = (
        honest.judgement,
        record.decision(policy),
        _events(spec, claims, outlook),
    )

    is_chosen_here = honest is not record and spec.threshold is None
    chosen = "It was chosen on these same rows, which flatters it a little." * is_chosen_here
    action = "Do not rely on these predictions." if judgement.verdict == "no signal" else ""
    sections = [
        Section("The operating point", decision_blocks(record, decision, chosen)),
        Section("Against the baselines", skill_blocks(record, *placed(rows, time))),
        Section("Found in the data", claims.findings),
        Section("How it was judged", [_METHOD]),
    ]
    page = Page(
        title=f"Evaluation: {', '.join(spec.score)} against {aim.target.name}",
        answer=f"The model {claim(record)}.",
        verdict=judgement.verdict,
        verdict_note=f"It {gain_words(judgement)}.",
        action=action
        or (action_words(record, decision) if decision and not claims.is_call else ""),
        figures=[*_event_figures(events), *key_figures(record, "Rows")],
        sections=[section for section in sections if section.blocks],
        command=spec.command(),
    )
    summary = {"target": aim.target, "rows": len(y), "verdict": judgement, "events": events}
    if aim.classes:
        summary["confusion"] = confusion(y, outlook.prediction, aim.classes)
    if is_chosen_here:
        summary["metrics_cross_validated"] = honest.metrics
    figures = {"metrics": record.metrics, "baselines": record.baselines, "decision": decision}
    result = Result(spec, page, findings=claims.findings, summary=plain(summary), **plain(figures))
    return result, record


def _as_acted(claims: Claims, outlook: Predictions) -> Predictions:
    return outlook if claims.actions is None else replace(outlook, action=claims.actions)


def _policy(claims: Claims, rows: np.ndarray) -> ThresholdPolicy | None:
    aim, risk = claims.aim, claims.outlook.risk
    if risk is None:
        return None
    demands = PolicyConstraints(threshold=0.5) if claims.is_call else aim.demands
    return learn_policy(
        risk[rows], aim.is_bad(claims.y[rows]), aim.costs, demands, calibrated=False
    )


def _cross_fitted(claims: Claims, seed: int) -> Predictions:
    """Each row with the threshold and the calibration that the other folds give."""
    aim, given, rows = claims.aim, claims.outlook, np.arange(len(claims.y))
    groups = claims.groups if len(np.unique(claims.groups)) >= _FOLDS else rows
    splits, parts = leave_fold_out(rows, assign_folds(claims.y, groups, _FOLDS, seed)), []
    scores = _as_log_odds(given, aim.classes)[:, None]
    for train, held in splits:
        blend = fit_blend(scores[train], claims.y[train], aim.classes)
        part = given.only(held).decided(aim, _policy(claims, train))
        parts.append(replace(part, probabilities=probabilities(blend.output(scores[held]))))
    return Predictions.joined(parts).only(np.concatenate([held for _, held in splits]).argsort())


def _as_log_odds(outlook: Predictions, classes: int) -> np.ndarray:
    """Rows x outputs. A score on a scale of its own goes by its rank."""
    each = outlook.probabilities
    if each is None:
        _, place, counts = np.unique(outlook.output[:, 0], return_inverse=True, return_counts=True)
        share = (counts.cumsum() - counts / 2)[place] / len(place)
        each = np.column_stack([1 - share, share])
    logs = np.log(each.clip(1e-4))
    return logs if classes > 2 else logs[:, 1:] - logs[:, :1]


def _events(spec: EvaluateSpec, claims: Claims, outlook: Predictions) -> dict[str, Any] | None:
    if claims.machines is None or claims.time is None or outlook.alarm is None:
        return None
    if claims.machines.max() == len(claims.y):
        return None  # a row per unit, with no history to follow
    is_dated = claims.time.dtype.is_temporal()
    if spec.horizon and not is_dated:
        raise InputError(f"--horizon needs dates, and '{claims.time.name}' holds plain numbers.")
    horizon = seconds(spec.horizon) if spec.horizon else None
    events = count_events(
        claims.machines,
        time_as_numbers(claims.time),
        claims.aim.is_bad(claims.y),
        outlook.alarm,
        horizon,
    )
    return {
        "failures": len(events.lead_times),
        "caught": events.caught,
        "median_lead_time": np.nanmedian(events.lead_times) if events.caught else None,
        "time_unit": "s" if is_dated else claims.time.name,
        "false_alarms": events.false_alarms,
        "false_alarms_per_machine_year": _YEAR * events.false_alarms / events.exposure
        if is_dated and events.exposure
        else None,
    }


def _event_figures(events: dict[str, Any] | None) -> list[KeyFigure]:
    if events is None:
        return []
    lead, yearly = events["median_lead_time"], events["false_alarms_per_machine_year"]
    ahead = (
        ""
        if lead is None
        else f"typically {duration(lead) if events['time_unit'] == 's' else number(lead)} ahead"
    )
    return [
        KeyFigure("Failures caught", f"{events['caught']:,} of {events['failures']:,}", ahead),
        KeyFigure(
            "False alarms",
            f"{events['false_alarms']:,}",
            "" if yearly is None else f"{number(yearly)} per machine-year",
        ),
    ]
