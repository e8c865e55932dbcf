"""Manufacturing analytics: from a plant's files to a validated model and a costed decision."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports
from runout.pipeline.registry import QUESTIONS as _QUESTIONS

if TYPE_CHECKING:
    from runout.data.errors import InputError
    from runout.pipeline.driver import run
    from runout.pipeline.functions import (
        anomaly,
        curves,
        describe,
        diagnose,
        evaluate,
        failure,
        forecast,
        life,
        quality,
        wafers,
    )
    from runout.pipeline.model import FindingWarning, Model, load
    from runout.pipeline.result import Result
    from runout.pipeline.scoring import score
    from runout.questions.curves.scores import curve_scores

__version__ = "0.1.0"
__all__ = [
    "FindingWarning",
    "InputError",
    "Model",
    "Result",
    "anomaly",
    "curve_scores",
    "curves",
    "describe",
    "diagnose",
    "evaluate",
    "failure",
    "forecast",
    "life",
    "load",
    "quality",
    "run",
    "score",
    "wafers",
]

_PUBLIC_PACKAGES = (
    "bayes",
    "explain",
    "functional",
    "models",
    "series",
    "signals",
    "simulate",
    "spatial",
    "spc",
    "survival",
)
_export = lazy_exports(
    __name__,
    {
        "FindingWarning": "pipeline.model",
        "InputError": "data.errors",
        "Model": "pipeline.model",
        "Result": "pipeline.result",
        "anomaly": "pipeline.functions",
        "curve_scores": "questions.curves.scores",
        "curves": "pipeline.functions",
        "describe": "pipeline.functions",
        "diagnose": "pipeline.functions",
        "evaluate": "pipeline.functions",
        "failure": "pipeline.functions",
        "forecast": "pipeline.functions",
        "life": "pipeline.functions",
        "load": "pipeline.model",
        "quality": "pipeline.functions",
        "run": "pipeline.driver",
        "score": "pipeline.scoring",
        "wafers": "pipeline.functions",
    },
)


def __getattr__(name: str) -> object:
    if name in _PUBLIC_PACKAGES:
        return import_module(f"{__name__}.{name}")
    # ``from runout import read`` comes here too, and must not look for plug-ins.
    is_own = name in __all__ or name.startswith("_") or find_spec(f"{__name__}.{name}")
    if not is_own and name in _QUESTIONS:
        return import_module("runout.pipeline.functions").function_for(name)
    return _export(name)


def __dir__() -> list[str]:
    return list({*__all__, *_PUBLIC_PACKAGES, *_QUESTIONS})
