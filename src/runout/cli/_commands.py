"""What each command does once its options are parsed."""

from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from runout.cli import _terminal
from runout.data.address import Address, is_address
from runout.data.errors import InputError
from runout.data.parallel import report_progress
from runout.data.shell import quoted
from runout.pipeline.calls import as_command
from runout.pipeline.registry import module_of
from runout.pipeline.spec import Spec


def run_command(command: str, options: dict[str, Any]) -> None:
    """Run a command with the options that were given."""
    given = options.pop("out", None)
    if command == "score":
        _score(given or str(_new_folder("score") / "scores.csv"), **options)
        return
    if is_address(given):
        raise InputError("--out must be a folder here. Only 'runout score' writes to a database.")
    out, cluster = given and Path(given), options.pop("cluster", None)
    if command == "demo":
        _demo(out or _new_folder("demo"), **options)
    elif command == "refit":
        _refit(out or _new_folder("refit"), **options)
    elif command == "run":
        from runout.pipeline.study_file import read_study

        spec = read_study(Path(options["study"]))
        _answer(spec, out or _new_folder(spec.question), cluster)
    else:
        spec = module_of(command, "spec").SPEC.checked(options)
        _answer(spec, out or _new_folder(command), cluster)


def _new_folder(name: str) -> Path:
    stem = f"runout-out/{name}-{datetime.now():%Y%m%d-%H%M%S}"
    folders = (Path(f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(folder for folder in folders if not folder.exists())


def _answer(spec: Spec, folder: Path, cluster: str | None = None) -> None:
    from runout.pipeline.driver import (
        run_study,  # and with it the report, which scoring does without
    )
    from runout.pipeline.results_folder import check_results_folder

    check_results_folder(spec, folder)
    with _terminal.progress_bar():
        result = run_study(spec, cluster)
        report_progress("Writing")
        result.save(folder)
    _terminal.show_result(result, folder)


def _refit(folder: Path, model: str, main: list[str], replace: bool = False, **inputs: Any) -> None:
    from runout.pipeline.model import model_file
    from runout.pipeline.refit.run import RefitPlan
    from runout.pipeline.results_folder import check_results_folder

    if folder.resolve() == model_file(model).resolve().parent:
        raise InputError("--out is the old model's folder. Choose another, and give --replace.")
    with _terminal.progress_bar():
        plan = RefitPlan.of(model, main, inputs, replaces=replace)
        check_results_folder(plan.spec, folder)
        result = plan.run(lambda own: own.save(folder))
    _terminal.show_result(result, folder)


def _demo(folder: Path, question: str, seed: int) -> None:
    from runout.pipeline.results_folder import REPORT_FILE, RESULT_FILE
    from runout.pipeline.study_file import STUDY_FILE
    from runout.store.folder import OutputFolder

    if seed < 0:
        raise InputError("--seed cannot be negative.")
    OutputFolder(folder).check(
        [REPORT_FILE, RESULT_FILE], [STUDY_FILE]
    )  # before the earlier inputs go
    story, spec = module_of(question, "demo").prepare(folder, seed)
    _terminal.show_command(story, f"{as_command(spec)} --out {quoted(str(folder))}")
    _answer(spec, folder)


def _score(out: str, model: str, main: list[str], **options: Any) -> None:
    from runout.pipeline.scoring import score_to

    with _terminal.progress_bar():
        tally = score_to(out, model, main=main or None, **options)
    _terminal.show_scores(tally, Address(out).label if is_address(out) else out)
