"""What every question promises, checked for each of its approaches through the public API."""

import re
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import get_args

import browser
import polars as pl
import pytest
from contract_cases import CASES
from polars.testing import assert_frame_equal

import runout
from runout.pipeline.registry import BUILT_IN, QUESTIONS
from runout.questions.diagnose.spec import Approach as DiagnoseApproach
from runout.questions.life.spec import Approach as LifeApproach
from runout.web.service._version import ModelVersion, example_body

pytestmark = pytest.mark.filterwarnings("ignore::runout.FindingWarning")
LONG_PREFIX = "PLANT2_Line04_upper_chamber_ten_minute_average_of_"


def cases_for(check):
    """Every case that is not exempt from a check."""
    cases = []
    for name, entry in CASES.items():
        marks = []
        if reason := entry.broken.get(check):
            marks.append(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
        if check not in entry.exempt:
            cases.append(pytest.param(name, id="-".join(name), marks=marks))
    return pytest.mark.parametrize("name", cases)


def ask(name, inputs, options):
    return getattr(runout, name[0])(**inputs, **options, seed=3, threads=1)


@cache
def fitted(name):
    """The case, its result, and the arguments of `score`."""
    case = CASES[name].build()
    return case, ask(name, case.inputs, case.options), case.scored or case.inputs


def with_frames(arguments, change):
    return {
        name: change(value) if isinstance(value, pl.DataFrame) else value
        for name, value in arguments.items()
    }


def saved_files(result, folder):
    files = {file.name: file.read_bytes() for file in result.save(folder).iterdir()}
    assert files.keys() >= {*result.spec.sure_files}
    return files


def with_long_names(content, names):
    """A page or a part of it, as if these columns had a historian's long names."""
    if isinstance(content, str):
        return re.sub(rf"\b({'|'.join(names)})\b", rf"{LONG_PREFIX}\1", content)
    if isinstance(content, list | tuple):
        return [with_long_names(each, names) for each in content]
    if not is_dataclass(content):
        return content
    texts = (each.name for each in fields(content) if each.name not in ("kind", "part", "tone"))
    return replace(content, **{n: with_long_names(getattr(content, n), names) for n in texts})


@pytest.fixture(scope="module")
def phone(tmp_path_factory):
    with browser.phone(tmp_path_factory.mktemp("phone")) as page:
        yield page


def test_every_question_and_approach_has_a_case():
    assert set(BUILT_IN) <= {question for question, _ in CASES} <= set(QUESTIONS)
    for question, approaches in {"life": LifeApproach, "diagnose": DiagnoseApproach}.items():
        assert {(question, approach) for approach in get_args(approaches)} <= CASES.keys()


STATISTICS = re.compile(
    r"\b(AUC|RMSE|MASE|F1 |Brier|deviance|pinball|log[- ](odds|loss|likelihood)|squared error"
    r"|p-value|Shapley|held.out|covariate|Kaplan|removes -)",
    re.IGNORECASE,
)


@cases_for("words")
def test_what_is_unfolded_needs_no_statistics(name):
    page = fitted(name)[1].page
    texts = [page.answer, page.verdict_note, page.action, repr(page.figures)]
    for section in page.sections:
        for block in section.blocks if section.part not in ("evidence", "method") else ():
            fields = ("title", "caption", "x_label", "y_label", "columns")
            shown = [block] if isinstance(block, str) else [getattr(block, f, "") for f in fields]
            texts += map(str, shown)
    assert not [text for text in texts if STATISTICS.search(text.replace("--covariates", ""))]


@cases_for("batch")
def test_a_unit_scores_the_same_alone_among_others_and_in_another_order(name):
    case, result, scored = fitted(name)
    scores = result.model.score(**scored)
    assert scores.select(pl.selectors.float()).n_unique() > 1

    backward = result.model.score(**with_frames(scored, pl.DataFrame.reverse))
    assert_frame_equal(backward, scores, check_row_order=False, rel_tol=1e-9)

    for row in (0, len(scores) - 1):
        is_one = pl.col(case.key) == scores[case.key][row] if case.key else pl.row_index() == row
        alone = with_frames(scored, lambda frame, is_one=is_one: frame.filter(is_one))
        assert_frame_equal(result.model.score(**alone), scores.filter(is_one), rel_tol=1e-9)


@cases_for("save")
def test_a_saved_model_gives_the_same_scores(name, tmp_path):
    _, result, scored = fitted(name)
    result.model.save(tmp_path / "model.runout")
    after = runout.load(tmp_path).score(**scored)
    assert_frame_equal(after, result.model.score(**scored), check_exact=True)


@cases_for("save")
def test_the_services_example_is_a_valid_request(name, tmp_path):
    fitted(name)[1].model.save(tmp_path / "model.runout")
    served = ModelVersion(tmp_path / "model.runout")
    answer = served.answer(served.form.from_rows(example_body(served.model, served.form)))
    assert answer.scores
    assert not {"unknown_state", "nothing_to_diagnose"} & {each.kind for each in answer.findings}


@cases_for("explain")
def test_a_saved_model_gives_the_same_explanation(name, tmp_path):
    _, result, scored = fitted(name)
    result.model.save(tmp_path / "model.runout")
    after = runout.load(tmp_path).explain(**scored)
    assert_frame_equal(after, result.model.explain(**scored), check_exact=True)


@cases_for("held_out")
def test_nothing_is_learned_from_held_out_rows(name):
    case, before, scored = fitted(name)
    change = case.change
    after = ask(name, change.inputs, case.options)
    whole = [result.tables[change.table] for result in (before, after)]
    assert not whole[0].equals(whole[1]), "The change must reach the result."

    kept = [table.filter(change.rows).select(change.columns) for table in whole]
    assert len(kept[0].drop_nulls())
    assert_frame_equal(*kept, check_exact=True)
    if change.keeps_model:
        scores = [result.model.score(**scored) for result in (before, after)]
        assert_frame_equal(*scores, check_exact=True)


@cases_for("layout")
def test_the_report_draws_and_clips_no_text_on_a_phone_or_on_a4(name, phone):
    case, result, _ = fitted(name)
    frames = [each for each in case.inputs.values() if isinstance(each, pl.DataFrame)]
    names = [column for frame in frames for column in frame.select(pl.selectors.float()).columns]
    browser.show(phone, with_long_names(result.page, names) if names else result.page)
    assert browser.layout_faults(phone) == []


@cases_for("seed")
def test_the_same_seed_gives_the_same_files(name, tmp_path):
    case, first, _ = fitted(name)
    second = ask(name, case.inputs, case.options)
    ours, theirs = saved_files(first, tmp_path / "a"), saved_files(second, tmp_path / "b")
    assert [file for file in ours | theirs if ours.get(file) != theirs.get(file)] == []
