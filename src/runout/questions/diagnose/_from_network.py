"""Diagnosis with a network that was given."""

from dataclasses import replace

from runout.bayes import ColumnBinning, DiagnosticModel
from runout.data.content import Section
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.diagnose._page_query import query_page
from runout.questions.diagnose._query import Query, as_asked
from runout.questions.diagnose._scorers import CaseModel
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.store.files import plain


def from_network(spec: DiagnoseSpec, diagnosis: DiagnosticModel, name: str) -> Result:
    network = diagnosis.network
    codings = tuple(map(ColumnBinning, network.names, network.states))
    target = network.variable(spec.target) if spec.target else None
    model = as_asked(spec, CaseModel(diagnosis, codings, target, keys=spec.id))
    query = Query.of(spec, model)
    page = query_page(query, name, spec.command())
    if query.findings:
        page = replace(page, sections=[*page.sections, Section("Cautions", query.findings)])
    return Result(
        spec,
        page,
        decision=plain(query.decision()),
        drivers=query.drivers(),
        findings=query.findings,
        summary=plain(query.summary()),
        model=Model(spec.question, model),
    )
