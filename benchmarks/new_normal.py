"""A simulated plant changes, its alarms are closed as "new normal", and then a fault is planted.

    python benchmarks/new_normal.py [pumps settings gain gain_with_settings]

Each figure is the mean over the seeds. The watch is the real one, on a growing file.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import run_chosen

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from changed_plant import follow_change, plant_model

SEEDS = 5


def measure(**options) -> dict:
    runs = []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            model = plant_model(seed, settings=options.get("settings", ()))
            runs.append(follow_change(model, Path(folder), seed, gain=options.get("gain", 0.0)))
    means = {name: np.mean([run[name] for run in runs]).round(4).item() for name in runs[0]}
    return means | {"highest afterwards": round(max(run["afterwards"] for run in runs), 4)}


if __name__ == "__main__":
    run_chosen(
        {
            "pumps": measure,
            "settings": lambda: measure(settings=["flow_m3h"]),
            "gain": lambda: measure(gain=0.3),
            "gain_with_settings": lambda: measure(gain=0.3, settings=["flow_m3h"]),
        }
    )
