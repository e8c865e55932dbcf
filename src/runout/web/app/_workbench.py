"""The workbench's operations on studies."""

import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from runout.data.errors import InputError
from runout.pipeline.calls import as_command, as_python
from runout.pipeline.registry import QUESTIONS, has_demo, module_of
from runout.read.sources.sheets import sheets_of, split_sheet
from runout.web.app import _tasks
from runout.web.app._forms import (
    fields_of,
    form_from_spec,
    place_of,
    scoring_fields,
    spec_from_form,
    spec_of,
    without,
)
from runout.web.app._jobs import JobRunner, Outcome
from runout.web.app._preview import previews_of
from runout.web.app._refit import can_refit, refit_job
from runout.web.app._uploads import unfinished
from runout.web.app._wording import Wording
from runout.web.app._workspace import (
    INPUTS,
    NEW_INPUTS,
    SCORES,
    DamagedStudyError,
    StudyFolder,
    Workspace,
    files_under,
    remove,
)


class Workbench:
    """A study is a draft, runs, and is then done. A failed or cancelled run leaves a draft."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.jobs = JobRunner()

    def example(self, question: str) -> StudyFolder:
        if question not in list(QUESTIONS) or not has_demo(question):
            raise InputError(f"There is no example '{question}'.")
        study = self.workspace.start()
        try:
            story, spec = module_of(question, "demo").prepare(study.folder, 0)
        except InputError:
            shutil.rmtree(study.folder)
            raise
        story = story.removesuffix(" Running:")
        title = f"Example: {question}"
        study.note(title=title, story=story, question=question, options=form_from_spec(spec))
        return study

    def check_draft(self, study: StudyFolder) -> None:
        self.jobs.check_idle(study.folder)
        if study.card["state"] == "done":
            raise InputError("A finished study stays as it is. Choose 'Change and run again'.")

    def summary(self, study: StudyFolder) -> dict[str, Any]:
        """A study's line in the list."""
        # Before the card: a job ends only after it has written its outcome there.
        progress = self.jobs.progress(study.folder)
        try:
            card = study.card
        except DamagedStudyError as damage:
            card = {"title": "", "made": study.made, "state": "damaged", "answer": str(damage)}
        if card["state"] == "running" and not progress:
            stopped = "The workbench was closed while this ran. Run it again."
            card |= {"state": "draft", "error": {"message": stopped}}
        names = ", ".join(path.name for path in study.listing(INPUTS)[:3])
        shown = card["title"] or names or "New study"
        return card | {"id": study.folder.name, "shown_title": shown, "progress": progress}

    def view(self, study: StudyFolder) -> dict[str, Any]:
        """Everything on a study's page except the previews."""
        view = self.summary(study)
        view["folder"] = str(study.folder)
        if view["state"] != "damaged":
            view["inputs"] = [_described(name, path) for name, path in study.inputs.items()]
            view["uploads"] = unfinished(study)
        if view["state"] == "done":
            view["results"] = [path.name for path in study.results]
            view["can_refit"] = can_refit(study)
        return view

    def remove_input(self, study: StudyFolder, name: str) -> None:
        """Remove an input, a sheet with its whole workbook, and the roles that it gave."""
        self.check_draft(study)
        path, before = study.inputs.get(name) or study.place(INPUTS, name), previews_of(study)
        remove(path)
        after = previews_of(study)
        columns = {column for own in before.values() for column in own.columns}
        for own in after.values():  # a table without a preview may have any column
            columns -= columns if own.is_large else own.columns
        if "refit" in study.card:  # its roles are those of the earlier study
            columns.clear()
        inputs = {path.name, *before} - after.keys()
        study.revise(partial(without, inputs=inputs, columns=columns))
        study.note(error=None, notices=[])

    def run(self, study: StudyFolder) -> None:
        self.check_draft(study)
        question, filled = study.card["question"], study.card["options"]
        spec_of(question)
        words = Wording(question, [f"{INPUTS}/{name}" for name in study.inputs], filled.values())

        def record(outcome: Outcome) -> None:
            if "answer" in outcome:
                study.note(state="done", **outcome)
            elif "error" in outcome:
                error = {"message": words(outcome["error"]), "details": outcome.get("details")}
                if "refusal" in outcome:
                    error |= place_of(outcome["refusal"], question, filled, study.inputs)
                study.note(state="draft", error=error)
            else:
                study.note(state="draft", error={"message": "Cancelled."})

        try:
            is_refit = "refit" in study.card
            task, repeat = refit_job(self.workspace, study) if is_refit else _job(study)
        except InputError as refusal:
            record({"error": str(refusal), "refusal": refusal})
            return
        study.note(state="running", error=None, notices=[], **repeat)
        self.jobs.start(study.folder, task, record)

    def score(self, study: StudyFolder, options: dict[str, Any]) -> None:
        """Score the files that were sent to the study's folder of new inputs."""
        self.jobs.check_idle(study.folder)
        sent = {name: study.listing(NEW_INPUTS, name) for name in study.card.get("scoring", ())}
        if not any(sent.values()):
            raise InputError("Choose a file to score.")
        offered = scoring_fields(study.card["question"])
        inputs = {name: value for name, value in options.items() if name in offered and value}
        for name, paths in sent.items():
            learned = [] if options.get("sheet") else study.card["options"].get(name) or []
            sources = (Path(source) for path in paths for source in _same_sheets(path, learned))
            inputs[name] = [source.relative_to(study.folder).as_posix() for source in sources]
        words = Wording(study.card["question"], [path for name in sent for path in inputs[name]])
        earlier = study.card.get("batches", [])
        destination = Path(SCORES, str(len(earlier) + 1))
        batch = {
            "made": datetime.now(UTC).isoformat(),
            "files": [Path(source).name for name in sent for source in inputs[name]],
            "path": (destination / _tasks.SCORES_FILE).as_posix(),
        }

        def record(outcome: Outcome) -> None:
            shutil.rmtree(study.folder / NEW_INPUTS)
            if "sample" in outcome:
                outcome["findings"] = [*map(words, outcome["findings"])]
                study.note(batches=[batch | outcome, *earlier])
            else:
                study.note(error={"message": words(outcome.get("error", "Cancelled."))})

        study.note(error=None)
        self.jobs.start(study.folder, partial(_tasks.score, inputs, destination), record)


def _job(study: StudyFolder) -> tuple[Callable[[], Outcome], dict[str, str]]:
    """The task, and the command and the Python that repeat it."""
    spec = spec_from_form(study, study.card["question"], study.card["options"])
    repeat = {"command": f"{as_command(spec)} --out again", "python": as_python(spec, "again")}
    return partial(_tasks.answer, spec.question, spec.given()), repeat


def question_forms() -> list[dict[str, Any]]:
    """Every question, with its form."""
    return [
        {
            "name": name,
            "text": text,
            "example": has_demo(name),
            "fields": _with_plain_help(name, fields_of(name)),
            "scoring": _with_plain_help(name, scoring_fields(name)),
        }
        for name, text in QUESTIONS.items()
    ]


def _with_plain_help(question: str, fields: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    words = Wording(question)
    return [field | {"help": words(field["help"])} for field in fields.values()]


def _same_sheets(path: Path, learned: list[str]) -> list[str]:
    """The sheets of a new workbook that are named like those learned from, or else all of it."""
    names = {split_sheet(source)[1] for source in learned}
    return [sheet for sheet in sheets_of(path) if split_sheet(sheet)[1] in names] or [str(path)]


def _described(name: str, path: Path) -> dict[str, Any]:
    sizes = [file.stat().st_size for file in files_under(path)]
    return {"name": name, "file": path.name, "files": len(sizes), "bytes": sum(sizes)}
