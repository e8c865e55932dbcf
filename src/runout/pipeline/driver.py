"""Asking a question, from a spec, from Python arguments or from a saved study."""

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from runout.data.work import announce, limited_to, on_cluster
from runout.pipeline.expected import promise_of
from runout.pipeline.large.learning import answer_within_memory
from runout.pipeline.registry import QUESTIONS, module_of
from runout.pipeline.result import Result
from runout.pipeline.spec import Spec
from runout.pipeline.study_file import read_study


def ask(spec: Spec, cluster: str | None = None) -> Result:
    """Answer the question that a spec describes, with its folds on a Dask ``cluster`` if given."""
    announce("Reading")
    with limited_to(spec.threads), on_cluster(cluster):
        result = answer_within_memory(spec)
    if result.model:
        result = replace(result, model=replace(result.model, promise=promise_of(result)))
    return result


def run(study: str | os.PathLike[str], *, cluster: str | None = None) -> Result:
    """Repeat a saved ``study.toml``."""
    return ask(read_study(Path(study)), cluster)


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
