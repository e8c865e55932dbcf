"""Hidden wear: stages learned from sensor histories, and the maintenance that costs least."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout import bayes
from runout.bayes import MaintenanceCosts, ReplayedRule, WearFit, step_counts
from runout.data.content import Page
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import report_progress
from runout.data.roles import CensoringRoles, LifeRoles
from runout.pipeline.lives import FleetLives, LifeSchema, read_lives
from runout.pipeline.options import failure_option
from runout.pipeline.question import Question
from runout.pipeline.status import with_status
from runout.questions.diagnose._page_wear import WearEvaluation, wear_page
from runout.questions.diagnose._wear_model import MaintenanceModel
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.schema.fleet import read_fleet
from runout.schema.lives.log_rule import WHOLE_MACHINE, survey_logs
from runout.schema.status import InputChecks
from runout.survival import LifeHistories
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.splits import assign_folds, plain_folds
from runout.validation.splitter import NO_ROWS, Fold, Splitter
from runout.validation.verdict import Judgement, judge

FEWEST_FAILURES, MOST_SENSORS = 3, 200
_ASSUMED = bayes.MaintenanceCosts(failure=5.0, replace=1.0)
_APART = 1.25
_FOLDS = 3


@dataclass(frozen=True)
class WearLearner(Learner[tuple[WearFit, float], np.ndarray]):
    """Fits the stages of wear and the best fixed interval, and says when each would replace."""

    lives: LifeHistories
    step: float
    costs: MaintenanceCosts
    stages: int | None
    discount: float | None
    seed: int

    def fit(self, train: np.ndarray) -> tuple[WearFit, float]:
        fit = WearFit.of(self.lives, train, self.step, self.stages)
        lengths = step_counts(self.lives, self.step)[train[self.lives.failed[train]]]
        return fit, bayes.cheapest_interval(lengths, self.costs)

    def predict(self, fitted: tuple[WearFit, float], rows: np.ndarray) -> np.ndarray:
        """Lives x (the policy, the interval) of steps."""
        fit, interval = fitted
        _, policy = fit.solve(self.costs, self.discount, self.seed)
        histories = fit.preprocessor.histories(self.lives).only(rows)
        stops = bayes.first_stops(fit.wear, policy, histories)
        return np.column_stack([stops, np.full(len(rows), interval)])


def _replay(held_out: OutOfFold) -> tuple[dict[str, ReplayedRule], Judgement]:
    """Each rule on the held-out lives that ended in failure, and the verdict on the policy."""
    learner = held_out.learner
    failed = np.flatnonzero(learner.lives.failed)
    lengths = step_counts(learner.lives, learner.step)[failed]
    by_policy, by_interval = held_out.in_row_order(held_out.outputs)[failed].T
    stops = {"policy": by_policy, "fixed_interval": by_interval, "run_to_failure": lengths}
    rules = {name: ReplayedRule(learner.costs, lengths, own) for name, own in stops.items()}
    trivial = {name: rule.losses for name, rule in rules.items() if name != "policy"}
    machines = held_out.splitter.clusters(failed)
    return rules, judge("cost", rules["policy"].losses, trivial, machines, learner.seed)


@dataclass(frozen=True)
class WearData:
    schema: LifeSchema
    records: FleetLives
    costs: MaintenanceCosts


class FromWear(Question[DiagnoseSpec, WearData]):
    def prepare(self) -> WearData:
        spec = self.spec
        failure_option(spec)
        kind = CensoringRoles if spec.censored else LifeRoles
        roles = kind(spec.id, spec.failed or spec.censored, spec.time, ignore=spec.ignore)
        logs = spec.failures, spec.maintenance, spec.read_options, spec.id
        survey = survey_logs(*logs, component=WHOLE_MACHINE, corrective=spec.corrective)
        schema, records = read_lives(
            *read_fleet(spec.table, roles, spec.read_options),
            spec.read_options,
            failures=spec.failures,
            maintenance=spec.maintenance,
            log_rule=survey.rule if spec.failures else None,
            all_failed=spec.all_failed,
            settings=spec.settings,
        )
        if (failures := records.lives.failed.sum()) < FEWEST_FAILURES:
            raise InputError(
                f"Learning the stages of wear takes at least {FEWEST_FAILURES} lives that end in "
                f"failure, and there are {failures}. 'runout anomaly' needs none."
            )
        if len(schema.sensors) > MOST_SENSORS:
            raise InputError(f"Wear is learned from at most {MOST_SENSORS} sensors. Use --ignore.")
        costs, assumptions = _costs(spec)
        findings = (*records.findings, *survey.findings, *assumptions)
        return WearData(schema, replace(records, findings=findings), costs)

    def plan(self, data: WearData) -> Splitter:
        """Folds of whole machines, if enough of them have failed; else of single lives."""
        lives, machines = data.records.lives, data.records.machines
        failed, every = lives.failed, np.arange(len(lives))
        groups = machines if len(np.unique(machines[failed])) >= _FOLDS else every
        folds = plain_folds(every, assign_folds(failed * 1.0, groups, _FOLDS, self.spec.seed))
        return Splitter("grouped", folds, (Fold(every, NO_ROWS),), groups=groups)

    def learner(self, data: WearData, splitter: Splitter) -> WearLearner:
        # Records cannot show what a repair or an inspection would have done, so neither is used.
        costs = replace(data.costs, repair=None, inspect=None, run=0.0)
        spec, step = self.spec, bayes.step_length(data.records.lives)
        return WearLearner(data.records.lives, step, costs, spec.stages, spec.discount, spec.seed)

    def evaluate(self, data: WearData, held_out: OutOfFold) -> WearEvaluation:
        (fit, _), step, costs = held_out.saved, held_out.learner.step, data.costs
        replayed, judgement = _replay(held_out)
        rates = {name: float(rule.losses.mean()) / step for name, rule in replayed.items()}
        pomdp, policy = fit.solve(costs, self.spec.discount, self.spec.seed)
        model = MaintenanceModel(
            data.schema, fit.preprocessor, fit.wear, policy, pomdp.actions, judgement.verdict
        )
        report_progress("Simulating")
        simulated = fit.cost_rates(pomdp, policy, costs, self.spec.seed)
        records = data.records
        findings, evidence = list(records.findings), data.schema.evidence(records, records.latest)
        drivers = _drivers(model)
        checks = InputChecks.learn(evidence.sample, {d["source"]: abs(d["shift"]) for d in drivers})
        table = with_status(model.table(records), model.status_rule, checks, evidence)
        if not costs.run and simulated.at_interval > _APART * rates["fixed_interval"]:
            message = (
                "Lives vary more in the model than in the records, so the simulation is hard on "
                "the fixed interval. For what the sensors save, go by the recorded lives."
            )
            findings.append(Finding("simulation_flatters", message))

        def figures(rule: str, simulated_rate: Any, **more: float) -> dict[str, Any]:
            recorded = {"cost_rate": rates[rule], "failures": replayed[rule].failures}
            return {"simulated_cost_rate": simulated_rate, **more, **recorded}

        actions = dict(table["action"].value_counts().sort("action").iter_rows())
        return WearEvaluation(
            judgement=judgement,
            metrics=figures("policy", simulated.policy),
            baselines={
                "run_to_failure": figures("run_to_failure", simulated.to_failure),
                "fixed_interval": figures(
                    "fixed_interval", simulated.at_interval, interval=simulated.best_steps * step
                ),
            },
            decision={"costs": costs, "actions": actions},
            drivers=drivers,
            findings=findings,
            tables={"predictions": table},
            model=model,
            training_inputs=evidence.sample,
            input_checks=checks,
            records=records,
            discount=pomdp.discount,
            simulated=simulated,
            replayed=replayed,
            rates=rates,
        )

    def summary(self, evaluation: WearEvaluation) -> dict[str, Any]:
        return {
            "step": evaluation.model.preprocessor.step,
            "time_unit": evaluation.model.schema.calendar.unit,
            "discount": evaluation.discount,
            "stages": evaluation.model.stages,
            "verdict": evaluation.judgement,
        }

    def report(self, evaluation: WearEvaluation) -> Page:
        return wear_page(evaluation)


def _costs(spec: DiagnoseSpec) -> tuple[bayes.MaintenanceCosts, list[Finding]]:
    if spec.cost_miss is None or spec.cost_replace is None:
        message = (
            f"No costs were given, so a failure is assumed to cost {_ASSUMED.failure:g} "
            "replacements. Give --cost-miss and --cost-replace."
        )
        return _ASSUMED, [Finding("assumed_costs", message)]
    costs = bayes.MaintenanceCosts(
        spec.cost_miss,
        spec.cost_replace,
        spec.cost_repair,
        spec.cost_inspect,
        spec.cost_run or 0.0,
        spec.repair_effect or _ASSUMED.repair_effect,
        spec.inspect_accuracy or _ASSUMED.inspect_accuracy,
    )
    assumed = [
        f"a repair takes back {costs.repair_effect:.0%} of the wear (--repair-effect)"
        * bool(costs.repair and not spec.repair_effect),
        f"an inspection is right {costs.inspect_accuracy:.0%} of the time (--inspect-accuracy)"
        * bool(costs.inspect and not spec.inspect_accuracy),
    ]
    message = f"It is assumed, and not learned, that {' and that '.join(filter(None, assumed))}."
    return costs, [Finding("assumed_effects", message)] if any(assumed) else []


def _drivers(model: MaintenanceModel) -> list[dict[str, Any]]:
    shifts, sensors = model.shifts[-1], model.schema.sensors
    return [
        {
            "source": sensors[k],
            "shift": float(shifts[k]),
            "description": f"{sensors[k]}: {shifts[k]:+.1f} times its noise by the last stage",
        }
        for k in np.argsort(-np.abs(shifts), kind="stable")
    ]
