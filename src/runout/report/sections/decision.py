"""What to do: the action in a sentence, bands of risk, the confusion matrix and costs."""

from collections.abc import Callable, Mapping
from typing import Any

from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Series
from runout.data.formatting import number, percent
from runout.validation.performance import Performance

_CHOSEN = (
    "Every listed action follows it. It was chosen on these same units, which flatters this table "
    "a little. For the metrics and costs, each fold chose its own without the units that it judged."
)


def _scale(performance: Performance) -> tuple[str, Callable[[float], str]]:
    """What the risk is called, and how one is written."""
    return (
        ("risk", percent)
        if performance.is_probability
        else ("score", lambda score: number(score, 4))
    )


def action_words(performance: Performance, decision: Mapping[str, Any]) -> str:
    """The recommended action, and what it saves."""
    noun, show = _scale(performance)
    starts: dict[str, float] = {}
    for band in decision["bands"]:
        starts.setdefault(band["action"], band["from"])
    steps = [
        f"{action} from a {noun} of {show(at)}" for action, at in starts.items() if action != "pass"
    ]
    words = f"{' and '.join(steps).capitalize()}; pass the rest." if steps else "Pass every unit."
    if "cost_per_unit" not in decision:
        return f"{words} Give --cost-miss and --cost-false-alarm for a decision in money."
    policies = {"pass": "passing", "inspect": "inspecting", "scrap": "scrapping"}
    savings = [
        f"{'saves' if saving >= 0 else 'loses'} {number(1000 * abs(saving))} against {doing} all"
        for name, doing in policies.items()
        if (saving := decision.get(f"saving_per_unit_vs_{name}_all")) is not None
    ]
    return f"{words} Per 1,000 units, that {', '.join(savings[:-1])} and {savings[-1]}."


def decision_blocks(
    performance: Performance,
    decision: Mapping[str, Any] | None,
    chosen: str = _CHOSEN,
    advises: bool = True,
) -> list[Block]:
    """``chosen`` says how the threshold behind the confusion matrix was found."""
    if decision is None:
        return []
    blocks: list[Block] = [_bands(performance, decision)] if advises else []
    blocks += [_confusion(performance, decision, chosen), _threshold_curve(performance, decision)]
    if "cost_per_unit" in decision:
        blocks.append(_policies(decision))
    if skip := decision.get("skip_test"):
        blocks.append(_skipping(skip))
    return blocks


def _skipping(skip: dict[str, Any]) -> str:
    rate = skip["escape_rate"]
    if skip["probability_below"] <= 0:
        return (
            "No units can be shown safe enough to skip the test at an escape rate of "
            f"{percent(rate)}. "
            f"That takes at least {3 / rate:,.0f} low-risk units with no bad one among them."
        )
    return (
        f"At an escape rate of {percent(rate)}, units with a risk under "
        f"{percent(skip['probability_below'])} can skip the test. Of the held-out units "
        f"{percent(skip['share'])} would have, and {skip['escapes']:,} of those {skip['units']:,} "
        "were bad."
    )


def _bands(performance: Performance, decision: Mapping[str, Any]) -> ReportTable:
    (noun, show), has_costs = _scale(performance), "cost_per_unit" in decision
    rows: list[list[Cell]] = [
        [
            f"{show(band['from'])} to {show(band['to'])}",
            *(band[name] for name in ("action", "units", "bad")),
            percent(band["bad_rate"]),
            *([band["cost_per_unit"]] if has_costs else []),
        ]
        for band in decision["bands"]
    ]
    return ReportTable(
        f"Bands of {noun}",
        f"The units by their {noun}, with the action for each band under the {decision['rule']}.",
        [noun.capitalize(), "Action", "Units", "Bad", "Bad rate", *["Cost per unit"] * has_costs],
        rows,
        [index for index, band in enumerate(decision["bands"]) if band["action"] != "pass"],
    )


def _confusion(performance: Performance, decision: Mapping[str, Any], chosen: str) -> ReportTable:
    cells = decision["confusion"]
    return ReportTable(
        "Called bad or good",
        f"With the threshold at {_scale(performance)[1](decision['threshold'])}. {chosen}",
        ["", "Called bad", "Called good"],
        [
            ["Really bad", cells["true_positive"], cells["false_negative"]],
            ["Really good", cells["false_positive"], cells["true_negative"]],
        ],
    )


def _threshold_curve(performance: Performance, decision: Mapping[str, Any]) -> Chart:
    curve = decision["curve"]
    factor, axis = (
        (100, "from this risk (%)") if performance.is_probability else (1, "from this score")
    )
    x = factor * curve["threshold"]
    mark = Mark("x", min(factor * decision["threshold"], x[-1]), label="threshold")
    if "cost_per_unit" not in curve:
        name = "Kappa" if decision["rule"] == "best kappa" else "F1"
        caption = f"Higher is better: {name} weighs bad units caught against false alarms."
        series = [Series(name, x, curve[name.lower()], tone="model")]
        return Chart(f"{name} by threshold", caption, f"Flag {axis}", name, series, [mark])
    blankets = {
        "Pass all": decision["cost_per_unit_pass_all"],
        "Scrap all": decision["cost_per_unit_scrap_all"],
    }
    # Scrapping nearly all units can cost so much that it would flatten the part that matters.
    limit = 1.5 * min(blankets.values())
    shown = curve["cost_per_unit"] <= limit
    series = [Series("With the model", x[shown], curve["cost_per_unit"][shown], tone="model")]
    series += [
        Series(name, x[[0, -1]], [cost] * 2, "dashed", "baseline")
        for name, cost in blankets.items()
        if cost <= limit
    ]
    caption = (
        "Lower is better, with no inspection. A flat bottom means that the exact threshold "
        "matters little."
    )
    # Where inspection begins says nothing of a curve without it.
    marks = [] if decision["actions"]["inspect"] else [mark]
    return Chart("Cost by threshold", caption, f"Scrap {axis}", "Cost per unit", series, marks)


def _policies(decision: Mapping[str, Any]) -> Chart:
    costs = decision["costs"]
    blankets = {
        key.removeprefix("cost_per_unit_").replace("_", " ").capitalize(): value
        for key, value in decision.items()
        if key.startswith("cost_per_unit_")
    }
    inspection = "" if costs.inspect is None else f", an inspection {number(costs.inspect)}"
    return Chart(
        "Cost of each policy",
        f"Shorter is better. A miss costs {number(costs.miss)}, a false alarm "
        f"{number(costs.false_alarm)}{inspection}.",
        "Cost per unit",
        "",
        [
            Series(
                "With the model", ["With the model"], [decision["cost_per_unit"]], "hbars", "model"
            ),
            Series("Without", list(blankets), list(blankets.values()), "hbars", "baseline"),
        ],
    )
