"""``runout life``: the options choose among four approaches."""

from importlib import import_module

from runout.pipeline.question import Question
from runout.questions.life.spec import LifeSpec


def _choose(spec: LifeSpec) -> Question:
    # Imported by name, so that a table of lifetimes never waits for the learners' libraries.
    return import_module(f"{__package__}._{spec.approach}").QUESTION(spec)


QUESTION = _choose
