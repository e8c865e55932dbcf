"""The report on hidden wear."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.bayes import CostRates, ReplayedRule
from runout.data.content import (
    Block,
    Chart,
    KeyFigure,
    Mark,
    Page,
    ReportTable,
    Section,
    Series,
    Tone,
)
from runout.data.formatting import counted, number, percent
from runout.pipeline.lives import FleetLives
from runout.pipeline.question import Evaluation
from runout.pipeline.status import CHECK_DATA
from runout.questions.diagnose._wear_model import MaintenanceModel
from runout.report.sections.skill import BASELINE_WORDS, gain_words
from runout.validation.verdict import Judgement

_TONES: dict[str, Tone] = {"run": "good", "inspect": "ink", "repair": "caution", "replace": "bad"}
_MOST_SENSORS = 8


@dataclass(frozen=True, kw_only=True)
class WearEvaluation(Evaluation):
    judgement: Judgement
    model: MaintenanceModel
    records: FleetLives
    discount: float
    simulated: CostRates
    replayed: dict[str, ReplayedRule]
    rates: dict[str, float]  # of each replayed rule: its cost per unit of time


def wear_page(evaluation: WearEvaluation) -> Page:
    model, records, simulated = evaluation.model, evaluation.records, evaluation.simulated
    unit, policy = model.schema.calendar.unit, evaluation.replayed["policy"]
    per = "per " + re.sub(r"(?<=\w\w)s\b", "", unit, count=1)
    names = np.array(records.names)[records.lives.owner[records.latest]]
    running = (
        evaluation.tables["predictions"]
        .with_columns(pl.Series("\0name", names))
        .filter(pl.col("action").is_in([*model.actions, CHECK_DATA]))
        .sort("remaining", maintain_order=True)
    )
    rates = {rule: number(rate) for rule, rate in evaluation.rates.items()}
    interval = "none pays"
    if simulated.at_interval < 0.995 * simulated.to_failure:
        interval = f"every {number(simulated.best_steps * model.preprocessor.step)} {unit}"
    prevented = f"{len(policy.lengths) - policy.failures} of {len(policy.lengths)}"
    policy_blocks: list[Block] = [
        _policy(model),
        _example(model, records, unit),
        _stages(model, simulated, unit),
    ]
    comparison: list[Block] = [_costs(model, simulated, unit, per), _replayed(evaluation, per)]
    is_listed = evaluation.has_signal and len(running) > 0
    return Page(
        title="Hidden wear and its upkeep",
        answer=f"On unseen lives, acting on the sensors costs {rates['policy']} {per} and "
        f"machine, against {rates['fixed_interval']} for the best fixed interval and "
        f"{rates['run_to_failure']} for running to failure.",
        verdict_note=f"It {gain_words(evaluation.judgement)}.",
        action=_action(running)
        if evaluation.has_signal
        else "The sensors did no better than a fixed rule: keep to one.",
        figures=[
            KeyFigure("Policy, simulated", number(simulated.policy.value), per),
            KeyFigure("Interval, simulated", number(simulated.at_interval), interval),
            KeyFigure("To failure, simulated", number(simulated.to_failure)),
            KeyFigure("Failures prevented", prevented, "in unseen lives"),
        ],
        sections=[
            Section("The machines now", [_machines(running, unit)] if is_listed else [], "action"),
            Section("The policy", policy_blocks, "action"),
            Section("Against the baselines", comparison),
            Section("What wear looks like", [_sensors(model)], "why"),
            Section("Found in the data", evaluation.findings),
        ],
    )


def _action(running: pl.DataFrame) -> str:
    words = []
    for action in ("replace", "repair", "inspect", CHECK_DATA):
        if names := running.filter(pl.col("action") == action)["\0name"].to_list():
            rest = f" and {len(names) - 5} more" * (len(names) > 5)
            verb = "Check the data of" if action == CHECK_DATA else action.capitalize()
            words.append(f"{verb} {', '.join(names[:5])}{rest}.")
    if calm := int((running["action"] == "run").sum()):
        words.append(f"Let {counted(calm, 'machine')} run.")
    return (
        " ".join(words) or "No machine is still running. Score today's readings with runout score."
    )


def _machines(running: pl.DataFrame, unit: str) -> ReportTable:
    rows = [
        (
            row["\0name"],
            row["action"],
            f"{row['prediction']} ({percent(row['probability_' + row['prediction']])})",
            percent(row["probability"]),
            number(row["remaining"]),
            ", ".join(filter(None, (row[f"reason_{k}"] for k in (1, 2, 3)))),
        )
        for row in running.head(1000).iter_rows(named=True)
    ]
    life = f"Expected life ({unit})"
    header = ["Machine", "Action", "Likeliest stage", "Fails in the next step", life, "Signs"]
    urgent = [place for place, row in enumerate(rows) if row[1] != "run"]
    caption = "At its last reading, the most worn first."
    return ReportTable("The action for each machine", caption, header, rows, urgent)


def _by_action(
    model: MaintenanceModel, beliefs: np.ndarray, x: np.ndarray, y: np.ndarray
) -> list[Series]:
    """A point for each belief, in the colour of the action that the policy takes there."""
    actions = model.policy.action(beliefs)
    return [
        Series(name, x[actions == k], y[actions == k], "points", _TONES[name])
        for k, name in enumerate(model.actions)
    ]


def _policy(model: MaintenanceModel) -> Chart:
    """Beliefs of every centre and width."""
    stages = np.arange(len(model.wear.moves))
    centres, widths = np.meshgrid(np.linspace(0, stages[-1], 61), np.linspace(0, 1, 17))
    ends = np.linspace(0, 1, len(stages))
    # A sure belief lies on the two nearest stages; a doubtful one mixes in the two extremes.
    sure = np.maximum(1 - np.abs(centres.reshape(-1, 1) - stages), 0)
    torn = np.outer(1 - centres.ravel() / stages[-1], ends == 0) + np.outer(
        centres.ravel() / stages[-1], ends == 1
    )
    doubt = widths.reshape(-1, 1) ** 2
    beliefs = (1 - doubt) * sure + doubt * torn
    x = beliefs @ stages
    y = np.sqrt(np.maximum(beliefs @ stages**2 - x**2, 0))
    caption = "Each point is a belief about a machine, coloured by the action that costs least."
    axes = "Expected stage (0 is sound)", "Doubt (standard deviation, in stages)"
    return Chart("The policy", caption, *axes, _by_action(model, beliefs, x, y))


def _example(model: MaintenanceModel, records: FleetLives, unit: str) -> Chart:
    lives = records.lives
    failed = np.flatnonzero(lives.failed)
    life = failed[np.argsort(lives.end[failed])[len(failed) // 2]]
    beliefs = model.wear.beliefs(model.preprocessor.histories(lives.where(lives.owner == life)))
    age, stage = (
        np.arange(len(beliefs)) * model.preprocessor.step,
        beliefs @ np.arange(beliefs.shape[1]),
    )
    caption = (
        "A recorded life of middling length, with the advice at each step had none been taken."
    )
    marks = [Mark("x", float(lives.end[life]), label="failed")]
    title, series = f"The life of {records.names[life]}", _by_action(model, beliefs, age, stage)
    return Chart(title, caption, f"Age ({unit})", "Expected stage", series, marks)


def _stages(model: MaintenanceModel, simulated: CostRates, unit: str) -> ReportTable:
    rows = [
        (s["name"], number(s["stay"]), percent(s["hazard"]), number(s["remaining"]), s["action"])
        for s in model.stages
    ]
    step, used = model.preprocessor.step, zip(model.actions, simulated.shares, strict=True)
    shares = ", ".join(f"{action} {percent(share)}" for action, share in used)
    caption = f"Step length ({unit}): {number(step)}. Simulated steps by action: {shares}."
    life = f"Expected life ({unit})"
    header = ["Stage", f"Lasts ({unit})", "Fails in a step", life, "Action if sure"]
    return ReportTable("The stages of wear", caption, header, rows)


def _costs(model: MaintenanceModel, simulated: CostRates, unit: str, per: str) -> Chart:
    ages = np.arange(1, len(simulated.by_interval) + 1) * model.preprocessor.step
    shown, rate = simulated.by_interval < 1.5 * simulated.to_failure, simulated.policy
    shown &= ages <= 2 * model.wear.remaining[0] * model.preprocessor.step
    shown[simulated.best_steps - 1] = True
    ends = ages[shown][[0, -1]]
    series = [
        Series(
            "this policy", ends, [rate.value] * 2, "line", "model", [rate.low] * 2, [rate.high] * 2
        ),
        Series("fixed interval", ages[shown], simulated.by_interval[shown], "line", "caution"),
        Series("run to failure", ends, [simulated.to_failure] * 2, "dashed", "baseline"),
    ]
    caption = "Lower is better. These hold if machines wear, and sensors err, as the model has it."
    return Chart(
        "Simulated cost", caption, f"Interval between replacements ({unit})", f"Cost {per}", series
    )


def _replayed(evaluation: WearEvaluation, per: str) -> ReportTable:
    rows = [
        (
            BASELINE_WORDS.get(name, "this policy").capitalize(),
            number(evaluation.rates[name]),
            rule.failures,
            percent(rule.served.sum() / rule.lengths.sum()),
        )
        for name, rule in evaluation.replayed.items()
    ]
    count = evaluation.records.lives.failed.sum()
    caption = (
        f"The {count} lives that ended in failure, each under rules learned without "
        "it. Only running and replacing can be replayed, so only their costs count here."
    )
    return ReportTable(
        "On recorded lives", caption, ["Rule", f"Cost {per}", "Failures", "Life used"], rows, [0]
    )


def _sensors(model: MaintenanceModel) -> Chart:
    shifts, stages = model.shifts, list(model.wear.names)
    strongest = np.argsort(-np.abs(shifts).max(axis=0), kind="stable")[:_MOST_SENSORS]
    series = [Series(model.schema.sensors[k], stages, shifts[:, k]) for k in strongest]
    caption = "How far each stage moves a sensor from its level when new."
    return Chart(
        "The sensors by stage", caption, "Stage", "Shift (times the sensor's noise)", series
    )
