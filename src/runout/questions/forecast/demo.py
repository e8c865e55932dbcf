"""``runout demo forecast``: simulated furnaces, as ordinary files."""

from pathlib import Path

from runout.questions.forecast.spec import ForecastSpec
from runout.simulate.furnaces import simulate_furnaces
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: six weeks of hourly exhaust temperatures of six furnaces, with gaps and "
    "spikes, and the production plan for the next three days. Temperature follows the load, the "
    "product and the time of day, and one furnace's flue is fouling. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, ForecastSpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    plant, inputs = simulate_furnaces(seed=seed), folder / "inputs"
    with demo_inputs(inputs) as staging:
        write_table(plant.readings, staging / "furnaces.csv")
        write_table(plant.plan, staging / "plan.csv")
        write_table(plant.next_day, staging / "next_day.csv")
    files = {"series": inputs / "furnaces.csv", "future": inputs / "plan.csv"}
    roles = {"id": "furnace", "time": "time", "target": "exhaust_c"}
    return _STORY, ForecastSpec.checked(files | roles | {"horizon": "48h", "limit": 470})
