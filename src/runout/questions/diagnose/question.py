"""``runout diagnose``: the kind of input picks the approach."""

from pathlib import Path

from runout import bayes
from runout.data.address import is_address
from runout.data.errors import InputError
from runout.pipeline.question import Question
from runout.questions.diagnose._cases import FromCases
from runout.questions.diagnose._diagram import FromDiagram
from runout.questions.diagnose._network import FromNetwork
from runout.questions.diagnose._pomdp import FromPomdp
from runout.questions.diagnose._wear import FromWear
from runout.questions.diagnose.spec import DiagnoseSpec

_IN_PYTHON = (bayes.BayesianNetwork, bayes.DiagnosticModel, bayes.InfluenceDiagram, bayes.Pomdp)


def is_given_model(source: object) -> bool:
    """A network, a diagram or a POMDP, and no table to learn from."""
    return isinstance(source, _IN_PYTHON) or bayes.is_model_file(source)


def _choose(spec: DiagnoseSpec) -> Question:
    source, *others = spec.table
    for text in (one for one in others if isinstance(one, str)):
        if "=" in text and not is_address(text) and not Path(text).exists():
            raise InputError(
                f"There is no file '{text}'. If it is evidence, write --evidence {text}."
            )
    if not any(map(is_given_model, spec.table)):
        spec.check_suits("wear" if spec.is_of_wear else "cases")
        return FromWear(spec) if spec.is_of_wear else FromCases(spec)
    if others:
        raise InputError(
            "Give a model file by itself. To diagnose a table of cases with it, then run "
            "'runout score' on the result."
        )
    model = bayes.read_model(source) if isinstance(source, str) else source
    if isinstance(model, bayes.Pomdp):
        spec.check_suits("pomdp")
        return FromPomdp(spec, model)
    if isinstance(model, bayes.InfluenceDiagram):
        spec.check_suits("diagram")
        return FromDiagram(spec, model)
    spec.check_suits("network")
    return FromNetwork(
        spec, bayes.DiagnosticModel(model) if isinstance(model, bayes.BayesianNetwork) else model
    )


QUESTION = _choose
