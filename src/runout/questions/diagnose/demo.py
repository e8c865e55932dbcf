"""``runout demo diagnose``: simulated call-outs to pump stations, as an ordinary file."""

import shutil
from pathlib import Path

from runout.questions.diagnose.spec import DiagnoseSpec
from runout.simulate.callouts import simulate_callouts
from runout.simulate.wear import simulate_wear
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: 3,000 call-outs to pump stations, each with what was measured and the fault "
    "that was found. Today a pump delivers too little and runs hot. Beside the call-outs lie "
    "pump.toml, bearing.toml and wear.csv, for the other examples of the manual. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, DiagnoseSpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    with demo_inputs(folder / "inputs") as staging:
        write_table(simulate_callouts(seed=seed), staging / "callouts.csv")
        write_table(simulate_wear(seed=seed).readings, staging / "wear.csv")
        for example in (Path(__file__).parent / "examples").iterdir():
            shutil.copyfile(example, staging / example.name)
    options = {
        "table": folder / "inputs/callouts.csv",
        "id": "callout",
        "target": "fault",
        "order": "water+pump_age,fault",
        "evidence": {"flow_m3_h": 66, "casing_c": 62},
        "check_costs": {"suction_bar": 20, "current_a": 30, "vibration_mm_s": 80, "drip": 10},
        "repair_costs": {"strainer": 120, "seal": 600, "bearing": 900, "impeller": 1500},
    }
    return _STORY, DiagnoseSpec.checked(options)
