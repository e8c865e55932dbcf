import pytest

from runout.data.content import Page, Section
from runout.data.findings import Finding
from runout.data.formatting import number, percent
from runout.report.sections.common import findings_section
from runout.report.sections.first_screen import with_leading_findings
from runout.report.sections.skill import gain_words
from runout.report.sections.terms import terms_section
from runout.validation.resampling import Estimate
from runout.validation.verdict import Judgement


@pytest.mark.parametrize(
    ("loss", "gain", "words"),
    [
        ("squared error", (-2.78, -4, -1), "does worse than guessing the mean"),
        ("log loss", (0.02, -0.1, 0.1), "shows no sure gain over guessing the mean"),
        ("cost", (0.4, 0.3, 0.5), "costs 40% less than guessing the mean (95% sure: 30% to 50%)"),
        ("deviance", (0.4, 0.3, 0.5), "scores 40 out of 100 (95% sure: 30 to 50), where guessing"),
    ],
)
def test_a_gain_is_said_plainly(loss, gain, words):
    assert gain_words(Judgement("weak", loss, "mean", Estimate(*gain))).startswith(words)


def test_five_merged_findings_lead_and_none_is_lost():
    kinds = ["inferred_role", *"abcdef", *["error_codes"] * 9, "leak"]
    findings = [Finding(kind, f"Finding {place}.") for place, kind in enumerate(kinds)]
    (leading,) = with_leading_findings(Page("", "", assumptions=["Finding 1."]), findings).sections
    assert [one.kind for one in leading.blocks] == ["leak", "error_codes", "b", "c", "d"]
    assert "8 more times" in leading.blocks[1].message
    assert set(findings_section(findings).blocks) == set(findings)


def test_a_second_leak_is_named():
    findings = [Finding("possible_leak", f"'{name}' leaks.", (name,)) for name in "ab"]
    (leading,) = with_leading_findings(Page("", ""), findings).sections
    assert leading.blocks[0].message == "'a' leaks. Likewise 'b'."


def test_zero_has_no_sign():
    assert (number(-0.0), percent(-0.0)) == ("0", "0%")


def test_only_a_certainty_is_100_percent():
    assert [*map(percent, (0.9977, 0.999999, 1))] == ["99.77%", "99.99%", "100%"]


def test_the_evidence_keeps_the_exact_gain_and_explains_its_own_terms():
    page = Page("", "", sections=[Section("Evidence", ["The AUC in 5 folds."])])
    judgement = Judgement("no signal", "log loss", "mean", Estimate(-2.78, -4, -1))
    gain, table = terms_section(page, judgement).blocks
    assert "-278% (-400% to -100%)" in gain
    assert [term for term, _ in table.rows] == ["AUC", "Fold", "Interval", "Log loss"]
