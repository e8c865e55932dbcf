"""Hidden wear: stages learned from sensor histories, and the upkeep that costs least."""

from typing import Any

import numpy as np

from runout import bayes
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import report_progress
from runout.data.roles import LifeRoles
from runout.pipeline.lives import read_lives
from runout.pipeline.model import Model
from runout.pipeline.options import failure_option
from runout.pipeline.result import Result
from runout.questions.diagnose._from_pomdp import mean_of
from runout.questions.diagnose._page_wear import Outlook, wear_page
from runout.questions.diagnose._replay import Fit, replay
from runout.questions.diagnose._wear_model import Gauge, UpkeepModel
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.schema.fleet import read_fleet
from runout.store.files import plain

FEWEST_FAILURES, MOST_SENSORS = 3, 200
_ASSUMED = bayes.MaintenanceCosts(failure=5.0, replace=1.0)
_APART = 1.25
_LIVES_SIMULATED, _MOST_STEPS = 12, 6000


def from_wear(spec: DiagnoseSpec) -> Result:
    failure_option(spec)
    roles = LifeRoles(id=spec.id, time=spec.time, target=spec.failed, ignore=spec.ignore)
    intake, records = read_lives(
        *read_fleet(spec.table, roles, spec.read_options),
        spec.read_options,
        failures=spec.failures,
        maintenance=spec.maintenance,
        all_failed=spec.all_failed,
        settings=spec.settings,
    )
    lives = records.lives
    if lives.failed.sum() < FEWEST_FAILURES:
        raise InputError(
            f"Learning the stages of wear takes at least {FEWEST_FAILURES} lives that end in "
            f"failure, and there are {lives.failed.sum()}. 'runout anomaly' needs none."
        )
    if len(intake.sensors) > MOST_SENSORS:
        raise InputError(f"Wear is learned from at most {MOST_SENSORS} sensors. Use --ignore.")
    upkeep, findings = _upkeep(spec)
    step = Gauge.step_of(lives)
    tried = replay(records, step, upkeep, spec)
    report_progress("Learning")
    fit = Fit.of(lives, np.arange(len(lives)), step, spec.stages)
    pomdp, policy = fit.solved(upkeep, spec)
    model = UpkeepModel(intake, fit.gauge, fit.wear, policy, pomdp.actions, tried.judgement.verdict)

    report_progress("Simulating")
    steps = int(np.clip(_LIVES_SIMULATED * fit.wear.remaining[0], 300, _MOST_STEPS))
    rates, shares = bayes.simulate_cost_rates(pomdp, policy, steps, spec.seed)
    by_interval, to_failure = bayes.fixed_interval_cost_rates(fit.wear, upkeep)
    outlook = Outlook(mean_of(rates / step), shares, by_interval / step, to_failure / step)
    if not upkeep.run and outlook.at_interval > _APART * tried.rate("fixed_interval") / step:
        message = (
            "Lives vary more in the model than in the records, so the simulation is hard on the "
            "fixed interval. For what the sensors save, go by the recorded lives."
        )
        findings.append(Finding("simulation_flatters", message))
    findings, table = [*records.findings, *findings], model.table(records)
    held_out = {
        rule: {"cost_rate": tried.rate(rule) / step, "failures": tried.failures(rule)}
        for rule in tried.stops
    }
    baselines = {
        "run_to_failure": {"simulated_cost_rate": outlook.to_failure},
        "fixed_interval": {
            "simulated_cost_rate": outlook.at_interval,
            "interval": outlook.steps * step,
        },
    }
    actions = table[:, table.columns.index("action")]
    decision = {"costs": upkeep, "actions": dict(actions.value_counts().sort("action").iter_rows())}
    summary = {"step": step, "time_unit": intake.calendar.unit, "discount": pomdp.discount}
    return Result(
        spec,
        wear_page(spec, model, records, table, outlook, tried, findings),
        metrics=plain({"simulated_cost_rate": outlook.rate, **held_out["policy"]}),
        baselines=plain({rule: own | held_out[rule] for rule, own in baselines.items()}),
        decision=plain(decision),
        drivers=_drivers(model),
        findings=findings,
        summary=plain(summary | {"stages": model.stages, "verdict": tried.judgement}),
        tables={"predictions": table},
        model=Model(
            spec.question,
            model,
            DriftReference.learn(InputSample.of_fleet(records.fleet, intake.sensors)),
        ),
    )


def _upkeep(spec: DiagnoseSpec) -> tuple[bayes.MaintenanceCosts, list[Finding]]:
    if spec.cost_miss is None or spec.cost_replace is None:
        message = (
            f"No costs were given, so a failure is assumed to cost {_ASSUMED.failure:g} "
            "replacements. Give --cost-miss and --cost-replace."
        )
        return _ASSUMED, [Finding("assumed_costs", message)]
    upkeep = bayes.MaintenanceCosts(
        spec.cost_miss,
        spec.cost_replace,
        spec.cost_repair,
        spec.cost_inspect,
        spec.cost_run or 0.0,
        spec.repair_effect or _ASSUMED.repair_effect,
        spec.inspect_accuracy or _ASSUMED.inspect_accuracy,
    )
    assumed = [
        f"a repair takes back {upkeep.repair_effect:.0%} of the wear (--repair-effect)"
        * bool(upkeep.repair and not spec.repair_effect),
        f"an inspection is right {upkeep.inspect_accuracy:.0%} of the time (--inspect-accuracy)"
        * bool(upkeep.inspect and not spec.inspect_accuracy),
    ]
    message = f"It is assumed, and not learned, that {' and that '.join(filter(None, assumed))}."
    return upkeep, [Finding("assumed_effects", message)] if any(assumed) else []


def _drivers(model: UpkeepModel) -> list[dict[str, Any]]:
    shifts, sensors = model.shifts[-1], model.intake.sensors
    return [
        {
            "source": sensors[k],
            "shift": float(shifts[k]),
            "description": f"{sensors[k]}: {shifts[k]:+.1f} times its noise by the last stage",
        }
        for k in np.argsort(-np.abs(shifts), kind="stable")
    ]
