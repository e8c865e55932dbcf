"""The questions as Python functions."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from runout.pipeline.driver import ask
from runout.pipeline.registry import QUESTIONS, module_of
from runout.pipeline.result import Result
from runout.pipeline.spec import Spec


@cache
def function_for(question: str) -> Callable[..., Result]:
    """A question as a Python function, with the signature and help of its spec."""
    spec: type[Spec] = module_of(question, "spec").SPEC

    def function(*sources: Any, cluster: str | None = None, **options: Any) -> Result:
        if sources:
            options[spec.positional] = sources[0] if len(sources) == 1 else sources
        return ask(spec.checked(options), cluster)

    fields = dict(sorted(spec.model_fields.items(), key=lambda item: item[0] in Spec.model_fields))
    keyword, either = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(
            name,
            either if name == spec.positional else keyword,
            default=inspect.Parameter.empty if field.is_required() else field.default,
            annotation=field.annotation,
        )
        for name, field in fields.items()
    ]
    parameters.append(inspect.Parameter("cluster", keyword, default=None, annotation=str | None))
    parameters.sort(key=lambda parameter: parameter.kind)
    function.__signature__ = inspect.Signature(parameters, return_annotation=Result)  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = question
    function.__module__ = "runout"
    function.__doc__ = "\n".join(
        [QUESTIONS[question], "", *(f"{name}: {item.description}" for name, item in fields.items())]
    )
    return function


quality = function_for("quality")
failure = function_for("failure")
life = function_for("life")
anomaly = function_for("anomaly")
curves = function_for("curves")
describe = function_for("describe")
evaluate = function_for("evaluate")
forecast = function_for("forecast")
wafers = function_for("wafers")
diagnose = function_for("diagnose")
