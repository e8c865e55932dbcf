"""Solving a POMDP that was given."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from runout import bayes
from runout.bayes import Pomdp
from runout.data.content import Block, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.errors import InputError, listed
from runout.data.formatting import counted, number, percent
from runout.pipeline.question import Evaluation
from runout.questions.diagnose._network import FromGivenModel
from runout.questions.diagnose.model import PomdpModel
from runout.questions.diagnose.spec import DiagnoseSpec, amounts
from runout.report.sections.common import ranking_chart
from runout.report.sections.skill import estimate_figure
from runout.validation.cross_validation import OutOfFold
from runout.validation.resampling import mean_of_runs


@dataclass(frozen=True, kw_only=True)
class PomdpEvaluation(Evaluation):
    """Values are costs where the POMDP is written in costs, and else rewards."""

    model: PomdpModel
    decision: dict[str, str]
    pomdp: Pomdp
    blind: dict[str, float]  # the value of always repeating each action
    sighted: float  # the value if the state could be seen
    shares: np.ndarray  # of the simulated steps, for each action

    @property
    def word(self) -> str:
        return "cost" if self.pomdp.in_costs else "reward"


class FromPomdp(FromGivenModel[Pomdp]):
    def prepare(self) -> Pomdp:
        spec, given = self.spec, self.given
        return replace(given, discount=spec.discount or given.discount, start=_belief(spec, given))

    def evaluate(self, data: Pomdp, held_out: OutOfFold) -> PomdpEvaluation:
        try:
            policy = bayes.solve_pomdp(data, seed=self.spec.seed)
        except InputError as error:
            raise InputError(f"{self.spec.input_name}: {error}") from None
        model = PomdpModel(data.states, data.actions, policy, data.in_costs)
        blind = dict(zip(data.actions, model.sign * data.blind_values() @ data.start, strict=True))
        totals, shares = data.simulate_values(policy, self.spec.seed)
        value, simulated = float(model.value(data.start)), mean_of_runs(model.sign * totals)
        return PomdpEvaluation(
            metrics={"value": value, "simulated_value": simulated},
            baselines={f"always {one}": {"value": own} for one, own in blind.items()},
            decision={"action": data.actions[int(policy.action(data.start))]},
            model=model,
            pomdp=data,
            blind=blind,
            sighted=model.sign * float((data.sighted_values() @ data.start).max()),
            shares=shares,
        )

    def summary(self, evaluation: PomdpEvaluation) -> dict[str, Any]:
        pomdp = evaluation.pomdp
        return {
            "value": evaluation.metrics["value"],
            "values": evaluation.word,
            "discount": pomdp.discount,
            "belief": dict(zip(pomdp.states, pomdp.start, strict=True)),
            "value_if_seen": evaluation.sighted,
            "vectors": len(evaluation.model.policy.actions),
        }

    def report(self, evaluation: PomdpEvaluation) -> Page:
        pomdp, model, word, blind = (
            evaluation.pomdp,
            evaluation.model,
            evaluation.word,
            evaluation.blind,
        )
        value, simulated = evaluation.metrics["value"], evaluation.metrics["simulated_value"]
        plainest = max(blind, key=lambda name: model.sign * blind[name])
        figure = estimate_figure("Simulated", simulated, partial(number, digits=4))
        rows = [
            ("This policy, as solved", number(value, 5)),
            ("This policy, simulated", f"{number(simulated.value, 5)} ({figure.note})"),
            *((f"Always '{one}'", number(own, 5)) for one, own in blind.items()),
            ("If the state could be seen", number(evaluation.sighted, 5)),
        ]
        caption = (
            f"At a discount of {pomdp.discount:g}. The solved figure is a bound that the best "
            "policy reaches or beats; the simulated one has its 95% interval."
        )
        header = ["Policy", word.capitalize()]
        values = ReportTable(f"Expected discounted {word}", caption, header, rows, [0])
        axis, shares = "Share of the steps (%)", 100 * evaluation.shares
        blocks: list[Block] = [
            _picture(pomdp, model, word, self.spec.seed),
            ranking_chart(
                "What it does", "In the simulated runs.", axis, "", pomdp.actions, shares
            ),
            _when_sure(pomdp, model, word),
        ]
        size = (
            counted(len(pomdp.actions), "action"),
            counted(len(pomdp.observations), "observation"),
        )
        return Page(
            title=f"Policy: {self.spec.input_name}",
            answer=f"From the present belief, the policy's expected {word} is {number(value, 4)}, "
            f"against {number(blind[plainest], 4)} for always choosing '{plainest}'.",
            action=f"Choose '{evaluation.decision['action']}'.",
            figures=[
                KeyFigure(f"Expected {word}", number(value, 4), f"discount {pomdp.discount:g}"),
                figure,
                KeyFigure("Model", counted(len(pomdp.states), "state"), ", ".join(size)),
            ],
            sections=[
                Section("The policy", blocks, "action"),
                Section("Against the baselines", [values]),
            ],
        )


def _belief(spec: DiagnoseSpec, pomdp: Pomdp) -> np.ndarray:
    if not (given := amounts(spec.belief)):
        return pomdp.start
    if unknown := [state for state in given if state not in pomdp.states]:
        raise InputError(f"There is no state {listed(unknown)}. There are {listed(pomdp.states)}.")
    belief = np.array([given.get(state, 0.0) for state in pomdp.states])
    if len(given) == len(belief) - 1:  # the one state that is not named has the rest
        belief[[state not in given for state in pomdp.states]] = max(1 - belief.sum(), 0)
    if abs(belief.sum() - 1) > 0.011:
        raise InputError(f"--belief adds up to {belief.sum():g}. Give shares that add up to 1.")
    return belief / belief.sum()


def _picture(pomdp: Pomdp, model: PomdpModel, word: str, seed: int) -> Chart:
    if len(pomdp.states) == 2:
        x = np.linspace(0, 1, 201)
        beliefs, label = np.column_stack([1 - x, x]), f"Probability of '{pomdp.states[1]}'"
    else:
        met = [beliefs for _, beliefs, _ in pomdp.simulate(model.policy.action, 10, 150, seed)]
        beliefs, label = np.unique(np.vstack(met), axis=0), "Uncertainty about the state (bits)"
        x = -(beliefs * np.log2(np.maximum(beliefs, 1e-300))).sum(axis=1)
    actions, y = model.policy.action(beliefs), model.value(beliefs)
    series = [
        Series(name, x[actions == k], y[actions == k], "points")
        for k, name in enumerate(pomdp.actions)
    ]
    caption = "Each point is a belief, coloured by the action that the policy takes there."
    return Chart("The policy", caption, label, f"Expected {word}", series)


def _when_sure(pomdp: Pomdp, model: PomdpModel, word: str) -> ReportTable:
    sure = np.eye(len(pomdp.states))
    parts = zip(
        pomdp.states, pomdp.start, model.policy.action(sure), model.value(sure), strict=True
    )
    rows = [
        (state, percent(now), pomdp.actions[action], value) for state, now, action, value in parts
    ]
    header = ["State", "Believed now", "Action", f"Expected {word}"]
    return ReportTable(
        "If the state were known now", "What the policy would do, sure of each state.", header, rows
    )
