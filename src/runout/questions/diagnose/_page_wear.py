"""The report on hidden wear."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.content import Chart, KeyFigure, Mark, Page, ReportTable, Section, Series, Tone
from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.pipeline.lives import FleetLives
from runout.questions.diagnose._replay import Replay
from runout.questions.diagnose._wear_model import UpkeepModel
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.report.sections.skill import BASELINE_WORDS, gain_words
from runout.validation.resampling import Estimate

_TONES: dict[str, Tone] = {"run": "good", "inspect": "ink", "repair": "caution", "replace": "bad"}
_MOST_SENSORS = 8


@dataclass(frozen=True)
class Outlook:
    """Costs per unit of time, if machines wear as the learned stages do."""

    rate: Estimate
    shares: np.ndarray  # of the steps, for each action
    by_interval: np.ndarray  # for replacing after 1, 2, ... steps
    to_failure: float

    @property
    def steps(self) -> int:
        return int(self.by_interval.argmin()) + 1

    @property
    def at_interval(self) -> float:
        return min(float(self.by_interval.min()), self.to_failure)


def wear_page(
    spec: DiagnoseSpec,
    model: UpkeepModel,
    records: FleetLives,
    table: pl.DataFrame,
    outlook: Outlook,
    tried: Replay,
    findings: list[Finding],
) -> Page:
    unit = model.intake.calendar.unit
    per = "per " + re.sub(r"(?<=\w\w)s\b", "", unit, count=1)
    names = np.array(records.names)[records.lives.owner[records.latest]]
    running = table.with_columns(pl.Series("\0name", names)).filter(
        pl.col("action").is_in(model.actions)
    )
    running = running.sort("remaining", maintain_order=True)
    is_blind = tried.judgement.verdict == "no signal"
    interval = f"{number(outlook.steps * model.gauge.step)} {unit}"
    replayed = {rule: number(tried.rate(rule) / model.gauge.step) for rule in tried.stops}
    has_interval = outlook.at_interval < 0.995 * outlook.to_failure
    sections = [
        Section("The machines now", [_machines(running, unit)] if len(running) else []),
        Section(
            "The policy",
            [_policy(model), _example(model, records, unit), _stages(model, outlook, unit)],
        ),
        Section(
            "Against the baselines",
            [_costs(model, outlook, unit, per), _replayed(model, tried, per)],
        ),
        Section("What wear looks like", [_sensors(model)]),
        Section("Found in the data", findings),
    ]
    return Page(
        title="Hidden wear and its upkeep",
        answer=f"On held-out lives, acting on the sensors costs {replayed['policy']} {per} and "
        f"machine, against {replayed['fixed_interval']} for the best fixed interval and "
        f"{replayed['run_to_failure']} for running to failure.",
        verdict=tried.judgement.verdict,
        verdict_note=f"It {gain_words(tried.judgement)}.",
        action="The sensors did no better than a fixed rule: keep to one."
        if is_blind
        else _action(running),
        figures=[
            KeyFigure("Policy, simulated", number(outlook.rate.value), per),
            KeyFigure(
                "Interval, simulated",
                number(outlook.at_interval),
                f"every {interval}" if has_interval else "none pays",
            ),
            KeyFigure("To failure, simulated", number(outlook.to_failure)),
            KeyFigure(
                "Failures prevented",
                f"{len(tried.lengths) - tried.failures('policy')} of {len(tried.lengths)}",
                "in held-out lives",
            ),
        ],
        sections=[section for section in sections if section.blocks],
        command=spec.command(),
    )


def _action(running: pl.DataFrame) -> str:
    words = []
    for action in ("replace", "repair", "inspect"):
        if names := running.filter(pl.col("action") == action)["\0name"].to_list():
            rest = f" and {len(names) - 5} more" * (len(names) > 5)
            words.append(f"{action.capitalize()} {', '.join(names[:5])}{rest}.")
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
    header = [
        "Machine",
        "Action",
        "Likeliest stage",
        "Fails in the next step",
        f"Expected life ({unit})",
        "Signs",
    ]
    urgent = [place for place, row in enumerate(rows) if row[1] != "run"]
    return ReportTable(
        "The action for each machine",
        "At its last reading, the most worn first.",
        header,
        rows,
        urgent,
    )


def _policy(model: UpkeepModel) -> Chart:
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
    y, actions = np.sqrt(np.maximum(beliefs @ stages**2 - x**2, 0)), model.policy.action(beliefs)
    series = [
        Series(name, x[actions == k], y[actions == k], "points", _TONES[name])
        for k, name in enumerate(model.actions)
    ]
    caption = "Each point is a belief about a machine, coloured by the action that costs least."
    return Chart(
        "The policy",
        caption,
        "Expected stage (0 is sound)",
        "Doubt (standard deviation, in stages)",
        series,
    )


def _example(model: UpkeepModel, records: FleetLives, unit: str) -> Chart:
    lives = records.lives
    failed = np.flatnonzero(lives.failed)
    life = failed[np.argsort(lives.end[failed])[len(failed) // 2]]
    beliefs = model.wear.beliefs(model.gauge.histories(lives.where(lives.owner == life)))
    age, stage = np.arange(len(beliefs)) * model.gauge.step, beliefs @ np.arange(beliefs.shape[1])
    actions = model.policy.action(beliefs)
    series = [
        Series(name, age[actions == k], stage[actions == k], "points", _TONES[name])
        for k, name in enumerate(model.actions)
    ]
    caption = (
        "A recorded life of middling length, with the advice at each step had none been taken."
    )
    marks = [Mark("x", float(lives.end[life]), label="failed")]
    return Chart(
        f"The life of {records.names[life]}",
        caption,
        f"Age ({unit})",
        "Expected stage",
        series,
        marks,
    )


def _stages(model: UpkeepModel, outlook: Outlook, unit: str) -> ReportTable:
    rows = [
        (
            one["name"],
            number(one["stay"]),
            percent(one["hazard"]),
            number(one["remaining"]),
            one["action"],
        )
        for one in model.stages
    ]
    shares = ", ".join(
        f"{n} {percent(s)}" for n, s in zip(model.actions, outlook.shares, strict=True)
    )
    caption = (
        f"Step length ({unit}): {number(model.gauge.step)}. Simulated steps by action: {shares}."
    )
    header = [
        "Stage",
        f"Lasts ({unit})",
        "Fails in a step",
        f"Expected life ({unit})",
        "Action if sure",
    ]
    return ReportTable("The stages of wear", caption, header, rows)


def _costs(model: UpkeepModel, outlook: Outlook, unit: str, per: str) -> Chart:
    ages = np.arange(1, len(outlook.by_interval) + 1) * model.gauge.step
    shown, rate = outlook.by_interval < 1.5 * outlook.to_failure, outlook.rate
    shown &= ages <= 2 * model.wear.remaining[0] * model.gauge.step
    shown[outlook.steps - 1] = True
    ends = ages[shown][[0, -1]]
    series = [
        Series(
            "this policy", ends, [rate.value] * 2, "line", "model", [rate.low] * 2, [rate.high] * 2
        ),
        Series("fixed interval", ages[shown], outlook.by_interval[shown], "line", "caution"),
        Series("run to failure", ends, [outlook.to_failure] * 2, "dashed", "baseline"),
    ]
    caption = "Lower is better. These hold if machines wear, and sensors err, as the model has it."
    return Chart(
        "Simulated cost", caption, f"Interval between replacements ({unit})", f"Cost {per}", series
    )


def _replayed(model: UpkeepModel, tried: Replay, per: str) -> ReportTable:
    rows = [
        (
            BASELINE_WORDS.get(rule, "this policy").capitalize(),
            number(tried.rate(rule) / model.gauge.step),
            tried.failures(rule),
            percent(tried.served(rule).sum() / tried.lengths.sum()),
        )
        for rule in tried.stops
    ]
    caption = (
        f"The {len(tried.lengths)} lives that ended in failure, each under rules learned without "
        "it. Only running and replacing can be replayed, so only their costs count here."
    )
    return ReportTable(
        "On recorded lives", caption, ["Rule", f"Cost {per}", "Failures", "Life used"], rows, [0]
    )


def _sensors(model: UpkeepModel) -> Chart:
    shifts, stages = model.shifts, list(model.wear.names)
    strongest = np.argsort(-np.abs(shifts).max(axis=0), kind="stable")[:_MOST_SENSORS]
    series = [Series(model.intake.sensors[k], stages, shifts[:, k]) for k in strongest]
    caption = "How far each stage moves a sensor from its level when new."
    return Chart(
        "The sensors by stage", caption, "Stage", "Shift (times the sensor's noise)", series
    )
