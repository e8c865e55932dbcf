"""The steps of a refit: repeat the study, compare, and if asked replace the model file."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from runout.data.arguments import Location, SourceLike
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import number
from runout.data.parallel import limit_threads, report_progress, single_threaded_blas
from runout.pipeline.driver import fit_study, report_study, run_study
from runout.pipeline.model import Model, load, model_file
from runout.pipeline.refit.hook import NothingToCompare, record_of, refit_class
from runout.pipeline.refit.losses import PairedLosses, decide_winner
from runout.pipeline.refit.page import RefitPart, refit_result
from runout.pipeline.refit.record import StudyRecord
from runout.pipeline.result import Result, segment_names
from runout.pipeline.results_folder import RESULT_FILE
from runout.pipeline.segments.model import SegmentedModel
from runout.pipeline.segments.study import run_segments, segments_of
from runout.pipeline.spec import Spec, flag
from runout.pipeline.study_file import STUDY_FILE, read_study
from runout.store.files import check_writable, staged

_JUDGEMENTS = "judgements"
_FAR_WORSE = 3  # times the error


def refit(
    model: Model | Location, /, *sources: SourceLike, replace: bool = False, **inputs: Any
) -> Result:
    """Repeat a model's study on newer data, and compare the new model with the old one.

    Both are judged on rows that neither learned from.

    Parameters
    ----------
    model : Model or path
        A model, its ``model.runout`` file, or the folder that holds that file.
    *sources : path or frame
        The main input, with its outcomes. It may include the old model's data.
    replace : bool
        Replace the model's file if the new model wins. The old one is kept beside it.
    **inputs
        The study's other files, such as ``failures``; ``judgements``, as the fleet page exports
        them; reading options, such as ``date_order``; and ``threads``.

    Returns
    -------
    Result
        Its ``summary["winner"]`` is ``new``, ``old`` or ``tie``. Its ``model`` is the new one.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> fab = simulate_fab(lots=40, bad_rate=0.2).drop("yield")
    >>> old = runout.quality(fab[:500], target="result", group="lot", models="lasso").model
    >>> runout.refit(old, fab).summary["winner"]
    'tie'
    """
    return RefitPlan.of(model, sources, inputs, replaces=replace).run()


@dataclass(frozen=True)
class RefitPlan:
    old: Model
    spec: Spec
    file: Path | None  # to replace
    findings: tuple[Finding, ...]

    @classmethod
    def of(
        cls, model: Model | Location, sources: Any, inputs: dict[str, Any], *, replaces: bool
    ) -> "RefitPlan":
        """Refuse what can be refused before the new model is fitted."""
        old, file = (model, None) if isinstance(model, Model) else (load(model), model_file(model))
        if replaces:
            if file is None:
                raise InputError("Only a model's file can be replaced. Give its path.")
            check_writable(file.parent)
        spec_class, hook = old.spec_class, refit_class(old.question)
        old = _with_record(old, file) if hook and not old.record else old
        if not (hook and old.record):
            raise InputError(
                f"This {old.question} model cannot be refitted, as it makes no predictions that "
                "newer outcomes could test. Repeat its study with runout run."
            )
        if sources:
            inputs = inputs | {spec_class.positional: sources[0] if len(sources) == 1 else sources}
        findings = []
        if _JUDGEMENTS not in spec_class.model_fields and inputs.pop(_JUDGEMENTS, None) is not None:
            message = f"--judgements are not used: {old.question} learns from recorded outcomes."
            findings.append(Finding("unused_option", message))
        given = {name for name, value in inputs.items() if value is not None}
        if missing := [n for n in old.record.file_options if n not in {*given, *hook.not_repeated}]:
            names = ["the main input" if n == spec_class.positional else flag(n) for n in missing]
            raise InputError(f"The model's study also read {' and '.join(names)}. Give newer ones.")
        options = {k: v for k, v in old.record.options.items() if k not in hook.not_repeated}
        spec = spec_class.checked(options | inputs)
        return cls(old, spec, file if replaces else None, tuple(findings))

    def run(self, save: Callable[[Result], object] = lambda _: None) -> Result:
        """``save`` gets the result before any model is replaced, and again if that then fails."""
        spec, old = self.spec, self.old
        befores = _segments(old)
        divided = None if "" in befores else segments_of(spec)
        if not divided and "" not in befores:
            raise NothingToCompare("The old model has several parts, and the new data only one.")
        labels = {id(own): label for label, (_, own) in divided.parts.items()} if divided else {}
        compared: dict[str, PairedLosses | str] = {}

        def answer(own: Spec) -> Result:
            question, evaluation = fit_study(own)
            label = labels.get(id(own), "")
            before, hook, noticed = befores.get(label), evaluation.refit, list[Finding]()
            compared[label] = "it had no model"
            if before and hook:
                report_progress("Comparing")
                try:
                    with single_threaded_blas():
                        compared[label], noticed = hook.compare(before), hook.findings
                except NothingToCompare as error:
                    if not divided:
                        raise
                    compared[label] = str(error)
            result = report_study(question, evaluation)
            return replace(result, findings=(*noticed, *result.findings))

        with limit_threads(spec.threads):
            study = run_segments(spec, divided, answer) if divided else answer(spec)
        assert study.model
        parts = []
        tests = sum(not isinstance(each, str) for each in compared.values())
        for label, new in _segments(study.model).items():
            paired, before = compared[label], befores.get(label)
            new = _descended(new, before)
            if isinstance(paired, str) or before is None:
                parts.append(RefitPart(label, before, new, None, str(paired)))
                continue
            paired = replace(paired, doubt=paired.doubt or _less_accurate(before, new))
            signals = (before.gives_advice, new.gives_advice)
            verdict = decide_winner(paired, spec.seed, signals=signals, comparisons=tests)
            parts.append(RefitPart(label, before, new, verdict, verdict.reason))
        if not tests:
            raise NothingToCompare(f"No {study.summary['by']} can be compared: {parts[0].reason}")
        model = _assembled(old, study.model, parts) if divided else parts[0].new
        file = self.file if any(part.has_won for part in parts) else None
        study = replace(study, model=model, findings=(*self.findings, *study.findings))
        save(result := refit_result(study, parts, file and _spare_name(file)))
        try:
            if file:
                self._replace(file, model)
        except InputError:
            save(refit_result(study, parts, None))
            raise
        return result

    def _replace(self, file: Path, model: Model) -> None:
        """A segment's own file follows its segment. The whole model comes last."""
        befores, afters = _segments(self.old), _segments(model)
        if load(file).identity != self.old.identity:
            raise InputError(f"'{file}' changed during the refit, and stays as it is. Refit again.")
        for label, name in segment_names(() if "" in befores else befores).items():
            own, prints = file.with_name(f"model_{name}.runout"), befores[label].identity
            if (
                afters[label] is not befores[label]
                and own.exists()
                and load(own).identity == prints
            ):
                _swap(own, afters[label])
        _swap(file, model)


def _less_accurate(old: Model, new: Model) -> str:
    """Spoiled records can leave a little to learn, and be beyond the old model altogether."""
    was, now = ((own.expected.metrics if own.expected else {}).get("mae", {}) for own in (old, new))
    if not (was.get("value") and (now.get("low") or 0) > _FAR_WORSE * was["value"]):
        return ""
    times = number(now["value"] / was["value"], 2)
    return (
        f"the new one errs {times} times as much as the old one did on its own data. Check the data"
    )


def _spare_name(file: Path) -> Path:
    """Where the old model is kept."""
    file = file.resolve()
    return next(p for n in count(1) if not (p := file.with_stem(f"{file.stem}.old-{n}")).exists())


def _swap(file: Path, model: Model) -> None:
    """The copy is whole before the file is replaced, which takes one step."""
    file, kept = file.resolve(), _spare_name(file)
    with staged(file.parent) as folder:
        shutil.copy2(file, folder / kept.name)
    model.save(file)


def _segments(model: Model) -> dict[str, Model]:
    state = model.state
    if isinstance(state, SegmentedModel):
        return dict(zip(state.labels, state.models, strict=True))
    return {"": model}


def _record(model: Model) -> StudyRecord:
    assert model.record
    return model.record


def _descended(new: Model, old: Model | None) -> Model:
    ancestors = (*_record(old).ancestors, old.identity) if old else ()
    return replace(new, record=replace(_record(new), ancestors=ancestors))


def _assembled(old: Model, new: Model, parts: list[RefitPart]) -> Model:
    """A segment keeps its old model unless the new one won, also if it has no new rows."""
    models = _segments(old) | {p.label: p.new for p in parts if p.has_won or p.old is None}
    state = new.state
    assert isinstance(state, SegmentedModel)
    return replace(new, state=replace(state, labels=(*models,), models=(*models.values(),)))


def _with_record(old: Model, file: Path | None) -> Model:
    """A model of format 1 has no record. Its study is run once more, to find what it learned."""
    hook = refit_class(old.question)
    if old.fingerprint is None or hook is None:
        return old
    if file is None or not file.with_name(STUDY_FILE).exists():
        raise InputError(
            f"This model is from an earlier release, and does not hold its options. Give the path "
            f"of its file, with its {STUDY_FILE} beside it."
        )
    spec = read_study(file.with_name(STUDY_FILE))
    if spec.question != old.question:
        raise InputError(f"The {STUDY_FILE} beside '{file}' is not of this model, but of another.")
    if not hook.suits(spec):
        return old
    try:
        again = run_study(spec).model
    except InputError as error:
        raise InputError(
            f"Only {listed(map(str, spec.sources))} can tell which rows this model from an earlier "
            f"release has learned. {error}"
        ) from None
    assert again
    if not (result := file.with_name(RESULT_FILE)).exists():
        return replace(old, record=again.record)
    record = record_of(spec, None, json.loads(result.read_text("utf-8")))
    return replace(old, record=replace(record, learned=_record(again).learned))
