"""``runout demo compare``: simulated coating tools, as an ordinary file."""

from pathlib import Path

from runout.questions.compare.spec import CompareSpec
from runout.simulate.coating import OFFSETS, simulate_coating
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    f"Simulated data: 90 lots coated on three tools. Tools A and B match, and C coats "
    f"{OFFSETS['C']:g} nm thicker and less evenly. B gets more of the thicker product, so its "
    "plain mean misleads. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, CompareSpec]:
    """Write the input under ``folder``; return its story and the question to ask."""
    inputs = folder / "inputs"
    with demo_inputs(inputs) as staging:
        write_table(simulate_coating(seed), staging / "wafers.csv")
    roles = {"target": "thickness_nm", "between": "tool", "adjust": "product", "margin": 1}
    named = {"table": inputs / "wafers.csv", "group": "lot", "time": "time"}
    return _STORY, CompareSpec.checked(named | roles)
