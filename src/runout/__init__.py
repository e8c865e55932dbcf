"""Manufacturing analytics: from a plant's files to a validated model and a costed decision.

Names are imported on first use. Editors and type checkers read ``__init__.pyi`` instead.
"""

from importlib import import_module
from importlib.util import find_spec

from runout.data.lazy import lazy_exports
from runout.pipeline.registry import QUESTIONS as _QUESTIONS

__version__ = "0.1.0"
__all__ = [
    "FindingWarning",
    "InputError",
    "Model",
    "Result",
    "anomaly",
    "compare",
    "curve_scores",
    "curves",
    "describe",
    "diagnose",
    "evaluate",
    "failure",
    "forecast",
    "life",
    "load",
    "optimize",
    "quality",
    "refit",
    "repairs",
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
_HOMES = {
    "FindingWarning": "pipeline.model",
    "InputError": "data.errors",
    "Model": "pipeline.model",
    "Result": "pipeline.result",
    "curve_scores": "questions.curves.scores",
    "load": "pipeline.model",
    "refit": "pipeline.refit.run",
    "run": "pipeline.driver",
    "score": "pipeline.scoring",
}
_export = lazy_exports(__name__, _HOMES)


def __getattr__(name: str) -> object:
    if name in _PUBLIC_PACKAGES:
        return import_module(f"{__name__}.{name}")
    # ``from runout import read`` comes here too, and must not look for plug-ins.
    is_own = name in _HOMES or name.startswith("_") or find_spec(f"{__name__}.{name}")
    if not is_own and name in _QUESTIONS:
        return import_module("runout.pipeline.functions").function_for(name)
    return _export(name)


def __dir__() -> list[str]:
    return list({*__all__, *_PUBLIC_PACKAGES, *_QUESTIONS})
