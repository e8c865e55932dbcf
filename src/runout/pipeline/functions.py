"""The questions as Python functions."""

import inspect
from collections.abc import Callable
from functools import cache
from inspect import Parameter
from typing import Any

from runout.pipeline.driver import run_study
from runout.pipeline.registry import QUESTIONS, module_of
from runout.pipeline.result import Result
from runout.pipeline.signatures import document, parameters_of
from runout.pipeline.spec import Accepts, Spec

_MORE = Parameter("more", Parameter.VAR_POSITIONAL, annotation=Accepts("SourceLike"))
_CLUSTER = Parameter(
    "cluster", Parameter.KEYWORD_ONLY, default=None, annotation=Accepts("str | None")
)
_DOCSTRING = """{text}

{{parameters}}

Returns
-------
Result
    The answer, its report, and the model if the question makes one.

Raises
------
InputError
    If an input or an option is refused.

{examples}"""


@cache
def function_for(question: str) -> Callable[..., Result]:
    """A question as a Python function, with the signature, help and example of its spec."""
    spec: type[Spec] = module_of(question, "spec").SPEC

    def function(*sources: Any, cluster: str | None = None, **options: Any) -> Result:
        if sources:
            options[spec.positional] = sources[0] if len(sources) == 1 else sources
        return run_study(spec.checked(options), cluster)

    main, *others = parameters_of(spec).items()
    more = (_MORE, f"Further parts of ``{spec.positional}``.")
    cluster = (_CLUSTER, "The address of a Dask scheduler, whose workers run the validation folds.")
    _, heading, examples = inspect.cleandoc(spec.__doc__ or "").partition("Examples\n")
    docstring = _DOCSTRING.format(text=QUESTIONS[question], examples=heading + examples)
    document(function, dict([main, more, *others, cluster]), "Result", docstring)
    function.__name__ = function.__qualname__ = question
    function.__module__ = "runout"
    return function
