"""``runout demo repairs``: a simulated maintenance log, as an ordinary file."""

from pathlib import Path

from runout.questions.repairs.spec import RepairsSpec
from runout.simulate.work_orders import simulate_work_orders
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: five years of work orders for 24 presses, some bought later. P-01 to P-05 "
    "are wearing out, and the others are steady. The log names no systems, so the fitters' "
    "short texts are grouped. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, RepairsSpec]:
    """Write the input under ``folder``; return its story and the question to ask."""
    inputs = folder / "inputs"
    with demo_inputs(inputs) as staging:
        write_table(simulate_work_orders(seed=seed).orders.drop("system"), staging / "orders.csv")
    roles = {"id": "machine", "time": "start", "end": "end", "cost": "cost", "text": "text"}
    return _STORY, RepairsSpec.checked({"log": inputs / "orders.csv"} | roles)
