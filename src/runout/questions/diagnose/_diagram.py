"""The best policy of an influence diagram, and what each test is worth."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout import bayes
from runout.data.content import Block, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.formatting import number, percent
from runout.pipeline.question import Evaluation
from runout.questions.diagnose._network import FromGivenModel, states_of
from runout.questions.diagnose._page_network import belief_drawing, worded
from runout.validation.cross_validation import OutOfFold

_MOST_RULES_WORDED = 5
_KINDS = {
    "test": "test",
    "observed": "known anyway",
    "perfect knowledge": "hidden: a perfect test, in place of all others",
}


@dataclass(frozen=True, kw_only=True)
class DiagramEvaluation(Evaluation):
    evidence: dict[str, str]
    strategy: bayes.Strategy
    beliefs: np.ndarray  # under that strategy
    worths: list[bayes.InformationValue]
    fixed: dict[str, float]  # the cost of always making each choice


class FromDiagram(FromGivenModel[bayes.InfluenceDiagram]):
    def evaluate(self, data: bayes.InfluenceDiagram, held_out: OutOfFold) -> DiagramEvaluation:
        evidence = states_of(self.spec.evidence, data.network)
        strategy = bayes.best_strategy(data, evidence)
        worths = bayes.values_of_information(data, evidence)
        fixed = bayes.fixed_choice_costs(data, evidence)
        metrics = {"expected_cost": strategy.expected_cost}
        return DiagramEvaluation(
            metrics=metrics,
            baselines={f"always {option}": {"expected_cost": own} for option, own in fixed.items()},
            decision=metrics | {"policy": strategy.rules, "values_of_information": worths},
            evidence=evidence,
            strategy=strategy,
            beliefs=bayes.infer_case(strategy.network, strategy.network.codes(evidence)).values[0],
            worths=worths,
            fixed=fixed,
        )

    def summary(self, evaluation: DiagramEvaluation) -> dict[str, Any]:
        posteriors = evaluation.strategy.network.named(evaluation.beliefs)
        return {"posteriors": posteriors, "evidence": evaluation.evidence}

    def report(self, evaluation: DiagramEvaluation) -> Page:
        strategy, fixed, cost = (
            evaluation.strategy,
            evaluation.fixed,
            evaluation.strategy.expected_cost,
        )
        decisions = [strategy.network.names[decision] for decision in self.given.decisions]
        plainest = min(fixed, key=fixed.__getitem__)
        saving = round(fixed[plainest] - cost, 9)
        tests = [
            KeyFigure(f"Value of {w.name}", number(w.value, 4), f"at a price of {number(w.price)}")
            for w in evaluation.worths[:3]
            if w.price is not None
        ]
        return Page(
            title=f"Decision: {self.spec.input_name}",
            answer=f"The best policy has an expected cost of {number(cost, 4)}, against "
            f"{number(fixed[plainest], 4)} for always choosing '{plainest}'."
            + (" A negative cost is a gain." if cost < 0 else ""),
            action=_action(strategy, self.given),
            figures=[
                KeyFigure("Expected cost", number(cost, 4)),
                KeyFigure("Saved", number(saving, 4), f"against '{plainest}'"),
                *tests,
            ],
            sections=[
                Section(
                    "The policy",
                    [_rules(strategy), _comparison(cost, fixed, decisions[-1])],
                    "action",
                ),
                Section("The value of information", _worth_blocks(evaluation.worths), "why"),
                Section("The diagram", [_drawing(evaluation, decisions)]),
            ],
        )


def _rules(strategy: bayes.Strategy) -> ReportTable:
    rules = [
        (r.decision, worded(r.when, 99) or "always", r.choose, percent(r.probability))
        for r in strategy.rules
    ]
    caption = "In the order of the decisions. What makes no difference to a choice is left out."
    header = ["Decision", "When", "Choose", "How often"]
    return ReportTable("The best policy", caption, header, rules)


def _drawing(evaluation: DiagramEvaluation, decisions: list[str]) -> Block:
    """Without the arcs into a decision that its rules do not use."""
    network, rules = evaluation.strategy.network, evaluation.strategy.rules
    drawing = belief_drawing(network, evaluation.beliefs, evaluation.evidence, decisions)
    names, needed = network.names, {(name, rule.decision) for rule in rules for name in rule.when}
    arcs = [
        (a, b, strength)
        for a, b, strength in drawing.arcs
        if names[b] not in decisions or (names[a], names[b]) in needed
    ]
    return replace(drawing, title="Under the best policy", arcs=arcs)


def _action(strategy: bayes.Strategy, diagram: bayes.InfluenceDiagram) -> str:
    names, words = diagram.network.names, []
    tests = {names[decision]: names[result] for decision, result, _ in diagram.tests}
    for rule in strategy.rules[:_MOST_RULES_WORDED]:
        deed = f"choose '{rule.choose}'" + f" for {rule.decision}" * (
            len(diagram.decisions) > len(tests) + 1
        )
        if rule.decision in tests:
            deed = f"{'do' if rule.choose == 'yes' else 'skip'} the test {tests[rule.decision]}"
        words.append(
            f"If {worded(rule.when)}, {deed}." if rule.when else f"{deed[0].upper()}{deed[1:]}."
        )
    return " ".join(words) + " The policy below has the rest." * (len(words) < len(strategy.rules))


def _comparison(cost: float, fixed: dict[str, float], decision: str) -> Chart:
    labels = [f"always {option}" for option in fixed]
    series = [
        Series("", ["best policy"], [cost], "hbars", "model"),
        Series("", labels, list(fixed.values()), "hbars", "baseline"),
    ]
    caption = f"Against settling '{decision}' beforehand, with no tests. Shorter is better."
    return Chart("Expected cost", caption, "Expected cost", "", series)


def _worth_blocks(worths: list[bayes.InformationValue]) -> list[Block]:
    rows = [
        (w.name, _KINDS[w.kind], w.value, w.price, None if w.price is None else w.value - w.price)
        for w in worths
    ]
    caption = "By how much knowing it lowers the expected cost, with all other choices made well."
    header = ["Variable", "Kind", "Value", "Price", "Value less price"]
    return [ReportTable("What information is worth", caption, header, rows)] if rows else []
