"""A refit is a study of its own, so the one whose model it is compared with stays as it is."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from runout.data.errors import InputError
from runout.data.roles import ReadOptions
from runout.pipeline.calls import as_command, as_python
from runout.pipeline.model import MODEL_FILE
from runout.pipeline.refit.hook import refit_class
from runout.pipeline.refit.run import refit
from runout.pipeline.spec import Spec
from runout.web.app._forms import options_from_form, spec_of
from runout.web.app._jobs import Outcome
from runout.web.app._tasks import saved_answer
from runout.web.app._workspace import StudyFolder, Workspace


def can_refit(study: StudyFolder) -> bool:
    """A card of format 1 does not say, and then only the run can tell for sure."""
    card = study.card
    if "can_refit" in card:
        return card["can_refit"]
    return (study.folder / MODEL_FILE).exists() and refit_class(card["question"]) is not None


def start_refit(workspace: Workspace, earlier: StudyFolder, title: str) -> StudyFolder:
    """A draft with the earlier study's files, to which the user adds newer ones."""
    question = earlier.card["question"]
    if earlier.card["state"] != "done" or not can_refit(earlier):
        raise InputError("This study has no model that can be refitted.")
    hook = refit_class(question)
    assert hook
    files = [name for name in spec_of(question).source_fields() if name not in hook.not_repeated]
    study, fields = workspace.copy(earlier), [*files, *ReadOptions.__dataclass_fields__]
    about = {"of": earlier.folder.name, "title": title, "fields": fields}
    # A part that the form does not show would stay with a file that is given another.
    hidden = {*spec_of(question).source_fields()} - {*files}
    options = {name: value for name, value in study.card["options"].items() if name not in hidden}
    title = f"Refit of {title.removeprefix('Refit of ')}"
    study.note(title=title, story=None, refit=about, options=options)
    return study


def refit_suggestions(study: StudyFolder, suggested: dict[str, Any]) -> dict[str, Any]:
    """Only the parts of files. What a study would merely check is what a refit learns from."""
    spec, offered = spec_of(study.card["question"]), study.card["refit"]["fields"]
    parts: dict[str, Any] = {}
    for name in (name for name in spec.source_fields() if name in suggested):
        parts.setdefault(name if name in offered else spec.positional, []).extend(suggested[name])
    return parts


def refit_job(
    workspace: Workspace, study: StudyFolder
) -> tuple[Callable[[], Outcome], dict[str, str]]:
    """The task, and the command and the Python that repeat it."""
    card = study.card
    about, question = card["refit"], card["question"]
    if not (workspace.folder / about["of"] / MODEL_FILE).exists():
        raise InputError(f"The study '{about['title']}' was deleted, so no model is left to refit.")
    filled = {name: value for name, value in card["options"].items() if name in about["fields"]}
    inputs, model = options_from_form(study, question, filled), f"../{about['of']}/{MODEL_FILE}"
    own = spec_of(question)
    files: dict[str, Any] = {name: tuple(inputs.get(name, ())) for name in own.source_fields()}
    reading = Spec.checked({name: value for name, value in inputs.items() if name not in files})
    spec = own.model_construct(**dict(reading), **files)
    command = as_command(spec).replace(f"runout {question}", f"runout refit {model}", 1)
    python = as_python(spec, "again").replace(f".{question}(\n", f'.refit(\n    "{model}",\n', 1)
    return partial(_refit, model, inputs), {"command": f"{command} --out again", "python": python}


def _refit(model: str, inputs: dict[str, Any]) -> Outcome:
    result = refit(model, **inputs)
    if result.summary["winner"] == "new":
        result = replace(result, page=replace(result.page, action="Use the new model from now on."))
    else:  # so that nobody scores with the loser
        result = replace(result, model=None)
    return saved_answer(result, inputs) | {"winner": result.summary["winner"]}
