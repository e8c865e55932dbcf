"""Remaining life learned from units that ran to failure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.data.parallel import cluster_map, report_progress, single_threaded_blas
from runout.explain import rank_drivers
from runout.features.wear import wear_lookback
from runout.models import fit_function
from runout.models.networks import CELLS
from runout.pipeline.lives import FleetLives, LifeSchema
from runout.pipeline.result import Result
from runout.questions.life._backtest import FEWEST_FAILURES, fleet_law, folds_of, run_backtest
from runout.questions.life._costs import prices_of
from runout.questions.life._data import open_records
from runout.questions.life._evidence import Evidence, held_out_table, terms_of
from runout.questions.life._forecast import Forecast
from runout.questions.life._forecasters import Learned, Panel, blended
from runout.questions.life._learning import FEW_FAILURES, GENERATED, Training, choose_members, weigh
from runout.questions.life._page_method import history_blocks
from runout.questions.life._result import result_of
from runout.questions.life.model import LifeModel
from runout.questions.life.spec import LifeSpec
from runout.series.regimes import discrete_levels, variance_explained
from runout.survival import (
    LifeHistories,
    SensorFusion,
    learn_error_quantiles,
    learn_fusion,
    prognostic_scores,
    wear_onsets,
)

_MOST_JUDGED = 30_000
_EXPLAINED_PER_FOLD = 80
_REFITS = 2
_SHIFT = 0.1  # of a typical life
_WEARS_THROUGHOUT = 0.85


def answer(spec: LifeSpec) -> Result:
    intake, records = open_records(spec)
    lives, unit = records.lives, intake.calendar.unit
    failures = _check_failures(lives)
    physical = len(intake.sensors) if intake.indicator else None
    typical = float(np.median(lives.end[lives.failed]))
    horizon = intake.calendar.length(spec.horizon, "--horizon")
    with single_threaded_blas():
        fusion, _ = learn_fusion(lives, physical)
        wear = fusion.wear(fusion.signals(lives))
        onsets = wear_onsets(lives, wear)
        cap, findings = _cap(intake.calendar.length(spec.cap, "--cap"), lives, onsets, unit)
        members = choose_members(spec.models, failures, generate=spec.generate == "auto")
        lookback = wear_lookback(typical, lives.gap) if set(members) & set(CELLS) else None
        training = Training(members, cap, _SHIFT * typical, physical, lookback)
        folds, rows = folds_of(records, spec.seed), lives.checkpoints(_MOST_JUDGED)
        held, saved, outputs = _cross_fit(training, records, folds, rows, intake, spec.seed)

        report_progress("Judging")
        places = [np.flatnonzero(folds[lives.owner[rows]] == k) for k in range(len(held))]
        parts = [one.from_outputs(outputs[own]) for one, own in zip(held, places, strict=True)]
        forecast, law = Forecast.gathered(places, parts), fleet_law(lives)
        prices, assumed = prices_of(spec, law)
        terms = terms_of(law, prices, lives.gap, horizon)
        backtest = run_backtest(
            records, folds, rows, forecast, terms, cap, by_cost=not assumed, seed=spec.seed
        )
        model = LifeModel(intake, saved, terms, backtest.judgement.verdict)
        by_fold = [replace(model, forecaster=one) for one in held]
        predictions = held_out_table(records, by_fold, folds, rows, forecast)
        drivers = _drivers(held, lives, [rows[own] for own in places], spec.seed)

    summary = {
        "cap": cap,
        "regimes": len(fusion.regimes),
        **_members(training, saved, outputs, lives, rows),
        "indicators": _indicators(lives, intake.sources, fusion, wear),
    }
    why = (
        f"{counted(failures, 'history', 'histories')} end in failure and no threshold was given, "
        "so remaining life is learned from how the sensors changed before those failures."
    )
    evidence = Evidence(
        spec=spec,
        records=records,
        model=model,
        rows=rows,
        forecast=forecast,
        predictions=predictions,
        backtest=backtest,
        cap=cap,
        why_this_way=why,
        method=(),
        drivers=drivers,
        summary=summary,
        findings=(
            *findings,
            *_unnamed_settings(lives, intake),
            *records.findings,
            *saved.cautions(lives),
            *assumed,
        ),
    )
    return result_of(replace(evidence, method=history_blocks(evidence, wear, onsets)))


def _check_failures(lives: LifeHistories) -> int:
    is_followed = lives.failed & (np.diff(lives.offsets) > 2)
    if (count := int(is_followed.sum())) < FEWEST_FAILURES:
        raise InputError(
            f"Learning from histories needs {FEWEST_FAILURES} that end in failure after a few "
            f"readings, and of these {counted(len(lives), 'life', 'lives')} {count} do. Check --id "
            "and what marks a failure. Without failures, give --indicator and --fails-at; for a "
            "table with a row per unit, give --age."
        )
    return int(lives.failed.sum())


def _cap(
    given: float | None, lives: LifeHistories, onsets: np.ndarray, unit: str
) -> tuple[float, list[Finding]]:
    """Before wear begins the sensors cannot tell how long is left, so predictions stop there."""
    if given:
        return given, []
    ends, began = lives.end[lives.failed], onsets[lives.failed]
    typical = float(np.median(ends))
    lasting = float(np.median(np.where(np.isnan(began), ends, ends - began)))
    if lasting > _WEARS_THROUGHOUT * typical:
        message = "No stretch of sound life was found before wear, so predictions have no cap."
        return np.inf, [Finding("cap", message)]
    cap = float(f"{max(lasting, _SHIFT * typical):.3g}")
    message = (
        f"Wear typically begins {number(lasting)} {unit} before failure, so a prediction of "
        f"{number(cap)} means that or more. Intervals and the median are not capped; --cap sets it."
    )
    return cap, [Finding("cap", message)]


def _cross_fit(
    training: Training,
    records: FleetLives,
    folds: np.ndarray,
    rows: np.ndarray,
    intake: LifeSchema,
    seed: int,
) -> tuple[list[Learned], Learned, np.ndarray]:
    """Each fold's model, the model to save, and the members' held-out outputs for ``rows``."""
    lives, names, count = records.lives, np.array(records.names, object), folds.max() + 1
    fold_of, outputs = folds[lives.owner[rows]], np.empty((len(rows), len(training.members), 2))
    remaining, failed = lives.remaining[rows], lives.failed[lives.owner[rows]]
    # The folds' mean is as good as a refit, unless each lacks one of only a few failures.
    refits = _REFITS * bool(lives.failed.sum() < FEW_FAILURES or "similarity" in training.members)

    def fit(fold: int) -> tuple[Panel, np.ndarray]:
        seen, own = folds != fold, rows[fold_of == fold]
        panel = training.learn(lives.only(seen), names[seen].tolist(), seed + fold)
        return panel, panel.outputs(panel.features(lives, own)) if len(own) else outputs[:0]

    def tuned(panels: Sequence[Panel], without: int) -> Learned:
        known = fold_of != without
        capped = np.minimum(remaining[known & failed], training.cap)
        weights = weigh(training, outputs[known & failed], capped)
        log = blended(outputs[known], weights, training.cap, training.shift)[1]
        failures = int(lives.failed[folds != without].sum())
        errors = learn_error_quantiles(
            log, remaining[known], failed[known], failures, training.shift
        )
        return Learned(
            tuple(panels), weights, training.cap, errors, intake.sources, intake.calendar.unit
        )

    if "boosting" in training.members:
        fit_function("boosting")  # imported here, and not by several threads at once
    panels = []
    for fold, (panel, own) in enumerate(cluster_map(fit, range(count + refits), "Learning")):
        panels.append(panel)
        outputs[fold_of == fold] = own
    held = [tuned([panels[fold]], fold) for fold in range(count)]
    return held, tuned(panels[count:] or panels, -1), outputs


def _drivers(
    held: Sequence[Learned], lives: LifeHistories, rows: Sequence[np.ndarray], seed: int
) -> list[dict[str, Any]]:
    parts = [
        model.attribution(lives, sample_rows(own, _EXPLAINED_PER_FOLD, seed))
        for model, own in zip(held, rows, strict=True)
    ]
    return [
        {"source": d.source, "importance": d.importance, "share": d.share, "rank_by_fold": d.ranks}
        for d in rank_drivers(parts, ())
    ]


def _members(
    training: Training, saved: Learned, outputs: np.ndarray, lives: LifeHistories, rows: np.ndarray
) -> dict[str, Any]:
    judged = lives.failed[lives.owner[rows]] & (lives.remaining[rows] > 0)
    capped = np.minimum(lives.remaining[rows[judged]], training.cap)
    errors = outputs[judged, :, 0].clip(0, training.cap) - capped[:, None]
    parts = zip(training.members, saved.weights, np.sqrt((errors**2).mean(axis=0)), strict=True)
    members = [{"name": name, "weight": weight, "rmse": rmse} for name, weight, rmse in parts]
    made = [member["weight"] for member in members if member["name"].endswith(GENERATED)]
    return {"members": members, "generation": {"tried": bool(made), "used": any(made)}}


def _indicators(
    lives: LifeHistories, sources: Sequence[str], fusion: SensorFusion, wear: np.ndarray
) -> list[dict[str, Any]]:
    """The fused indicator and each sensor, the best for following wear first."""
    readings = np.column_stack([wear, fusion.regimes.standardised(lives.values, lives.conditions)])
    scores = prognostic_scores(lives.showing(readings).only(lives.failed))
    names, measures = ["health indicator", *sources], vars(scores) | {"overall": scores.overall}
    return [
        {"source": names[place]} | {name: float(own[place]) for name, own in measures.items()}
        for place in np.argsort(-scores.overall, kind="stable")
    ]


def _unnamed_settings(lives: LifeHistories, intake: LifeSchema) -> list[Finding]:
    """Columns that jump between a few levels and take most of the others with them."""
    if intake.conditions:
        return []
    values, found = lives.values[:5000, :40], []
    values = values[~np.isnan(values).any(axis=1)]
    for name, column in zip(intake.sources, values.T if len(values) else (), strict=False):
        levels = discrete_levels(column)
        if levels is not None and (np.diff(levels) != 0).mean() > 0.05:
            found += [name] * bool(
                (variance_explained(values, levels) > 0.5).sum() > max(1, values.shape[1] / 2)
            )
    if not found:
        return []
    message = (
        f"The units seem to switch between operating regimes, as {listed(found, 4)} show. Name "
        "the columns that set them with --settings, or they will hide the wear."
    )
    return [Finding("unnamed_settings", message, tuple(found))]
