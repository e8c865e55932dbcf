"""``runout demo wafers``: simulated wafer sort, as ordinary files."""

from pathlib import Path

from runout.questions.wafers.spec import WafersSpec
from runout.simulate.wafers import simulate_sort
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: 600 sorted wafers of two products in 30 lots, with six patterns that "
    "sometimes mix. The newest lot has no labels yet, and on its last wafer a faulty probe card "
    "fails every fourth column, which no earlier wafer shows. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, WafersSpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    sort, inputs = simulate_sort(seed=seed), folder / "inputs"
    with demo_inputs(inputs) as staging:
        write_table(sort.dies, staging / "dies.csv")
        write_table(sort.labels, staging / "labels.csv")
    roles = {"target": "pattern", "id": "wafer", "group": "lot", "x": "x", "y": "y", "bin": "bin"}
    return _STORY, WafersSpec.checked(
        {"maps": [inputs / "dies.csv", inputs / "labels.csv"]} | roles
    )
