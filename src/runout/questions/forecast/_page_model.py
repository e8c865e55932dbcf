"""The report's sections on what drives the forecast, and on the fitted models."""

import numpy as np

from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Series
from runout.data.formatting import number, percent
from runout.questions.forecast._charts import time_chart, times, titled
from runout.questions.forecast._evaluation import ForecastResults
from runout.report.sections.common import gallery, ranking_chart
from runout.series import autocorrelations

_MOST_TERMS = 60
_MOST_LINES = 6
_MEMBERS = {"lags": "ridge on lags", "damped": "damped trend"}
_CHECKS = {
    "adf": "Unit root (ADF)",
    "kpss": "Stationary (KPSS)",
    "autocorrelation": "Uncorrelated",
    "variance_bursts": "No bursts",
    "variance_shift": "Steady size",
    "normality": "Normal",
}


def why_blocks(results: ForecastResults) -> list[Block]:
    drivers, by_lag = results.reasons
    blocks: list[Block] = []
    if len(drivers) > 1:
        names, shares = ([each[key] for each in drivers[:15]] for key in ("source", "share"))
        caption = "Each one's part in how far forecasts lie from the series' mean."
        title, values = "What moves the forecast", 100 * np.array(shares)
        blocks.append(ranking_chart(title, caption, "Share (%)", "Share", names, values))
    if by_lag is not None:
        schema = results.schema
        names = [results.schema.target_words, *schema.known_columns, *schema.watched]
        back, parts = np.arange(1 - len(by_lag), 1), 100 * by_lag / (by_lag.sum() or 1)
        strongest = np.argsort(-by_lag.sum(axis=0), kind="stable")[:_MOST_LINES]
        blocks.append(
            Chart(
                "What the networks heed",
                "How much each past reading moves their forecasts. The latest is on the right.",
                f"Steps from the latest reading, of {schema.grid.step_words}",
                "Share (%)",
                [Series(names[column], back, parts[:, column]) for column in strongest],
            )
        )
    return [*blocks, *_parts(results)]


def _parts(results: ForecastResults) -> list[Block]:
    slow, fast = [], []
    for one in results.shown:
        history, model, parts = one.fitted_steps, one.fit.model, one.parts
        if history.readings < 8:
            continue
        steps = times(results, history, history.first, len(history.y))
        level = parts.trend + parts.cycle
        measured = model.from_scale(level + parts.remainder)
        lines = [
            Series("With the remainder", steps, measured, "line", "baseline"),
            Series("Trend and cycle", steps, model.from_scale(level), "line", "caution"),
            Series("Trend", steps, model.from_scale(parts.trend), "line", "model"),
        ]
        caption = "With seasons and known inputs taken out. The cycle has no fixed length."
        slow.append(time_chart(results, titled("Trend and cycle", history), caption, lines))
        if parts.periods:
            count = min(round(parts.periods[-1]) * (1 + (len(parts.periods) == 1)), len(history.y))
            season = 100 * np.expm1(parts.season) if model.logged else parts.season
            lines = [Series("Season", steps[-count:], season[-count:], "line", "model")]
            lengths = " and ".join(map(results.grid.words, parts.periods))
            caption = f"What the season adds, on average. It repeats every {lengths}."
            title, y_label = titled("The season", history), "Effect (%)" if model.logged else ""
            fast.append(time_chart(results, title, caption, lines, y_label))
    return [*gallery("Series", slow), *gallery("Series", fast)]


def _smallest_root(roots: dict[str, np.ndarray], kind: str) -> str:
    sizes = [abs(root) for part, own in roots.items() if part.endswith(kind) for root in own]
    return number(min(sizes), 4) if sizes else ""


def _p(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else f"{value:.3f}"


def model_blocks(results: ForecastResults) -> list[Block]:
    models: list[list[Cell]] = []
    checks: list[list[Cell]] = []
    terms: list[list[Cell]] = []
    for one in results.shown:
        name, fit = one.history.name, one.fit
        roots = fit.roots()
        sizes = (_smallest_root(roots, kind) for kind in ("ar", "ma"))
        shares = (f"{_MEMBERS[n]} {percent(round(w, 2))}" for n, w in one.forecaster.shares.items())
        models.append([name, str(fit.model), ", ".join(shares), number(fit.variance**0.5), *sizes])
        checks.append([name, *(_p(one.checks[key].p_value) for key in _CHECKS)])
        arma, regression = len(fit.model.partials), fit.model.terms
        waves = range(arma + (regression.power is not None), arma + regression.count)
        for row, (term, value, error, p) in enumerate(one.terms.iter_rows()):
            if row not in waves:
                terms.append([name, term, number(value, 4), number(error) if error else "", _p(p)])
    tables = [
        ReportTable(
            "Fitted models",
            "The deviation is that of one step's surprise. Roots are the smallest in size: an AR "
            "root near 1 fades slowly, and an MA root near 1 all but undoes a differencing.",
            ["Series", "Model", "Blended with", "Deviation", "AR root", "MA root"],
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
    return [*(table for table in tables if table.rows), *_residuals(results)]


def _residuals(results: ForecastResults) -> list[Block]:
    charts = []
    for one in results.shown:
        if (fit := one.fit).count < 20 or not fit.variance:
            continue
        lags = min(max(30, 2 * fit.model.shape.period), fit.count // 3)
        chance = 1.96 / fit.count**0.5
        values = autocorrelations(fit.residuals, lags)[1:]
        charts.append(
            Chart(
                titled("What is left in the errors", one.history),
                "The autocorrelation of one-step errors. By chance, one bar in 20 leaves the band.",
                "Lag (steps)",
                "Autocorrelation",
                [Series("Errors", np.arange(1, lags + 1), values, "bars", "model")],
                [Mark("y", -chance, chance)],
                wide=True,
            )
        )
    return gallery("Series", charts)
