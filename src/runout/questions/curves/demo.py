"""``runout demo curves``: a simulated curing experiment, as ordinary files."""

from pathlib import Path

from runout.questions.curves.spec import CurvesSpec
from runout.simulate.curing import PLANTED_BEST, simulate_curing
from runout.store.files import write_table
from runout.store.folder import demo_inputs

_STORY = (
    "Simulated data: 48 runs of an experiment on curing rubber, each with a torque curve. The "
    "target curve was made at {}; the mixer has no effect. One run was stopped early, and in "
    "one the sample slipped. Running:"
)


def prepare(folder: Path, seed: int) -> tuple[str, CurvesSpec]:
    """Write the inputs under ``folder``; return their story and the question to ask."""
    experiment, inputs = simulate_curing(seed=seed), folder / "inputs"
    with demo_inputs(inputs) as staging:
        for name, table in vars(experiment).items():
            write_table(table, staging / f"{name}.csv")
    files = {"traces": "traces", "table": "runs", "target_curve": "target", "band": "band"}
    options = {option: inputs / f"{name}.csv" for option, name in files.items()}
    roles = {"id": "run", "along": "time_min", "factors": (*PLANTED_BEST, "mixer")}
    planted = ", ".join(f"{name} {setting:g}" for name, setting in PLANTED_BEST.items())
    return _STORY.format(planted), CurvesSpec.checked(options | roles)
