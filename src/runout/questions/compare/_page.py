"""The report of ``runout compare``."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.content import Block, Cell, Chart, KeyFigure, Mark, Page, ReportTable, Section
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent
from runout.pipeline.question import Evaluation
from runout.questions.compare._caveats import Caveats, find_caveats
from runout.questions.compare._charts import over_time
from runout.questions.compare._data import Comparison
from runout.questions.compare._differences import Compared, Difference
from runout.questions.compare._drift import shared_rows
from runout.questions.compare.spec import CompareSpec
from runout.report.sections.common import estimate_series, findings_section, gallery
from runout.validation.resampling import Estimate

_MOST_FIGURES, _MOST_CHARTS, _MOST_BARS, _MOST_ROWS = 4, 8, 15, 60
_URGENCY = ("different", "too early", "not shown", "cannot tell", "equivalent")
_WORDS = {"not shown": "no difference shown"}
_TALLIED = {"not shown": "with no difference shown", "cannot tell": "that cannot be told"}


@dataclass(frozen=True, kw_only=True)
class CompareEvaluation(Evaluation):
    data: Comparison
    compared: list[Compared]  # the targets, then the measures of traces
    ranking: list[Difference]  # the clearest first
    alpha: float  # the chance that one interval of the main outcomes misses


def build_page(found: CompareEvaluation, spec: CompareSpec) -> Page:
    data, by_name = found.data, {one.outcome.name: one for one in found.compared}
    main = [one for one in found.compared if not one.outcome.sensor] or found.compared
    names = {one.outcome.name for one in main}
    ordered = [each for each in found.ranking if each.target in names]
    ordered.sort(key=lambda each: _URGENCY.index(each.answer))
    top, lead = ordered[0], by_name[ordered[0].target]
    spreads = [each for one in main for each in one.spreads]
    shown = dict.fromkeys(each.target for each in (*ordered[:_MOST_BARS], *found.ranking))
    charted = [by_name[name] for name in shown][:_MOST_CHARTS]
    subject = lead.outcome.name if len(main) == 1 else counted(len(main), "outcome")
    answer = _sentence(top, lead, data, spec.margin)
    if top.answer != "cannot tell":
        answer += _of_caveats(find_caveats(data, lead.outcome, top, found.alpha), lead)
    answer += _tally(ordered) + _of_spreads(spreads)
    figures = [
        KeyFigure(
            _pair(each, len(main) > 1),
            _amount(each.value, by_name[each.target], "+"),
            f"{_WORDS.get(each.answer, each.answer)}: "
            + (each.note or _interval(each, by_name[each.target])),
        )
        for each in ordered[:_MOST_FIGURES]
    ]
    course = gallery("Outcome", [over_time(data, one.outcome) for one in charted])
    differences = [_intervals(one, spec.margin) for one in charted if one.outcome.name in names]
    return Page(
        title=f"{subject} by {data.between}" if data.between else f"{subject}, before and after",
        answer=answer,
        verdict_note=_basis(data, lead, len(ordered)),
        action=_action(top, lead, data, spec.margin),
        figures=figures,
        assumptions=_cautions(data, lead),
        sections=[
            Section("Where they differ most", _ranking(found, by_name), "answer"),
            Section("Control chart", [] if data.between else course, "answer"),
            Section(
                "Differences",
                [*gallery("Outcome", differences), _table(ordered, by_name)],
                "answer",
            ),
            Section("Over time", course if data.between else []),
            Section("Spread", [*_spread_table(spreads), *_variance_table(main, data)]),
            Section("The groups", [_group_table(main, data)]),
            findings_section(found.findings),
        ],
    )


def _amount(value: float, one: Compared, plus: str = "") -> str:
    is_rate = one.outcome.is_rate and not np.isnan(value)
    return plus * bool(value > 0) + (
        f"{number(100 * value, 2)} points" if is_rate else number(value)
    )


def _interval(each: Difference, one: Compared) -> str:
    low, high = (_amount(end, one, "+") for end in (each.low, each.high))
    return "n/a" if np.isnan(each.low) else f"{low.removesuffix(' points')} to {high}"


def _pair(each: Difference, with_target: bool) -> str:
    return f"{each.target}: " * with_target + f"{each.to} minus {each.start}"


def _tally(ordered: Sequence[Difference]) -> str:
    counts = Counter(_TALLIED.get(each.answer, each.answer) for each in ordered)
    parts = ", ".join(f"{count:,} {answer}" for answer, count in counts.items())
    return f" Of {len(ordered):,} comparisons: {parts}." * (len(ordered) > 1)


def _sentence(top: Difference, one: Compared, data: Comparison, margin: float | None) -> str:
    what = f"the bad rate of '{top.target}'" if one.outcome.is_rate else f"'{top.target}'"
    where = f"for {data.between} {top.to} than for {top.start}"
    both = f"between {data.between} {top.start} and {top.to}"
    if not data.between:
        where, both = "after the change than before", "between before and after the change"
    if top.answer == "cannot tell":
        return f"Nothing can be said of {what} {both}: {top.note}."
    interval, limit = f"95% sure: {_interval(top, one)}", _amount(margin or 0, one)
    side = f"{_amount(abs(top.value), one)} {'higher' if top.value > 0 else 'lower'} {where}"
    beyond = ", beyond its drift" * (one.drifts and data.made.is_change)
    differs = f"{what[0].upper()}{what[1:]} is {side}{beyond} ({interval})"
    if top.answer == "different":
        return differs + f", clearly more than the margin of {limit}" * bool(margin) + "."
    if top.answer == "equivalent":
        return f"The difference in {what} {both} is within the margin of {limit} ({interval})."
    if top.is_shown:
        return f"{differs}. It is too early to say whether that is more than the margin of {limit}."
    opening = "It is too early to say: no" if margin else "No"
    return (
        f"{opening} difference in {what} is shown {both}{beyond}, but one as large as "
        f"{_amount(max(top.high, -top.low), one)} is not ruled out ({interval})."
    )


def _of_caveats(caveats: Caveats, one: Compared) -> str:
    text = ""
    if caveats.confounder:
        name, held = caveats.confounder
        text += (
            f" But they differ in '{name}' too, and at equal '{name}', {_pair(held, False)} is "
            f"{_amount(held.value, one, '+')} ({_interval(held, one)}). Unless it is a "
            "consequence, add it to --adjust."
        )
    if caveats.modifier:
        name, ends = caveats.modifier
        each = (f"{_amount(own.value, one, '+')} for {label}" for label, own in ends.items())
        text += (
            f" That is an average over '{name}': it is {' and '.join(each)}. See each with --by."
        )
    return text


def _of_spreads(spreads: Sequence[Difference]) -> str:
    if not (shown := [each for each in spreads if each.answer == "different"]):
        return ""
    top = max(shown, key=lambda each: max(each.low, 1 / each.high))
    wide, narrow = (top.to, top.start) if top.value > 1 else (top.start, top.to)
    return (
        f" The spread {top.note} in '{top.target}' is {number(max(top.value, 1 / top.value), 2)} "
        f"times as large for '{wide}' as for '{narrow}'."
    )


def _basis(data: Comparison, one: Compared, count: int) -> str:
    made, text = data.made, f"From {counted(int(one.units.sum()), 'unit')}"
    if data.lot_name:
        text += f" in {counted(data.lot_count, 'lot')}"
        text += ", compared within lots" * bool(shared_rows(made.lots, made.groups).mean() > 0.5)
    if data.adjusted:
        text += f", at equal {listed(column.name for column in data.adjusted)}"
    if one.drifts:
        text += f". The level drifts along {data.order_name}, which the range allows for"
    elif made.is_change and not _has_one_time_each(data):
        text += ". The range allows for a drift too slight to see"
    return text + f". The ranges allow for making {count:,} comparisons" * (count > 1) + "."


def _action(top: Difference, one: Compared, data: Comparison, margin: float | None) -> str:
    noun = "lot" if data.lot_name else "unit"
    if top.answer == "cannot tell":
        return f"Make more {noun}s of each group under the same conditions, and compare again."
    if top.answer in ("different", "equivalent"):
        return ""
    if one.drifts and data.made.is_in_blocks:
        return "More of the same will not settle it, because of the drift. Run the two in turns."
    if not margin:
        return (
            "To learn whether they match, give --margin: the largest difference that is harmless."
        )
    if top.more is None:
        return f"Even a thousand times as many {noun}s would not settle so narrow a margin."
    return (
        f"About {counted(top.more, f'more {noun}')}, of both groups together, would settle it, "
        "unless the true difference is nearer to the margin than it seems."
    )


def _has_one_time_each(data: Comparison) -> bool:
    return (
        data.time is not None and data.made.is_change and data.time.n_unique() <= len(data.labels)
    )


def _cautions(data: Comparison, one: Compared) -> list[str]:
    if _has_one_time_each(data):
        return ["Each group was made at one time, so a drift or a bad day counts as a difference."]
    if one.drifts and data.made.is_in_blocks and not data.made.is_timed:
        return ["The groups come one after another. Give --time, to tell a drift from a step."]
    if any(each.is_shown for each in one.differences):
        other = "differs between the groups" if data.between else "changed at that time"
        return [f"Anything else that {other} is part of the difference, unless it is in --adjust."]
    return []


def _bars(title: str, axis: str, named: dict[str, Estimate], marks: Sequence[Mark] = ()) -> Chart:
    caption = "With 95% intervals. One that includes zero does not prove that the groups match."
    bars = estimate_series("difference", [*named], [*named.values()], "hbars")
    return Chart(title, caption, axis, "", [bars], marks, wide=True)


def _intervals(one: Compared, margin: float | None) -> Chart:
    scale, name = 100 if one.outcome.is_rate else 1, one.outcome.name
    shown = sorted(one.differences, key=lambda each: -each.least_size)[:_MOST_BARS]
    named = {_pair(d, False): Estimate(*scale * np.r_[d.value, d.low, d.high]) for d in shown}
    marks = [Mark("x", -scale * margin, scale * margin, "margin")] if margin else []
    return _bars(name, f"{name}, points of bad rate" if one.outcome.is_rate else name, named, marks)


def _ranking(found: CompareEvaluation, by_name: dict[str, Compared]) -> list[Block]:
    """The clearest difference of each target, and of each sensor."""
    best: dict[str, Difference] = {}
    for each in (each for each in found.ranking if np.isfinite(each.least_size) and each.value):
        best.setdefault(by_name[each.target].outcome.sensor or each.target, each)
    if len(found.compared) < 2 or not best:
        return []
    named = {
        _pair(each, True) if len(found.data.pairs) > 1 else each.target: Estimate(
            *np.r_[each.value, each.low, each.high] * each.size / each.value
        )
        for each in [*best.values()][:_MOST_BARS]
    }
    axis = "difference, in standard deviations of the units of a group"
    if len(found.data.pairs) == 1:
        axis = f"{_pair(found.ranking[0], False)}, in standard deviations"
    return [_bars("The clearest difference of each outcome or sensor", axis, named)]


def _cut(title: str, caption: str, header: list[str], rows: list[list[Cell]]) -> ReportTable:
    caption += " The results' folder has all rows." * (len(rows) > _MOST_ROWS)
    marked = [place for place, row in enumerate(rows[:_MOST_ROWS]) if "different" in row]
    return ReportTable(title, caption, header, rows[:_MOST_ROWS], marked)


def _table(ordered: Sequence[Difference], by_name: dict[str, Compared]) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            *(each.target, each.start, each.to, _amount(each.value, by_name[each.target], "+")),
            *(_interval(each, by_name[each.target]), _WORDS.get(each.answer, each.answer)),
            f"about {each.more:,} more would settle it" if each.more else each.note,
        ]
        for each in ordered
    ]
    header = ["Outcome", "From", "To", "Difference", "95% interval", "Answer", ""]
    return _cut("All differences", "'To' minus 'from', the clearest first.", header, rows)


def _spread_table(spreads: Sequence[Difference]) -> list[Block]:
    rows: list[list[Cell]] = [
        [
            *(each.target, each.note, each.start, each.to, number(each.value)),
            *(f"{number(each.low)} to {number(each.high)}", _WORDS.get(each.answer, each.answer)),
        ]
        for each in sorted(spreads, key=lambda each: each.answer != "different")
    ]
    header = ["Outcome", "Spread", "From", "To", "Ratio", "95% interval", "Answer"]
    caption = "The mean distance from the centre, 'to' over 'from'. A ratio of 1 is no difference."
    return [_cut("Differences in spread", caption, header, rows)] if rows else []


def _variance_table(main: Sequence[Compared], data: Comparison) -> list[Block]:
    rows: list[list[Cell]] = [
        [
            *(
                one.outcome.name,
                source.replace("groups", f"groups of {data.between}" if data.between else "phases"),
            ),
            *(number(np.sqrt(variance)), percent(variance / (sum(one.variances.values()) or 1))),
        ]
        for one in main
        for source, variance in one.variances.items()
    ]
    header = ["Outcome", "Source", "Standard deviation", "Share of the variance"]
    caption = "Work on the largest share first. From few lots or groups, the shares are rough."
    return [_cut("Where the variation comes from", caption, header, rows)] if rows else []


def _group_table(main: Sequence[Compared], data: Comparison) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            *(one.outcome.name, label, int(one.units[k])),
            int(one.lots[k]) if data.lot_name else None,
            f"{percent(one.means[k])} bad" if one.outcome.is_rate else number(one.means[k], 5),
            None if one.outcome.is_rate else number(one.deviations[k]),
        ]
        for one in main
        for k, label in enumerate(data.labels)
    ]
    header = ["Outcome", "Group", "Units", "Lots", "Mean", "Standard deviation"]
    return _cut("As measured", "Nothing is adjusted for here.", header, rows)
