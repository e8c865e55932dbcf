"""``runout demo anomaly``: simulated pumps, as ordinary files."""

from pathlib import Path

from runout.questions.anomaly.spec import AnomalySpec
from runout.simulate.pumps import simulate_pumps
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: three pumps that idle at night, read every 10 minutes, healthy for six weeks "
    "and then watched for two. The planted faults are a bearing that slowly runs hot on P1, a leak "
    "on P2 and a pressure sensor that sticks on P3. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, AnomalySpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    pumps, inputs = simulate_pumps(seed=seed), folder / "inputs"
    files = {"normal": pumps.healthy, "check": pumps.later, "periods": pumps.faults}
    with demo_inputs(inputs) as staging:
        for name, table in files.items():
            write_table(table, staging / f"{name}.csv")
    options = {name: inputs / f"{name}.csv" for name in files}
    roles = {"id": "pump", "time": "time", "false_alarm_rate": 0.005}
    return _STORY, AnomalySpec.checked(options | roles)
