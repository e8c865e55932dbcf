"""The training lives of a study from readings."""

from runout.pipeline.attachments.fleet import read_recorded_fleet
from runout.pipeline.lives import FleetLives, LifeSchema, read_lives
from runout.questions.life.spec import LifeSpec


def open_records(spec: LifeSpec) -> tuple[LifeSchema, FleetLives]:
    fleet, schema, signals = read_recorded_fleet(spec, spec.readings, spec.roles)
    return read_lives(
        fleet,
        schema,
        spec.read_options,
        signals=signals,
        failures=spec.failures,
        maintenance=spec.maintenance,
        all_failed=spec.all_failed,
        settings=spec.settings,
        temperature=spec.temperature,
        indicator=spec.indicator,
        indicator_only=spec.approach == "degradation",
        trust=spec.trust,
    )
