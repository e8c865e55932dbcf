"""``runout diagnose``: the kind of input picks the approach."""

from pathlib import Path

from runout import bayes
from runout.data.address import Address, is_address
from runout.data.errors import InputError
from runout.pipeline.result import Result
from runout.questions.diagnose._from_cases import from_cases
from runout.questions.diagnose._from_diagram import from_diagram
from runout.questions.diagnose._from_network import from_network
from runout.questions.diagnose._from_pomdp import from_pomdp
from runout.questions.diagnose._from_wear import from_wear
from runout.questions.diagnose.spec import DiagnoseSpec

_IN_PYTHON = (bayes.BayesianNetwork, bayes.DiagnosticModel, bayes.InfluenceDiagram, bayes.Pomdp)


def answer(spec: DiagnoseSpec) -> Result:
    """Learn from cases or histories, or open a model; then say what it advises."""
    for source in spec.table[1:]:
        if (
            isinstance(source, str)
            and "=" in source
            and not is_address(source)
            and not Path(source).exists()
        ):
            raise InputError(
                f"There is no file '{source}'. If it is evidence, write --evidence {source}."
            )
    source, *others = spec.table
    if not any(isinstance(one, _IN_PYTHON) or bayes.is_model_file(one) for one in spec.table):
        spec.check_suits("wear" if spec.is_of_wear else "cases")
        return from_wear(spec) if spec.is_of_wear else from_cases(spec, _name(source))
    if others:
        raise InputError(
            "Give a model file by itself. To diagnose a table of cases with it, then run "
            "'runout score' on the result."
        )
    name = _name(source)
    model = bayes.read_model(source) if isinstance(source, str) else source
    if isinstance(model, bayes.Pomdp):
        spec.check_suits("pomdp")
        return from_pomdp(spec, model, name)
    if isinstance(model, bayes.InfluenceDiagram):
        spec.check_suits("diagram")
        return from_diagram(spec, model, name)
    spec.check_suits("network")
    given = bayes.DiagnosticModel(model) if isinstance(model, bayes.BayesianNetwork) else model
    return from_network(spec, given, name)


def _name(source: object) -> str:
    if isinstance(source, str) and is_address(source):
        return Address(source).short_name or "the query"
    return Path(source).name if isinstance(source, str) else "the input"
