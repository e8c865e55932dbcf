"""Remaining life learned from units that ran to failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout.data.content import Page
from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.data.parallel import parallel_map, report_progress
from runout.explain import rank_drivers
from runout.features.wear import wear_lookback
from runout.models.networks import CELLS
from runout.pipeline.lives import LifeSchema
from runout.pipeline.question import Question
from runout.questions.life._data import LifeData, read_training_lives
from runout.questions.life._evaluation import LifeEvaluation, evaluate_forecasts
from runout.questions.life._learning import FEW_FAILURES, GENERATED, EnsembleLearner, choose_members
from runout.questions.life._page import build_page
from runout.questions.life._page_method import history_blocks
from runout.questions.life.spec import LifeSpec
from runout.series.regimes import regime_columns
from runout.survival import (
    LifeHistories,
    SensorFusion,
    learn_fusion,
    prognostic_scores,
    wear_onsets,
)
from runout.survival.backtest import FEWEST_FAILURES, fleet_law, gather_forecasts
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import NO_ROWS, Fold, Splitter

_MOST_JUDGED = 30_000
_EXPLAINED_PER_FOLD = 80
_REFITS = 2
_SHIFT = 0.1  # of a typical life
_WEARS_THROUGHOUT = 0.85
_SAME_CAP = 0.2  # models whose caps differ by more than this share cannot be averaged


@dataclass(frozen=True, kw_only=True)
class HistoryData(LifeData):
    """With the wear of all lives, which sets the cap and is drawn in the report."""

    physical: int | None  # the place of the user's own indicator among the sensors
    fusion: SensorFusion
    wear: np.ndarray  # per reading
    onsets: np.ndarray  # per life
    cap_findings: list[Finding]


class FromHistories(Question[LifeSpec, HistoryData]):
    def prepare(self) -> HistoryData:
        spec = self.spec
        schema, records = read_training_lives(spec)
        lives, clock = records.lives, schema.calendar
        _check_failures(lives)
        horizon = clock.length(spec.horizon, "--horizon")
        physical = len(schema.sensors) if schema.indicator else None
        fusion, _ = learn_fusion(lives, physical)
        wear = fusion.wear(fusion.signals(lives))
        onsets = wear_onsets(lives, wear)
        given = clock.length(spec.cap, "--cap")
        cap = given or _default_cap(lives, onsets)
        findings = [] if given else [_cap_finding(cap, clock.unit)]
        data = HistoryData(
            schema,
            records,
            lives.checkpoints(_MOST_JUDGED),
            spec.seed,
            horizon,
            cap,
            physical=physical,
            fusion=fusion,
            wear=wear,
            onsets=onsets,
            cap_findings=findings,
        )
        if given:
            return data

        def fold_cap(fold: int) -> float:
            seen = lives.only(data.folds.fold_of != fold)
            fusion, _ = learn_fusion(seen, physical)
            return _default_cap(seen, wear_onsets(seen, fusion.wear(fusion.signals(seen))))

        folds = range(data.folds.fold_of.max() + 1)
        return replace(data, fold_caps=tuple(parallel_map(fold_cap, folds)))

    def plan(self, data: HistoryData) -> Splitter:
        """Each fold is calibrated on the held-out outputs of the others."""
        folds = data.folds.testing(data.rows)
        splits = [(fold.train, fold.test) for fold in folds]
        folds = tuple(
            replace(fold, tuning=(*splits[:k], *splits[k + 1 :])) for k, fold in enumerate(folds)
        )
        # The folds' mean is as good as a refit, unless each lacks one of only a few failures.
        needs_refits = data.lives.failed.sum() < FEW_FAILURES or "similarity" in self.spec.models
        needs_refits |= not np.allclose(data.caps, data.cap, rtol=_SAME_CAP)
        refits = tuple(Fold(len(folds) + k, NO_ROWS) for k in range(_REFITS))
        return Splitter("grouped", folds, refits if needs_refits else ())

    def learner(self, data: HistoryData, splitter: Splitter) -> EnsembleLearner:
        spec, lives = self.spec, data.lives
        typical = float(np.median(lives.end[lives.failed]))
        members = choose_members(
            spec.models, int(lives.failed.sum()), generate=spec.generate == "auto"
        )
        return EnsembleLearner(
            lives=lives,
            names=np.array(data.records.names, object),
            fold_of=data.folds.fold_of,
            sources=data.schema.sources,
            unit=data.schema.calendar.unit,
            seed=spec.seed,
            members=members,
            caps=tuple(map(data.cap_of, range(len(splitter.folds) + _REFITS))),
            shift=_SHIFT * typical,
            physical=data.physical,
            lookback=wear_lookback(typical, lives.gap) if set(members) & set(CELLS) else None,
        )

    def evaluate(self, data: HistoryData, held_out: OutOfFold) -> LifeEvaluation:
        report_progress("Judging")
        lives, learner = data.lives, held_out.learner
        outputs = held_out.in_row_order(held_out.outputs)
        fits = held_out.fits[len(held_out.outputs) :] or held_out.fits
        saved = learner.forecaster([fit.fitted for fit in fits], data.cap, data.rows, outputs)
        parts = [model.from_outputs(own) for _, model, own in held_out.by_fold]
        attributions = [
            model.attribution(lives, sample_rows(fold.test, _EXPLAINED_PER_FOLD, data.seed))
            for fold, model, _ in held_out.by_fold
        ]
        drivers = rank_drivers(attributions, ())
        failures = counted(int(lives.failed.sum()), "history", "histories")
        return evaluate_forecasts(
            self.spec,
            data,
            held_out,
            gather_forecasts(held_out, parts),
            saved,
            law=fleet_law(lives),
            drivers=[driver.entry("importance", "share", "rank_by_fold") for driver in drivers],
            findings=[*data.cap_findings, *_unnamed_settings(lives, data.schema)],
            why=f"{failures} end in failure and no threshold was given, so remaining life is "
            "learned from how the sensors changed before those failures.",
            details={
                "cap": data.cap,
                "regimes": len(data.fusion.regimes),
                **_members(data, learner.members, saved.weights, outputs),
                "indicators": _indicators(lives, data.schema.sources, data.fusion, data.wear),
            },
        )

    def summary(self, evaluation: LifeEvaluation) -> dict[str, Any]:
        return evaluation.summary

    def report(self, evaluation: LifeEvaluation) -> Page:
        data = evaluation.data
        assert isinstance(data, HistoryData)
        return build_page(evaluation, history_blocks(evaluation, data.wear, data.onsets))


def _check_failures(lives: LifeHistories) -> None:
    is_followed = lives.failed & (np.diff(lives.offsets) > 2)
    if (count := int(is_followed.sum())) < FEWEST_FAILURES:
        raise InputError(
            f"Learning from histories needs {FEWEST_FAILURES} that end in failure after a few "
            f"readings, and of these {counted(len(lives), 'life', 'lives')} {count} did. Check "
            "--id and what marks a failure. Without failures, give --indicator and --fails-at; for "
            "a table with a row per unit, give --age."
        )


def _default_cap(lives: LifeHistories, onsets: np.ndarray) -> float:
    """Before wear begins the sensors cannot tell how long is left, so predictions stop there."""
    ends, began = lives.end[lives.failed], onsets[lives.failed]
    typical = float(np.median(ends))
    lasting = float(np.median(np.where(np.isnan(began), ends, ends - began)))
    if lasting > _WEARS_THROUGHOUT * typical:
        return np.inf
    return float(f"{max(lasting, _SHIFT * typical):.3g}")


def _cap_finding(cap: float, unit: str) -> Finding:
    message = "No stretch of sound life was found before wear, so predictions have no cap."
    if np.isfinite(cap):
        message = (
            f"Wear typically shows in the last {number(cap)} {unit}, so a prediction of that "
            "length means that or more. Intervals and the median are not capped; --cap sets it."
        )
    return Finding("cap", message)


def _members(
    data: LifeData, names: Sequence[str], weights: np.ndarray, outputs: np.ndarray
) -> dict[str, Any]:
    judged = data.lives.is_before_failure[data.rows]
    caps = data.caps[data.lives.owner[data.rows[judged]]]
    capped = np.minimum(data.lives.remaining[data.rows[judged]], caps)
    errors = outputs[judged, :, 0].clip(0, caps[:, None]) - capped[:, None]
    parts = zip(names, weights, np.sqrt((errors**2).mean(axis=0)), strict=True)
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


def _unnamed_settings(lives: LifeHistories, schema: LifeSchema) -> list[Finding]:
    columns = [] if schema.conditions else regime_columns(lives.values[:5000, :40])
    if not (found := [schema.sources[column] for column in columns]):
        return []
    message = (
        f"The units seem to switch between operating regimes, as {listed(found, 4)} show. Name "
        "the columns that set them with --settings, or they will hide the wear."
    )
    return [Finding("unnamed_settings", message, tuple(found))]


QUESTION = FromHistories
