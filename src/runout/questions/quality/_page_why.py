"""The drivers with a chart for each of the strongest, the small tree, and the coefficients."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Series
from runout.data.examples import sample_rows
from runout.data.formatting import counted, distinct_numbers, number, percent
from runout.data.traces import Traces
from runout.explain import Driver
from runout.explain.bins import FEWEST_OF_A_LEVEL, MISSING, Bins, mean_difference
from runout.explain.rules import TreeRule
from runout.features import SourceRegion, segment_samples
from runout.functional import to_grid
from runout.questions.quality._drivers import charted_outcome, effect_words
from runout.questions.quality._evaluation import QualityEvaluation
from runout.questions.quality._words import word_blocks
from runout.report.sections.common import estimate_series, ranking_chart
from runout.report.sections.skill import metric_name
from runout.validation.resampling import Estimate, with_exact_interval

_TERMS_SHOWN = 12
_BLANK = "\N{NO-BREAK SPACE}"
_DRIVERS_LISTED = 12
_DRIVERS_DRAWN = 6
_LEAST_SHARE_DRAWN = 0.2  # of the strongest driver's importance
_CURVES_IN_BAND = 400
_CURVES_DRAWN = 8
_POINTS = 160
_MOST_BARS = 14


def why_blocks(evaluation: QualityEvaluation) -> list[Block]:
    if evaluation.probes is None:
        return ["No drivers are shown: without a signal, any ranking would be noise."]
    listed = evaluation.ranking[:_DRIVERS_LISTED]
    blocks: list[Block] = [
        ranking_chart(
            "What drives the predictions",
            "How far each input moves a unit's prediction, on average. A driver goes with "
            "the outcome; whether it causes it is for an experiment to show.",
            "Average weight in a prediction"
            if evaluation.target.classes
            else f"Average effect ({evaluation.contribution_unit})",
            "Importance",
            [driver.description for driver in listed],
            [driver.importance for driver in listed],
            wide=True,
        ),
        *_effect_table(evaluation, listed),
    ]
    facts = evaluation.data.units.facts
    first_trace = next((driver for driver in listed if driver.stretch), None)
    for driver in listed[:_DRIVERS_DRAWN]:
        if driver.importance < _LEAST_SHARE_DRAWN * listed[0].importance and driver != first_trace:
            continue
        if driver.stretch:
            blocks += _trace_chart(evaluation, driver, driver.stretch)
        elif driver.source in evaluation.data.texts:
            blocks += word_blocks(evaluation.validation, driver.source)
        elif driver.source in facts.columns:
            blocks += _column_chart(evaluation, facts[driver.source])
    return blocks


def _curves(
    traces: Traces, place: SourceRegion, units: np.ndarray, span: float | None
) -> np.ndarray:
    samples, offsets = segment_samples(traces, units, place.step)
    lengths = np.diff(offsets)
    along = traces.along[samples]
    along = along - np.repeat(along[offsets[:-1][lengths > 0]], lengths[lengths > 0])
    values = traces.values[traces.sensors.index(place.source)][samples]
    grid = to_grid(along, values, offsets, _POINTS, None if span is None else (0, span))
    return grid[~np.isnan(grid[:, 0])]


def _trace_chart(evaluation: QualityEvaluation, driver: Driver, place: SourceRegion) -> list[Chart]:
    features = evaluation.validation.held_out.saved.features
    encoder = next(
        encoder
        for encoder in features.traces
        if place.source in encoder.layout.sensors and encoder.segment.step == place.step
    )
    cache = evaluation.validation.learner.cache.view(features.preparations)
    traces, span = cache.traces[encoder.trace_set], encoder.segment.span
    x = encoder.start + np.linspace(0, encoder.duration, _POINTS)
    (usual_name, usual), (odd_name, odd) = evaluation.sides

    # Bad units have several causes, so a median of them all would hide this one.
    ranked = odd[np.argsort(-evaluation.explained_by([place.source])[odd])]
    examples = _curves(traces, place, ranked[:_CURVES_IN_BAND], span)[:_CURVES_DRAWN]
    band = _curves(traces, place, sample_rows(usual, _CURVES_IN_BAND), span)
    series = [Series(odd_name, x, curve, tone="bad") for curve in examples]
    if len(band):
        low, middle, high = np.quantile(band, [0.05, 0.5, 0.95], axis=0)
        series.append(Series(usual_name, x, middle, tone="good", lower=low, upper=high))
    axis = f"{traces.axis} ({traces.axis_unit})" if traces.axis_unit else traces.axis
    chart = Chart(
        driver.description,
        f"The band holds 90% of the {usual_name.lower()}. The lines are the {odd_name.lower()} "
        "that this sensor explains most, and the shaded stretch matters most.",
        axis + ("" if span else ", stretched to the usual duration"),
        place.source,
        series,
        [Mark("x", place.start, place.stop)],
    )
    return [chart] if series else []


def _effect_table(evaluation: QualityEvaluation, listed: list[Driver]) -> list[Block]:
    effects, rows = evaluation.effects, list[list[Cell]]()
    for driver in listed:
        effect = effects.get(driver.source)
        if effect and (effect.direction != "unclear" or len(rows) < _DRIVERS_DRAWN):
            words = effect_words(evaluation.target, driver.source, effect)
            rows.append([driver.description, words])
    caption = (
        "Measured on unseen units, after allowing for the other inputs. Brackets hold the 95% "
        "range. Changing the input yourself may do less, or nothing."
    )
    return [ReportTable("Which way, and how much", caption, ["Driver", "Effect"], rows)] * bool(
        rows
    )


def _column_chart(evaluation: QualityEvaluation, whole: pl.Series) -> list[Chart]:
    target, performance = evaluation.target, evaluation.validation.performance
    column = whole.gather(evaluation.validation.rows)
    bins, outcome = Bins.of(column), charted_outcome(target, performance.y)
    names = [str(level) for level in bins.levels[:_MOST_BARS]]
    if column.dtype != pl.String:
        ranges = bins.ranges or [(float(level),) * 2 for level in bins.levels]
        ends = distinct_numbers([end for each in ranges for end in each])
        names = [" to ".join(dict.fromkeys(ends[k : k + 2])) for k in range(0, len(ends), 2)]
    groups = {name: bins.codes == code for code, name in enumerate(names)}
    if column.null_count() >= FEWEST_OF_A_LEVEL:
        groups[MISSING] = column.is_null().to_numpy()
    overall, clusters = (
        float(outcome.mean()),
        np.unique(performance.clusters, return_inverse=True)[1],
    )

    def mean(group: np.ndarray) -> Estimate:
        if not target.classes:
            return mean_difference(outcome - overall, clusters, group)
        share = mean_difference(outcome / 100, clusters, group)
        share = with_exact_interval(share, int(outcome[group].sum() / 100), int(group.sum()))
        return Estimate(share.value, max(share.low, 0), min(share.high, 1))

    if len(groups) < 2:
        return []
    labels = [f"{name} ({counted(int(group.sum()), 'unit')})" for name, group in groups.items()]
    means = [mean(group) for group in groups.values()]
    label = f"Mean {target.name}, less the {number(overall, 4)} of all units"
    label = f"{target.charted_name} (%)" if target.classes else label
    caption = "The outcome by this input alone. Lines show the range that is 95% sure."
    if left_out := len(column) - sum(int(group.sum()) for group in groups.values()):
        caption += f" Rarer values are not shown: {counted(left_out, 'unit')}."
    series = estimate_series(label, labels, means, "hbars", 100 if target.classes else 1)
    marks = [Mark("x", overall, label="all units")] if target.classes else []
    return [Chart(whole.name, caption, label, "", [series], marks)]


def tree_blocks(evaluation: QualityEvaluation) -> list[Block]:
    rules, target = evaluation.rules, evaluation.target
    if not rules:
        return []
    if len(rules) < 2:
        return ["A small tree finds no split that chance would not also give."]
    rate = target.charted_name if target.target.is_undecided else "Bad rate"
    outcome, show = (
        (rate, percent) if target.classes else (f"Mean {target.name}", lambda v: number(v, 4))
    )
    kept = ""
    if not evaluation.has_signal:
        kept = " The test found no signal, so do not act on it."
    elif evaluation.gain_kept is not None:
        share = percent(max(evaluation.gain_kept, 0))
        kept = f" On unseen units it gives {share} of the full model's gain."

    def row(text: str, leaves: list[TreeRule]) -> list[Cell]:
        share = sum(rule.share for rule in leaves)
        return [text, percent(share), show(sum(rule.share * rule.value for rule in leaves) / share)]

    def branches(leaves: list[TreeRule], depth: int, indent: str) -> list[list[Cell]]:
        rows, tests = [], dict.fromkeys(r.path[depth] for r in leaves if len(r.path) > depth)
        for index, test in enumerate(tests):
            own = [rule for rule in leaves if rule.path[depth] == test]
            rows.append(row(f"{indent}{'└' if index else '├'}{_BLANK}{test}", own))
            rows += branches(own, depth + 1, indent + (_BLANK * 2 if index else "│") + _BLANK * 3)
        return rows

    worded = []
    for rule in sorted(rules, key=lambda rule: -rule.value):
        mostly = f", mostly {rule.label}" if rule.label else ""
        worded.append(row(f"If {' and '.join(rule.conditions)}{mostly}", [rule]))
    return [
        ReportTable(
            "One small tree",
            f"Read from the top: each branch narrows the one it hangs from.{kept}",
            ["Branch", "Units", outcome],
            [row("All units", rules), *branches(rules, 0, "")],
        ),
        ReportTable(
            "Its rules",
            "A rule per leaf, without the conditions that it does not need. The figures are "
            "those of the leaf's training units.",
            ["Rule", "Units", outcome],
            worded,
        ),
    ]


def coefficient_blocks(evaluation: QualityEvaluation) -> list[Block]:
    blocks: list[Block] = []
    unit = "log-odds" if evaluation.target.classes else evaluation.target.reason_unit
    for name, terms in evaluation.coefficients.items():
        if terms and (evaluation.has_signal or name == "linear"):
            caption = (
                f"The largest terms, in {unit} per standard deviation of each centred feature."
            )
            if name == "linear" and "p_value" not in terms[0]:
                caption += " Features were screened or rows weighted, so tests would not be valid."
            rows = [list(term.values()) for term in terms[:_TERMS_SHOWN]]
            columns = [*map(metric_name, terms[0])]
            blocks.append(ReportTable(f"Coefficients of the {name} model", caption, columns, rows))
    return blocks
