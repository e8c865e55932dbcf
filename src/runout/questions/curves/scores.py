"""From curves straight to their scores, for those who want no report."""

import inspect
import warnings
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.parallel import limit_threads, single_threaded_blas
from runout.data.units import prepend_keys
from runout.functional import decompose_and_score
from runout.pipeline.model import FindingWarning
from runout.pipeline.signatures import document, parameters_of
from runout.questions.curves._data import PreparedCurves, fit_options, read_curves
from runout.questions.curves._ideals import golden_rows
from runout.questions.curves._spans import Spans, span_findings
from runout.questions.curves.model import score_columns
from runout.questions.curves.spec import CurvesSpec

_OF_THE_REPORT = ("colour", "factors", "target_curve", "band", "joint", "clusters")


def curve_scores(traces: Any = (), **options: Any) -> pl.DataFrame:
    """The FPCA scores that ``runout.curves`` would give, without a report.

    Whatever is noticed in the curves is raised as a ``FindingWarning``.

    {parameters}

    Returns
    -------
    polars.DataFrame
        A row per unit, with its id and the scores ``SENSOR_fpc1``, ``SENSOR_fpc2``, ...

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.curing import simulate_curing
    >>> traces = simulate_curing(runs=30).traces
    >>> runout.curve_scores(traces, id="run", along="time_min", components=2).shape
    (30, 3)
    """
    if unused := [name for name in _OF_THE_REPORT if name in options]:
        raise InputError(f"curve_scores does not take {listed(unused)}. Use runout.curves.")
    spec = CurvesSpec.checked({"traces": traces, **options})
    with limit_threads(spec.threads), single_threaded_blas():
        scores, findings = _scores(spec)
    for finding in findings:
        warnings.warn(finding.message, FindingWarning, stacklevel=2)
    return scores


_PARAMETERS = parameters_of(CurvesSpec, without=_OF_THE_REPORT)
document(curve_scores, _PARAMETERS, "pl.DataFrame", inspect.getdoc(curve_scores) or "")


def _scores(spec: CurvesSpec) -> tuple[pl.DataFrame, list[Finding]]:
    units, _ = read_curves(spec)
    prepared = PreparedCurves(spec, units, golden_rows(units, spec.golden))
    columns: dict[str, np.ndarray] = {}
    spans = []
    for _, traces, ends, fit, scores in prepared.decomposed(decompose_and_score, fit_options(spec)):
        columns |= score_columns(traces.sensors[0], scores[:, : fit.count])
        spans.append(Spans(traces.sensors[0], fit.grid, *ends, ~np.isnan(scores[:, 0])))
    table = pl.DataFrame(pl.Series(name, v, nan_to_null=True) for name, v in columns.items())
    findings = [
        *prepared.findings,
        *prepared.left_out,
        *span_findings(units, spans),
        *units.findings,
    ]
    return prepend_keys(units.keys, table), findings
