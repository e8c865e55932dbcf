"""The best policy of an influence diagram, and what each test is worth."""

from dataclasses import replace

from runout import bayes
from runout.data.content import Block, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.formatting import number, percent
from runout.pipeline.result import Result
from runout.questions.diagnose._page_query import belief_drawing, worded
from runout.questions.diagnose._query import states_of
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.store.files import plain

_MOST_RULES_WORDED = 5
_KINDS = {
    "test": "test",
    "observed": "known anyway",
    "perfect knowledge": "hidden: a perfect test, in place of all others",
}


def from_diagram(spec: DiagnoseSpec, diagram: bayes.InfluenceDiagram, name: str) -> Result:
    evidence = states_of(spec.evidence, diagram.network)
    strategy = bayes.best_strategy(diagram, evidence)
    worths = bayes.values_of_information(diagram, evidence)
    fixed = bayes.fixed_choice_costs(diagram, evidence)
    network = strategy.network
    beliefs = bayes.infer_case(network, network.codes(evidence)).values[0]
    decisions = [network.names[decision] for decision in diagram.decisions]
    drawing = belief_drawing(network, beliefs, evidence, decisions)
    needed = {(name, rule.decision) for rule in strategy.rules for name in rule.when}
    arcs = [
        (a, b, strength)
        for a, b, strength in drawing.arcs
        if b not in diagram.decisions or (network.names[a], network.names[b]) in needed
    ]
    plainest, cost = min(fixed, key=fixed.__getitem__), strategy.expected_cost
    rules = [
        (r.decision, worded(r.when, 99) or "always", r.choose, percent(r.probability))
        for r in strategy.rules
    ]
    caption = "In the order of the decisions. What makes no difference to a choice is left out."
    policy = ReportTable(
        "The best policy", caption, ["Decision", "When", "Choose", "How often"], rules
    )
    sections = [
        Section("The policy", [policy, _comparison(cost, fixed, decisions[-1])]),
        Section("The value of information", _worth_blocks(worths)),
        Section("The diagram", [replace(drawing, title="Under the best policy", arcs=arcs)]),
    ]
    page = Page(
        title=f"Decision: {name}",
        answer=f"The best policy has an expected cost of {number(cost, 4)}, against "
        f"{number(fixed[plainest], 4)} for always choosing '{plainest}'."
        + " A negative cost is a gain."
        * (cost < 0),
        action=_action(strategy, diagram),
        figures=[
            KeyFigure("Expected cost", number(cost, 4)),
            KeyFigure(
                "Saved", number(round(fixed[plainest] - cost, 9), 4), f"against '{plainest}'"
            ),
            *(
                KeyFigure(
                    f"Value of {w.name}", number(w.value, 4), f"at a price of {number(w.price)}"
                )
                for w in worths[:3]
                if w.price is not None
            ),
        ],
        sections=[section for section in sections if section.blocks],
        command=spec.command(),
    )
    decision = {"expected_cost": cost, "policy": strategy.rules, "values_of_information": worths}
    return Result(
        spec,
        page,
        metrics={"expected_cost": cost},
        baselines={f"always {option}": {"expected_cost": own} for option, own in fixed.items()},
        decision=plain(decision),
        summary=plain({"posteriors": network.named(beliefs), "evidence": evidence}),
    )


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
