"""The questions by name. Imports nothing heavy, so that ``runout --help`` is instant.

A question is a package here with ``spec.py``, which names its class ``SPEC``, and ``framing.py``,
whose ``answer(spec)`` returns a ``Result``. One that saves a model has ``model.py``, with the
``PARTS`` that the model is made of; one with a demo has ``demo.py``, with ``prepare``.
"""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

QUESTIONS = {
    "quality": "Which units will be bad, or what will they yield?",
    "failure": "Which machine fails soon, and from what?",
    "anomaly": "Is it behaving abnormally?",
    "life": "How long has it left?",
    "forecast": "Where is it heading?",
    "wafers": "Which pattern is on this wafer?",
    "diagnose": "What caused it, and what should be done?",
    "evaluate": "Is this model, made elsewhere, any good?",
    "curves": "How do the curves differ, and what shapes them?",
    "describe": "What happened, where, and is this data fit for modelling?",
}
DEMOS = ("quality", "failure", "life", "anomaly", "curves", "forecast", "wafers", "diagnose")


def module_of(question: str, part: str) -> ModuleType:
    """One of a question's modules."""
    return import_module(f"runout.questions.{question}.{part}")
