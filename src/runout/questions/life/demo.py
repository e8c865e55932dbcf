"""``runout demo life``: simulated pumps, as an ordinary file."""

from pathlib import Path

from runout.questions.life.spec import LifeSpec
from runout.simulate.wear import simulate_wear
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: daily readings of 60 pumps at three speeds, 40 run to failure and 20 still "
    "running. Wear shows in vibration, bearing temperature and flow over about the last 90 days. "
    "Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, LifeSpec]:
    """Write the input under ``folder``; return its story and the question to ask."""
    with demo_inputs(folder / "inputs") as staging:
        write_table(simulate_wear(seed=seed).readings, staging / "pumps.csv")
    roles = {"id": "pump", "time": "day", "failed": "status", "settings": "speed_rpm"}
    costs = {"cost_miss": 60_000, "cost_false_alarm": 4000}
    return _STORY, LifeSpec.checked({"readings": folder / "inputs/pumps.csv"} | roles | costs)
