"""How fast curves are decomposed, fitted and aligned beside the peers, and in how much memory.

    python benchmarks/curves.py [long_table] [bases] [alignment] [memory] [sizes]

All curves are simulated. Times in a running process are the best of a few, after a first call.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import PEERS, RUNOUT, best_of, run_chosen, timed

import runout
from runout.data.parallel import limit_threads
from runout.functional import Align, BasisFit
from runout.functional._ragged import from_matrix

PEER = [PEERS, str(Path(__file__).with_name("curves_peers.py"))]
SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)


def peer(task: str, path: Path) -> dict:
    return json.loads(subprocess.check_output([*PEER, task, path]).splitlines()[-1])


def versus(ours: float, theirs: float) -> str:
    return f"{ours:.3g} s against {theirs:.3g} s, {theirs / ours:.1f}x"


def signal(t: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    waves = sum(w * np.sin((k + 1) * np.pi * t) / (k + 1) for k, w in enumerate(weights))
    return 5 * t + waves + rng.normal(0, 0.1, waves.shape)


def matrix(count: int, points: int, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return signal(np.linspace(0, 1, points), rng.normal(size=(4, count, 1)), rng)


def ragged(count: int) -> pl.DataFrame:
    """400 to 600 samples a curve, each at times of its own."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(400, 601, count)
    unit = np.repeat(np.arange(count), lengths)
    place = np.arange(len(unit)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    t = np.clip((place + rng.uniform(-0.4, 0.4, len(unit))) / (lengths[unit] - 1), 0, 1)
    return pl.DataFrame(
        {"unit": unit, "t": t, "y": signal(t, rng.normal(size=(4, count))[:, unit], rng)}
    )


def long_table() -> dict:
    """10 million rows to five scores a curve. `curves` also makes the whole report."""
    table, path = ragged(20_000), FOLDER / "long.csv"
    table.write_csv(path, float_precision=5)
    theirs = peer("long_table", path)
    theirs["process"] = timed([*PEER, "long_table_once", path])[0]
    warnings.simplefilter("ignore", runout.FindingWarning)
    figures = {}
    for name in ("curve_scores", "curves"):
        route = partial(getattr(runout, name), components=5)
        code = f"import runout; runout.{name}({str(path)!r}, components=5)"
        ours = {
            "frame": best_of(2, partial(route, table)),
            "file": best_of(2, partial(route, path)),
            "process": timed([sys.executable, "-W", "ignore", "-c", code])[0],
        }
        figures |= {f"{name}, {how}": versus(ours[how], theirs[how]) for how in ours}
    return figures


def bases() -> dict:
    """Coefficients of 10,000 curves x 500 points, and of 1,000, in bases of the peer's size."""
    fits = {
        "B-spline": BasisFit(knots=40, degree=3),
        "Fourier": BasisFit("fourier", knots=10),
        "P-spline": BasisFit("pspline", knots=40, penalty=1),
        "P-spline by GCV": BasisFit("pspline", knots=40, criterion="gcv"),
    }
    figures = {}
    for count in (1000, 10_000):
        curves = matrix(count, 500)
        np.save(FOLDER / "curves.npy", curves)
        for name, theirs in peer("bases", FOLDER / "curves.npy").items():
            ours = best_of(10, lambda fit=fits[name], curves=curves: fit.fit_transform(curves))
            figures[f"{name}, {count:,}"] = versus(ours, theirs)
    return figures


def alignment() -> dict:
    """1,000 curves x 500 points by exact dynamic time warping, with no window."""
    rng = np.random.default_rng(0)
    warped = np.linspace(0, 1, 500) ** rng.lognormal(0, 0.2, (1000, 1))
    curves = np.sin(12 * warped) * np.exp(-warped) + rng.normal(0, 0.02, warped.shape)
    np.save(FOLDER / "warped.npy", curves)
    theirs, traces = peer("alignment", FOLDER / "warped.npy"), from_matrix(curves, np.arange(500.0))
    fastest = f"{theirs['peer']} on {theirs['threads']} threads"
    with limit_threads(1):
        alone = best_of(2, lambda: Align().fit_transform(traces))
    ours = best_of(2, lambda: Align().fit_transform(curves))
    return {fastest: versus(ours, theirs["seconds"]), "Runout on one thread": f"{alone:.3g} s"}


def memory() -> dict:
    """The whole command on 100,000 curves x 1,000 points, from Parquet in either layout."""
    for part in range(10):
        curves = matrix(10_000, 1000, part)
        units = np.arange(10_000, dtype=np.int32) + 10_000 * part
        rows = pl.DataFrame(curves, schema=list(map(str, range(1000))), orient="row")
        rows.with_columns(unit=units).write_ipc(FOLDER / f"rows{part}.arrow")
        t = np.tile(np.arange(1000.0), 10_000)
        stacked = pl.DataFrame({"unit": np.repeat(units, 1000), "t": t, "y": curves.ravel()})
        stacked.write_ipc(FOLDER / f"stacked{part}.arrow")
    figures = {}
    for layout in ("rows", "stacked"):
        path = FOLDER / f"{layout}.parquet"
        pl.scan_ipc(FOLDER / f"{layout}*.arrow").sink_parquet(path, compression="lz4")
        seconds, peak = timed([*RUNOUT, "curves", path, "--out", FOLDER / layout])
        figures[layout] = f"{peak:.2f} GB, {seconds:.0f} s"
    return figures


def sizes() -> dict:
    """The whole command, report included, on ragged curves of about 500 points."""
    figures = {}
    for count in (50, 1000, 10_000):
        ragged(count).write_csv(FOLDER / "some.csv", float_precision=5)
        seconds, peak = timed([*RUNOUT, "curves", FOLDER / "some.csv", "--out", FOLDER / "out"])
        figures[f"{count:,} curves"] = f"{seconds:.1f} s, {peak:.2f} GB"
    return figures


if __name__ == "__main__":
    run_chosen({task.__name__: task for task in (long_table, bases, alignment, memory, sizes)})
