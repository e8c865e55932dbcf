"""A fitted model of any question, as users hold it."""

import os
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel
from runout.pipeline.needs import InputTable
from runout.pipeline.refit.record import StudyRecord
from runout.pipeline.registry import QUESTIONS, module_of
from runout.pipeline.selection import invalid_inputs, repeating, source_needs, with_outside_rows
from runout.pipeline.spec import Inputs, Spec
from runout.pipeline.status import with_status, without_advice
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.schema.selection import Selection
from runout.schema.status import Evidence, InputChecks
from runout.store.archive import Archive, fingerprint_of, write_archive
from runout.store.files import staged

MODEL_FILE = "model.runout"


class FindingWarning(UserWarning):
    """Something was noticed in the data that was scored.

    Parameters
    ----------
    message : str
        The message of the finding. ``Model.score_with_findings`` returns whole findings instead.
    """


@saved("study.model")
@dataclass(frozen=True, repr=False)
class Model:
    """A fitted model that remembers how its inputs were read.

    Get one from ``Result.model`` or from ``runout.load``.

    Attributes
    ----------
    question : str
        The question that the model answers, such as ``"quality"``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> fab = simulate_fab(lots=20, bad_rate=0.2).drop("yield")
    >>> result = runout.quality(fab, target="result", group="lot", models="lasso")
    >>> len(result.model.score(fab))
    500
    >>> reasons = result.model.explain(fab)
    >>> {"base", "output"} <= set(reasons.columns)
    True
    """

    question: str
    state: FittedModel
    drift_reference: DriftReference | None = None  # what the inputs were like in training
    expected: ExpectedMetrics | None = None
    fingerprint: str | None = None  # by which watches knew it, if it was saved in an older format
    input_checks: InputChecks | None = None
    gives_advice: bool = True  # not if validation showed no signal
    selection: Selection = field(default_factory=Selection)
    record: StudyRecord | None = None  # what a refit needs

    @cached_property
    def identity(self) -> str:
        """Tells the model from others, whatever file it came from and however that is packed."""
        return self.fingerprint or fingerprint_of(self.state)

    @cached_property
    def checks(self) -> InputChecks | None:
        """What gives each row its status. A model of format 1 has only its ranges to go by."""
        if self.input_checks or not self.drift_reference:
            return self.input_checks
        shares = self.state.input_shares(self.drift_reference)
        return InputChecks.of_reference(self.drift_reference, shares)

    @cached_property
    def needs(self) -> list[InputTable]:
        """The tables and columns that ``score`` must be given."""
        needs = self.state.needs
        return source_needs(needs, self.selection) if self.selection else needs

    @property
    def spec_class(self) -> type[Spec]:
        """The options of the model's question."""
        spec: type[Spec] = module_of(self.question, "spec").SPEC
        return spec

    def score(self, main: Any = None, /, **inputs: Any) -> pl.DataFrame:
        """Score new inputs, given as they were for training.

        Whatever is noticed in them is raised as a ``FindingWarning``.

        Parameters
        ----------
        main : path, frame or list of those
            The main input. The outcome need not be in it.
        **inputs
            The other inputs, named as for training, such as ``traces``; the question's switches,
            such as ``all_rows``; and ``sheet``, ``date_order``, ``decimal``, ``timezone``,
            ``time_format`` and ``encoding``.

        Returns
        -------
        polars.DataFrame
            A row per unit, in the order of the input. Its ``status`` is ``ok``, or says what is
            wrong with its inputs; the action is then ``check data``, unless an alarm stands.
        """
        scores, findings = self.score_with_findings(main, **inputs)
        for finding in findings:
            warnings.warn(finding.message, FindingWarning, stacklevel=2)
        return scores

    def score_with_findings(
        self, main: Any = None, /, **inputs: Any
    ) -> tuple[pl.DataFrame, list[Finding]]:
        """Score new inputs, and return what was noticed in them without a warning.

        Parameters
        ----------
        main : path, frame or list of those
            The main input.
        **inputs
            The other inputs, switches and reading options, as for ``score``.

        Returns
        -------
        scores : polars.DataFrame
            A row per unit, in the order of the input.
        findings : list of Finding
            Each has a ``kind``, a ``message`` and the ``columns`` that it concerns.
        """
        scores, findings, sample = self.score_with_sample(main, **inputs)
        if self.drift_reference and sample:
            findings = [*findings, *self.drift_reference.findings(sample)]
        return scores, findings

    def score_with_sample(
        self, main: Any = None, requests: np.ndarray | None = None, /, **inputs: Any
    ) -> tuple[pl.DataFrame, list[Finding], InputSample | None]:
        """For callers that score in parts: the inputs are returned, not judged for drift.

        ``requests`` numbers the rows by who sent them, so that none is in another sender's past.
        """
        sources = self.inputs(main, inputs)
        if self.state.gives_status:
            return *self.state.score(sources), None
        with repeating(self.selection) as selector:
            scores, findings = self.state.score(sources)
        seen, evidence = sources.seen, sources.evidence
        if evidence is None and seen and seen.machines is None and len(seen) == scores.height:
            evidence = Evidence(seen)
        if unmatched := {
            k: mask for k, mask in selector.unmatched.items() if len(mask) == len(scores)
        }:
            evidence = evidence or Evidence(InputSample({}))
            evidence = replace(evidence, lacks={**evidence.lacks, **unmatched})
        if (rows := selector.main) and requests is not None and rows.inside.any():
            requests = requests[rows.inside]
        evidence = evidence and replace(evidence, parts=requests)
        if rows is None:
            return self.with_status(scores, evidence), findings, seen
        by_row = self.needs[0].shape == "units" or self.state.scores_each_reading(sources)
        if evidence and by_row:
            invalid = invalid_inputs(rows, self.needs, scores.height)
            evidence = replace(evidence, lacks={**evidence.lacks, **invalid})
        scores = self.with_status(scores, evidence)
        scores = with_outside_rows(scores, rows, self.needs, sources.options, by_row=by_row)
        if not rows.inside.any():
            return scores, selector.findings, None
        return scores, list(dict.fromkeys([*selector.noticed, *findings])), seen

    def with_status(
        self, scores: pl.DataFrame, evidence: Evidence | None, repeats: np.ndarray | None = None
    ) -> pl.DataFrame:
        """For callers that run the state themselves: its scores, as ``score`` gives them."""
        rule = self.state.status_rule
        scores = with_status(scores, rule, self.checks, evidence, repeats)
        return scores if self.gives_advice else without_advice(scores, rule)

    def explain(self, main: Any = None, /, **inputs: Any) -> pl.DataFrame:
        """Share each score out among the inputs that led to it.

        Parameters
        ----------
        main : path, frame or list of those
            The main input.
        **inputs
            The other inputs, switches and reading options, as for ``score``.

        Returns
        -------
        polars.DataFrame
            A row per unit and a column per source. With ``base`` they add up to ``output``.
            Units outside the model's selection have none.
        """
        with repeating(self.selection) as selector:
            reasons = self.state.explain(self.inputs(main, inputs))
        return reasons.clear() if selector.main and not selector.main.inside.any() else reasons

    def inputs(self, main: Any, others: dict[str, Any]) -> Inputs:
        """The arguments of ``score`` by field. ``table`` alone stands for any main input."""
        spec, others = self.spec_class, dict(others)
        if main is not None and spec.positional in others:
            raise InputError(f"The {spec.positional} input is given twice. Drop one.")
        if main is None and spec.positional not in others:
            main = others.pop("table", None)
        return spec.scoring_inputs({spec.positional: main, **others})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, which ``runout.load`` and ``runout score`` open.

        Parameters
        ----------
        path : path
            The file, such as ``model.runout``. It holds no code.
        """
        file = Path(path)
        with staged(file.parent) as folder:
            write_archive(folder / file.name, self.question, self)

    def __repr__(self) -> str:
        return f"<runout.Model for {self.question}>"


def load(path: str | os.PathLike[str]) -> Model:
    """Open a saved model.

    Parameters
    ----------
    path : path
        A ``model.runout`` file, or the result folder that holds one.

    Returns
    -------
    Model
        It gives the same scores as the model that was saved.

    Raises
    ------
    InputError
        If the file is missing, damaged, or made by a later release.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> fab = simulate_fab(lots=20, bad_rate=0.2).drop("yield")
    >>> result = runout.quality(fab, target="result", group="lot", models="lasso")
    >>> result.model.save("fab.runout")
    >>> runout.load("fab.runout")
    <runout.Model for quality>
    """
    file = model_file(path)
    archive = Archive(file)
    if archive.question not in QUESTIONS:
        raise InputError(f"'{file}' answers '{archive.question}'. Upgrade Runout to open it.")
    # These register the tags of their classes.
    module_of(archive.question, "model")
    import_module("runout.pipeline.segments.model")
    return archive.restore(Model)


def model_file(path: str | os.PathLike[str]) -> Path:
    """The path itself, or the model in it if it is a results folder."""
    return Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
