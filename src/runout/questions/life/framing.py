"""The road of ``runout life``: the inputs decide among three approaches."""

from importlib import import_module

from runout.pipeline.result import Result
from runout.questions.life.spec import LifeSpec


def answer(spec: LifeSpec) -> Result:
    """Forecast each unit's remaining life, and say when to replace it."""
    # Imported by name, so that a table of lifetimes never waits for the learners' libraries.
    return import_module(f"{__package__}._from_{spec.approach}").answer(spec)
