"""Every question at a small size, that of its demo and ten times that, through every interface.

    python benchmarks/commands.py [QUESTION ...] [--cold] [--small] [--usual] [--large]

All data is simulated. `--cold` times each demo with no compiled kernels. Python is timed in a
running process, after a first call. The inputs that were learned from are also those scored.
"""

import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx
from common import RUNOUT, best_of, timed

import runout
from runout.pipeline.calls import as_command
from runout.pipeline.registry import QUESTIONS, has_demo, module_of
from runout.pipeline.spec import flag
from runout.simulate.fab import simulate_fab

SIZES = {"small": 0.2, "usual": 1, "large": 10}
# Each demo's simulator, with the arguments that set its size.
SIMULATORS = {
    "quality": ("simulate_bonding", {"wafers": 1000}),
    "failure": ("simulate_fleet", {"machines": 40}),
    "life": ("simulate_wear", {"failed": 40, "running": 20}),
    "anomaly": ("simulate_pumps", {"healthy_days": 42, "later_days": 14}),
    "forecast": ("simulate_furnaces", {"count": 6}),
    "wafers": ("simulate_sort", {"wafers": 600}),
    "diagnose": ("simulate_callouts", {"count": 3000}),
    "curves": ("simulate_curing", {"runs": 48}),
    "optimize": ("simulate_painting", {"parts": 600}),
    "compare": ("simulate_coating", {"lots": 90}),
    "repairs": ("simulate_work_orders", {"machines": 24}),
}
NOT_SCORED = ("check", "periods", "target_curve", "band")
warnings.simplefilter("ignore", runout.FindingWarning)


def study(question: str, scale: float, folder: Path):
    """Write the inputs; return the spec."""
    if question in SIMULATORS:
        demo, (name, counts) = module_of(question, "demo"), SIMULATORS[question]
        counts = {key: round(count * scale) for key, count in counts.items()}
        with patch.object(demo, name, partial(getattr(demo, name), **counts)):
            return demo.prepare(folder, 0)[1]
    wafers = simulate_fab(lots=round(200 * scale), cause={"etch_chamber": "ETCH-2B"})
    wafers.write_csv(folder / "wafers.csv")
    roles = {
        "describe": {"target": "result"},
        "evaluate": {"truth": "result", "score": "thickness_nm"},
    }
    return module_of(question, "spec").SPEC.checked(
        {"file": folder / "wafers.csv"} | roles[question]
    )


def over_http(model: Path, inputs: dict) -> float:
    command = [*RUNOUT, "serve", model, "--port", "0", "--max-body", "1000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ExitStack() as end:
        end.callback(server.terminate)
        address = next(word for word in server.stdout.readline().split() if "://" in word)
        files = [
            (name, (Path(path).name, Path(path).read_bytes()))
            for name, paths in inputs.items()
            for path in paths
        ]
        client = end.enter_context(httpx.Client(timeout=600, trust_env=False))
        return best_of(1, lambda: client.post(address, files=files).raise_for_status())


def measure(question: str, size: str, folder: Path) -> list[str]:
    spec, out = study(question, SIZES[size], folder), folder / "out"
    options = spec.given()
    seconds, peak = timed([*RUNOUT, *shlex.split(as_command(spec))[1:], "--out", out])
    start = time.perf_counter()
    getattr(runout, question)(**options).save(folder / "again")
    figures = [f"{seconds:.1f} s, {peak:.1f} GB", f"{time.perf_counter() - start:.1f} s"]
    if not (out / "model.runout").exists():
        return [*figures, "", "", ""]

    inputs = {n: options[n] for n in spec.source_fields() if n in options and n not in NOT_SCORED}
    main, others = inputs[spec.positional], {n: inputs[n] for n in inputs if n != spec.positional}
    words = [word for name, paths in others.items() for word in (flag(name), *paths)]
    model = runout.load(out)
    in_python = best_of(1, lambda: model.score(main, **others))
    seconds, peak = timed([*RUNOUT, "score", out, *main, *words, "--out", folder / "scores.csv"])
    served = over_http(out, inputs)
    return [*figures, f"{seconds:.1f} s, {peak:.1f} GB", f"{in_python:.2f} s", f"{served:.2f} s"]


def measure_refit(size: str, folder: Path) -> list[str]:
    """A model of the first half of a fab's lots is refitted on all of them."""
    wafers = simulate_fab(lots=round(200 * SIZES[size]), cause={"etch_chamber": "ETCH-2B"})
    wafers.drop("yield").write_csv(file := folder / "wafers.csv")
    old = runout.quality(wafers.drop("yield").head(len(wafers) // 2), target="result").model
    old.save(model := folder / "model.runout")
    seconds, peak = timed([*RUNOUT, "refit", model, file, "--out", folder / "out"])
    in_python = best_of(1, lambda: runout.refit(old, file))
    return [f"{seconds:.1f} s, {peak:.1f} GB", f"{in_python:.1f} s", "", "", ""]


def main() -> None:
    words = sys.argv[1:]
    questions = [word for word in words if not word.startswith("-")]
    questions = questions or [*SIMULATORS, "describe", "evaluate", "refit"]
    sizes = [size for size in SIZES if f"--{size}" in words] or SIZES
    for question in questions:
        with tempfile.TemporaryDirectory() as scratch:
            if "--cold" in words and question in QUESTIONS and has_demo(question):
                demo = [*RUNOUT, "demo", question, "--out", f"{scratch}/out"]
                cold, warm = (timed(demo, NUMBA_CACHE_DIR=scratch)[0] for _ in range(2))
                print(f"| `{question}` | {cold:.0f} s | {warm:.1f} s |", flush=True)
            elif "--cold" not in words:
                if question in QUESTIONS:
                    (Path(scratch) / "first").mkdir()
                    first = study(question, SIZES["small"], Path(scratch) / "first")
                    getattr(runout, question)(**first.given())
                own = partial(measure, question) if question in QUESTIONS else measure_refit
                for size in sizes:
                    (folder := Path(scratch) / size).mkdir()
                    figures = " | ".join(own(size, folder))
                    print(f"| `{question}` | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
