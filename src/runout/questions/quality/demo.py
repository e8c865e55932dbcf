"""``runout demo``: simulated anodic bonding, as ordinary files."""

from pathlib import Path

from runout.questions.quality.spec import QualitySpec
from runout.simulate.bonding import simulate_bonding
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: anodic bonding of glass to 1,000 wafers, about a tenth of them destroyed. "
    "The planted causes are a piston that overshoots at 12 to 15 s, a vacuum leak at 25 to 35 s "
    "and bowed glass. The newest 40 wafers have no outcome yet. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, QualitySpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    line, inputs = simulate_bonding(seed=seed), folder / "inputs"
    with demo_inputs(inputs) as staging:
        write_table(line.wafers, staging / "wafers.csv")
        write_table(line.traces, staging / "traces.csv")
    options = {"table": inputs / "wafers.csv", "traces": inputs / "traces.csv"}
    roles = {"target": "outcome", "id": "wafer", "along": "time_s"}
    costs = {"cost_miss": 400, "cost_false_alarm": 120, "cost_inspect": 30}
    return _STORY, QualitySpec.checked(options | roles | costs)
