"""Forecasting: agreement with statsmodels, speed and error beside statsforecast, and coverage.

    python benchmarks/forecast.py [agreement] [fixed] [automatic] [seasonal] [public] [coverage]
                                  [transformer] [blend]

``--small`` takes a tenth of the series, and ``--one`` a single core.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, PEERS, run_chosen
from scipy.signal import lfilter

import runout
from runout.data.parallel import limit_threads, thread_count
from runout.series import fit_arima, fit_many

SHARE = 10 if "--small" in sys.argv else 1
THREADS = 1 if "--one" in sys.argv else thread_count()
HORIZON = 24


def peer(job: str, **arrays) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        file, script = Path(folder) / "job.npz", Path(__file__).with_name("forecast_peers.py")
        np.savez(file, **arrays)
        subprocess.run([PEERS, script, job, file, str(THREADS)], check=True)
        return dict(np.load(file))


def arma(rng, length: int, ar=(), ma=()) -> np.ndarray:
    shocks = rng.normal(size=length + 300)
    return lfilter(np.r_[1, ma], np.r_[1, -np.array(ar)], shocks)[300:]


def arma21(rng, length: int) -> np.ndarray:
    first, second = rng.uniform(-0.8, 0.8, 2)  # partial autocorrelations
    return 50 + arma(rng, length, [first * (1 - second), second], [rng.uniform(-0.8, 0.8)])


def mixed(rng, length: int) -> np.ndarray:
    """Stationary, wandering or trending, with up to two AR terms and one MA term."""
    y, kind = arma21(rng, length), rng.integers(4)
    if kind == 0:
        return 50 + arma(rng, length, [rng.uniform(0.3, 0.95)])
    if kind == 1:
        return 50 + (y - 50 + rng.choice([0, 0.1])).cumsum()
    return y + (kind == 2) * rng.normal(0, 0.02) * np.arange(length)


def seasonal_series(rng, length: int, period: int = 12) -> np.ndarray:
    """A fixed pattern over a series of `mixed`, or the airline model, whose pattern evolves."""
    pattern = np.resize(rng.normal(0, 3, period), length)
    if rng.random() < 0.5:
        return mixed(rng, length) + pattern
    ma = np.convolve([1, -rng.uniform(0.2, 0.8)], [1, *[0] * (period - 1), -rng.uniform(0.4, 0.9)])
    changes = lfilter([1], [1, *[0] * (period - 1), -1], arma(rng, length, [], ma[1:]))
    return 50 + pattern + changes.cumsum()


def drawn(kind, count: int, length: int, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.array([kind(rng, length) for _ in range(max(count // SHARE, 2))])


def ours(series: np.ndarray, horizon: int, **options) -> dict:
    """Fit and forecast each series, as the peer does."""
    with limit_threads(THREADS):
        fit_many(series[:1], **options)[0].forecast(1)
        start, cpu = time.perf_counter(), time.process_time()
        forecasts = [fit.forecast(horizon) for fit in fit_many(series, **options)]
        paths = np.array([(one.prediction, one.lower, one.upper) for one in forecasts])
    seconds = [time.perf_counter() - start, time.process_time() - cpu]
    return {"seconds": seconds, "paths": paths.swapaxes(0, 1)}


def compared(series: np.ndarray, horizon: int, **runs: dict) -> str:
    """Time, the error on the held-out end over that of one-step changes, and coverage."""
    past, actual, lines = series[:, :-horizon], series[:, -horizon:], []
    scale = np.abs(np.diff(past)).mean(axis=1)
    errors = {n: np.abs(run["paths"][0] - actual).mean(axis=1) / scale for n, run in runs.items()}
    for name, run in runs.items():
        (wall, cpu), (_, lower, upper) = run["seconds"], run["paths"]
        line = f"{name} {wall:.3f} s" + f" ({cpu:.3f} s CPU)" * (THREADS == 1)
        line += f", MASE {errors[name].mean():.4f}"
        line += f", inside {((lower <= actual) & (actual <= upper)).mean():.1%}"
        if name != "runout":
            more = errors[name] - errors["runout"]
            line += f"; {wall / runs['runout']['seconds'][0]:.1f}x the time, error "
            line += f"{more.mean():+.4f} +- {1.96 * more.std() / len(more) ** 0.5:.4f}"
        lines.append(line)
    return f"{len(series)} x {past.shape[1]} on {THREADS} cores\n  " + "\n  ".join(lines)


def fixed() -> str:
    series = drawn(arma21, 500, 1000 + HORIZON)
    given = {"series": series[:, :-HORIZON], "horizon": HORIZON}
    runs = {f"statsforecast {way}": peer("fixed", method=way, **given) for way in ("ML", "CSS-ML")}
    return compared(series, HORIZON, runout=ours(**given, order=(2, 0, 1)), **runs)


def searched(series: np.ndarray, horizon: int, period: int) -> str:
    """Both are told the season's length, which statsforecast cannot find."""
    given = {"series": series[:, :-horizon], "horizon": horizon}
    runs = {
        name: peer("automatic", period=period, rough=rough, **given)
        for name, rough in (("statsforecast", False), ("statsforecast, approximate", True))
    }
    return compared(series, horizon, runout=ours(**given, hints=[period]), **runs)


def automatic() -> str:
    return searched(drawn(mixed, 500, 1000 + HORIZON), HORIZON, 1)


def seasonal() -> str:
    return searched(drawn(seasonal_series, 60, 144 + 12), 12, 12)


def public() -> str:
    """Every third piece of 300 steps of measured series, of which the last 12 are held out."""
    bearings = pl.read_csv(DATA / "ims-bearing/3rd_test_resmaple_10minutes.csv")[:, 2:]
    pump = pl.read_csv(DATA / "skab/anomaly-free/anomaly-free.csv", separator=";")[:, 1:]
    lines = []
    for name, table in (("IMS bearings", bearings), ("SKAB pump", pump)):
        pieces = table.head(len(table) // 300 * 300).to_numpy().T.reshape(-1, 300)
        lines.append(f"{name}: {searched(pieces[:: 3 * SHARE], 12, 1)}")
    return "\n" + "\n".join(lines)


def coverage() -> str:
    """The whole command's 90% intervals on readings that it was never given."""

    def spiky(rng, length):
        y = mixed(rng, length) + (rng.random(length) < 0.02) * rng.normal(0, 25, length)
        return np.where(rng.random(length) < 0.1, np.nan, y)

    def heavy(rng, length):
        return lfilter([1], [1, -0.7], rng.standard_t(3, length))

    kinds = {
        "ARMA(2,1)": (arma21, 1000),
        "mixed": (mixed, 500),
        "short": (mixed, 40),
        "seasonal": (seasonal_series, 144),
        "gaps and outliers": (spiky, 500),
        "heavy tails": (heavy, 500),
    }
    lines = []
    for name, (kind, length) in kinds.items():
        series = drawn(kind, 300, length + 12, seed=1)
        number, step = np.indices(series.shape).reshape(2, -1)
        table = pl.DataFrame({"id": number.astype(str), "t": step, "y": series.ravel()}).drop_nans()
        options = {"id": "id", "time": "t", "horizon": 12, "threads": THREADS}
        result = runout.forecast(table.filter(pl.col("t") < length), **options)
        both = result.tables["forecast"].join(table, ["id", "t"])
        inside = both["y"].is_between(both["lower"], both["upper"]).mean()
        lines.append(
            f"{name} {inside:.1%} (its backtest {result.metrics['coverage']['value']:.1%})"
        )
    return "; ".join(lines)


def transformer() -> str:
    """Oil temperature 24 h ahead, beside a ridge on 168 lags that is fitted before each fold.

    ``--early`` takes only the first 60%, on which the defaults were chosen.
    """
    from sklearn.linear_model import RidgeCV

    table = pl.read_csv(DATA / "ett/ETTh1.csv.gz", try_parse_dates=True).select("date", "OT")
    table = table.head(len(table) * 6 // 10) if "--early" in sys.argv else table
    result = runout.forecast(table, target="OT", horizon=HORIZON, threads=THREADS)
    rows, y = result.tables["predictions"], table["OT"].to_numpy()
    windows, errors = np.lib.stride_tricks.sliding_window_view(y, 168 + HORIZON), []
    for fold in rows.partition_by("fold"):
        known = table["date"].search_sorted(fold["origin"]).to_numpy().astype(int) + 1
        past = windows[: known.min() - 168 - HORIZON + 1]
        ridge = RidgeCV(np.logspace(-1, 5, 7)).fit(past[:, :168], past[:, 168:])
        paths = ridge.predict(y[known[:, None] + np.arange(-168, 0)])
        errors += [paths[np.arange(len(fold)), fold["lead"] - 1] - fold["actual"].to_numpy()]
    ours, theirs = result.metrics["mae"]["value"], np.abs(np.concatenate(errors)).mean()
    return (
        f"MAE {ours:.3f} against {theirs:.3f}, {ours / theirs - 1:+.1%}; inside "
        f"{result.metrics['coverage']['value']:.1%}"
    )


def blend() -> str:
    """The default blend's scaled error in the backtest over that of ARIMA alone."""

    def fading(rng, length):
        return 50 + (0.3 * arma(rng, length, [0.9])).cumsum() + rng.normal(size=length)

    kinds = {
        "ARMA(2,1)": drawn(arma21, 200, 1000, seed=2),
        "mixed": drawn(mixed, 200, 500, seed=2),
        "short": drawn(mixed, 200, 90, seed=2),
        "seasonal": drawn(seasonal_series, 60, 144, seed=2),
        "fading slopes": drawn(fading, 200, 120, seed=2),
    }
    lines = []
    for name, series in kinds.items():
        number, step = np.indices(series.shape).reshape(2, -1)
        table = pl.DataFrame({"id": number.astype(str), "t": step, "y": series.ravel()})
        options = {"id": "id", "time": "t", "horizon": 12, "threads": THREADS}
        both, alone = (runout.forecast(table, **options, models=m).metrics for m in ((), "arima"))
        inside = f"{both['coverage']['value']:.1%} against {alone['coverage']['value']:.1%}"
        lines.append(
            f"{name} {both['mase']['value'] / alone['mase']['value']:.3f}, inside {inside}"
        )
    return "; ".join(lines)


def agreement() -> str:
    """The largest differences from statsmodels' SARIMAX, each having found its own top."""
    rng, lines = np.random.default_rng(0), []
    inputs = rng.normal(size=(212, 2))
    effect, gaps = inputs[:200] @ [2, -1], np.where(rng.random(200) < 0.15, np.nan, 0)
    gaps[[1, 5]] = np.nan
    airline = lfilter([1], [1, *[0] * 11, -1], arma(rng, 200, [], [-0.4, *[0] * 10, -0.6, 0.24]))
    cases = {
        "seasonal": (airline.cumsum(), (0, 1, 1, 0, 1, 1, 12), 0),
        "regressors": (arma(rng, 200, [0.6, -0.3], [0.4]) + effect, (2, 0, 1, 0, 0, 0, 1), 2),
        "gaps": (arma(rng, 200, [0.5], [0.3]).cumsum() + gaps, (1, 1, 1, 0, 0, 0, 1), 0),
        "all three": (airline + effect + gaps, (1, 0, 1, 1, 1, 1, 12), 2),
    }
    for name, (y, orders, width) in cases.items():
        own = inputs[:, :width]
        theirs = peer("reference", y=y, orders=orders, inputs=own, horizon=12)
        fit = fit_arima(y, orders[:3], orders[3:], inputs=own[:200], constant=False)
        terms, forecast = fit.coefficients(), fit.forecast(12, own[200:])
        # statsmodels lists the inputs first and the variance last.
        estimates, errors = (np.roll(terms[n], width) for n in ("estimate", "standard_error"))
        gap = {
            "log-likelihood": fit.log_likelihood - theirs["log_likelihood"],
            "coefficients": estimates - theirs["estimates"][:-1],
            "standard errors (relative)": errors / theirs["errors"][:-1] - 1,
            "forecasts": forecast.prediction - theirs["prediction"],
            "deviations": forecast.deviation - theirs["deviation"],
        }
        lines.append(f"{name}: " + ", ".join(f"{k} {np.abs(v).max():.1e}" for k, v in gap.items()))
    return "\n  " + "\n  ".join(lines)


if __name__ == "__main__":
    parts = (agreement, fixed, automatic, seasonal, public, coverage, transformer, blend)
    run_chosen({part.__name__: part for part in parts})
