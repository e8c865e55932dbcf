"""``runout demo failure``: a simulated fleet of pumps, as ordinary files."""

from pathlib import Path

from runout.questions.failure.spec import FailureSpec
from runout.simulate.fleet import simulate_fleet
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: a year of 40 pumps, read every 4 hours. Most bearings vibrate before they "
    "fail, most seals lose pressure and log E2, and nothing announces the controllers. Some "
    "disturbances pass without a failure. Running:"
)
_FILES = {
    "readings": ["readings"],
    "failures": ["failures"],
    "maintenance": ["maintenance"],
    "events": ["errors", "shifts"],
    "attributes": ["machines", "operators"],
}


def prepare(folder: Path, seed: int) -> tuple[str, FailureSpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    inputs = folder / "inputs"
    with demo_inputs(inputs) as staging:
        for name, table in vars(simulate_fleet(seed=seed)).items():
            write_table(table, staging / f"{name}.csv")
    files = {field: [inputs / f"{name}.csv" for name in names] for field, names in _FILES.items()}
    options = {"horizon": "48h", "lead": "4h", "cost_miss": 8000, "cost_false_alarm": 600}
    return _STORY, FailureSpec.checked(files | options)
