"""The report's sections on what drives the forecast, and on the fitted models."""

import numpy as np

from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Series
from runout.data.formatting import number
from runout.questions.forecast._drawing import gallery, times
from runout.questions.forecast._evidence import Evidence
from runout.series import autocorrelations

_MOST_TERMS = 60
_MOST_LINES = 6
_CHECKS = {
    "adf": "Unit root (ADF)",
    "kpss": "Stationary (KPSS)",
    "autocorrelation": "Uncorrelated",
    "variance_bursts": "No bursts",
    "variance_shift": "Steady size",
    "normality": "Normal",
}


def why_blocks(evidence: Evidence) -> list[Block]:
    drivers, heeded = evidence.reasons
    blocks: list[Block] = []
    if len(drivers) > 1:
        names, shares = ([each[key] for each in drivers[:15]] for key in ("source", "share"))
        caption = "Each one's part in how far forecasts lie from the series' mean."
        bars = Series("Share", names, 100 * np.array(shares), "hbars", "model")
        blocks.append(Chart("What moves the forecast", caption, "Share (%)", "", [bars]))
    if heeded is not None:
        intake = evidence.model.intake
        names = [evidence.target_words, *intake.known_columns, *intake.watched]
        back, parts = np.arange(1 - len(heeded), 1), 100 * heeded / (heeded.sum() or 1)
        strongest = np.argsort(-heeded.sum(axis=0), kind="stable")[:_MOST_LINES]
        blocks.append(
            Chart(
                "What the networks heed",
                "How much each past reading moves their forecasts. The latest is on the right.",
                f"Steps from the latest reading, of {intake.clock.step_words}",
                "Share (%)",
                [Series(names[column], back, parts[:, column]) for column in strongest],
            )
        )
    return [*blocks, *_parts(evidence)]


def _parts(evidence: Evidence) -> list[Block]:
    slow, fast, axis = [], [], evidence.model.intake.clock.name
    for place, parts in evidence.parts.items():
        history, model = evidence.fitted_steps(place), evidence.fits[place].model
        if history.readings < 8:
            continue
        steps, name = times(evidence, history, history.first, len(history.y)), history.name
        level = parts.trend + parts.cycle
        lines = [
            Series(
                "With the remainder",
                steps,
                model.from_scale(level + parts.remainder),
                "line",
                "baseline",
            ),
            Series("Trend and cycle", steps, model.from_scale(level), "line", "caution"),
            Series("Trend", steps, model.from_scale(parts.trend), "line", "model"),
        ]
        caption = "With seasons and known inputs taken out. The cycle has no fixed length."
        title = "Trend and cycle" + f": {name}" * bool(history.key)
        slow.append(Chart(title, caption, axis, evidence.target_words, lines, wide=True))
        if parts.periods:
            count = min(round(parts.periods[-1]) * (1 + (len(parts.periods) == 1)), len(history.y))
            season = 100 * np.expm1(parts.season) if model.logged else parts.season
            lengths = " and ".join(map(evidence.model.intake.clock.words, parts.periods))
            fast.append(
                Chart(
                    "The season" + f": {name}" * bool(history.key),
                    f"What the season adds, on average. It repeats every {lengths}.",
                    axis,
                    "Effect (%)" if model.logged else evidence.target_words,
                    [Series("Season", steps[-count:], season[-count:], "line", "model")],
                    wide=True,
                )
            )
    return [*gallery(slow), *gallery(fast)]


def _p(value: float | None) -> str:
    if value is None or np.isnan(value):
        return ""
    return f"{value:.3f}"


def model_blocks(evidence: Evidence) -> list[Block]:
    models: list[list[Cell]] = []
    checks: list[list[Cell]] = []
    terms: list[list[Cell]] = []
    for place in evidence.shown:
        name, fit = evidence.histories[place].name, evidence.fits[place]
        roots = fit.roots()
        nearest = [
            min(
                (
                    np.abs(own).min(initial=np.inf)
                    for part, own in roots.items()
                    if part[-2:] == kind
                ),
                default=np.inf,
            )
            for kind in ("ar", "ma")
        ]
        sizes = (number(size, 4) if size < np.inf else "" for size in nearest)
        models.append([name, str(fit.model), number(fit.variance**0.5), *sizes])
        checks.append([name, *(_p(evidence.checks[place][key].p_value) for key in _CHECKS)])
        waves = range(
            len(fit.model.partials) + (fit.model.terms.power is not None),
            len(fit.model.partials) + fit.model.terms.count,
        )
        for row, (term, value, error, p) in enumerate(evidence.terms[place].iter_rows()):
            if row not in waves:
                terms.append([name, term, number(value, 4), number(error) if error else "", _p(p)])
    blocks: list[Block] = [
        ReportTable(
            "Fitted models",
            "The deviation is that of one step's surprise. Roots are the smallest in size: an AR "
            "root near 1 fades slowly, and an MA root near 1 all but undoes a differencing.",
            ["Series", "Model", "Deviation", "AR root", "MA root"],
            models,
        ),
        ReportTable(
            "Coefficients",
            "An input's estimate is what one more unit of it adds. coefficients.csv has all, with "
            "the waves of the seasons.",
            ["Series", "Term", "Estimate", "Standard error", "p"],
            terms[:_MOST_TERMS],
        ),
        ReportTable(
            "Checks",
            "A p-value under 0.01 speaks against the heading. The first two are of the readings, "
            "with KPSS between 0.01 and 0.1; the others are of the model's one-step errors.",
            ["Series", *_CHECKS.values()],
            checks,
        ),
    ]
    return [*(b for b in blocks if not isinstance(b, ReportTable) or b.rows), *_residuals(evidence)]


def _residuals(evidence: Evidence) -> list[Block]:
    charts = []
    for place in evidence.shown:
        history, fit = evidence.histories[place], evidence.fits[place]
        if fit.count < 20 or not fit.variance:
            continue
        lags, chance = (
            min(max(30, 2 * fit.model.shape.period), fit.count // 3),
            1.96 / fit.count**0.5,
        )
        values = autocorrelations(fit.residuals, lags)[1:]
        charts.append(
            Chart(
                "What is left in the errors" + f": {history.name}" * bool(history.key),
                "The autocorrelation of one-step errors. By chance, one bar in 20 leaves the band.",
                "Lag (steps)",
                "Autocorrelation",
                [Series("Errors", np.arange(1, lags + 1), values, "bars", "model")],
                [Mark("y", -chance, chance)],
                wide=True,
            )
        )
    return gallery(charts)
