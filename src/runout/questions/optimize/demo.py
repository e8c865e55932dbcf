"""``runout demo optimize``: the simulated history of a paint line, as an ordinary file."""

from pathlib import Path

from runout.questions.optimize.spec import OptimizeSpec
from runout.simulate.painting import simulate_painting
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: 600 painted parts. Adhesion is best at an oven of 185 and a speed of 4, and "
    "the thickness needs enough flow. Steel holds its paint better and is run hotter, which makes "
    "heat look better than it is. The surface temperature only follows the oven. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, OptimizeSpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    with demo_inputs(folder / "inputs") as staging:
        write_table(simulate_painting(seed=seed), staging / "parts.csv")
    options = {"table": folder / "inputs" / "parts.csv", "id": "part", "suggest": 4}
    roles = {"target": "adhesion,thickness", "factors": "oven,speed,flow"}
    goal = {"goal": "adhesion=max,thickness=56:66"}
    return _STORY, OptimizeSpec.checked(options | roles | goal)
