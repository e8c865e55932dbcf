"""The result and the report of a refit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runout.data.content import Block, Chart, KeyFigure, Page, ReportTable, Section
from runout.data.formatting import counted, number, percent
from runout.pipeline.model import Model
from runout.pipeline.refit.losses import RefitVerdict
from runout.pipeline.result import Result
from runout.report.sections.common import estimate_series, findings_section
from runout.report.sections.first_screen import with_leading_findings
from runout.report.sections.skill import BASELINE_WORDS
from runout.report.sections.terms import terms_section
from runout.store.files import plain

_DRIVERS = 8  # of each model
_IN_OWN_UNITS = ("cost", "absolute error")
_OPENINGS = {"new": "The new model wins", "old": "The old model wins", "tie": "The old model stays"}


@dataclass(frozen=True)
class RefitPart:
    """The two models of a study, or of one of its segments."""

    label: str
    old: Model | None
    new: Model
    verdict: RefitVerdict | None  # None where they could not be compared
    reason: str

    @property
    def has_won(self) -> bool:
        return self.verdict is not None and self.verdict.winner == "new"

    def summary(self) -> dict[str, Any]:
        if not (self.verdict and self.old and self.old.record and self.new.record):
            return {"winner": None, "reason": self.reason}
        old, new = self.old.record, self.new.record
        was, now = (dict(zip(own.sources, own.shares, strict=True)) for own in (old, new))
        sources = dict.fromkeys([*new.sources[:_DRIVERS], *old.sources[:_DRIVERS]])
        return plain(self.verdict) | {
            "figures": {k: {"old": a, "new": b} for k, (a, b) in self.verdict.figures.items()},
            "threshold": {"old": old.threshold, "new": new.threshold},
            "drivers": [{"source": s, "old": was.get(s), "new": now.get(s)} for s in sources],
        }


def refit_result(study: Result, parts: Sequence[RefitPart], kept: Path | None) -> Result:
    """The new study's result, with the comparison as its summary and its report."""
    judged = [(part, part.verdict) for part in parts if part.verdict]
    order = ("new", "tie", "old")
    lead, verdict = min(judged, key=lambda own: (order.index(own[1].winner), -own[1].gain.low))
    summary = lead.summary() | {"replaced": kept is not None, "kept": kept and str(kept)}
    where, sections = "", [Section("What changed", list(_changes(lead)), "why")]
    if by := study.segments and study.summary["by"]:
        summary |= {"by": by, "segments": {part.label: part.summary() for part in parts}}
        where = f" for {by} {lead.label}"
        sections = [Section(f"Each {by}", [_segment_table(by, parts)], "answer")]
        sections += [Section(f"{by} {part.label}", list(_changes(part))) for part, _ in judged]
    elif lead.has_won:
        advice = list[Block](filter(None, [study.page.answer, study.page.action]))
        sections.append(Section("With the new model", advice, "answer"))
    action = "Keep the old model. Its file is unchanged."
    if kept:
        action = f"The model file is replaced. To go back, copy {kept.name} over it."
    elif lead.has_won:
        action = "Run this again with --replace to put the new model into service."
    loss, gain = _loss_word(verdict), verdict.gain
    page = Page(
        title=f"Refit: {study.page.title}",
        answer=f"{_OPENINGS[verdict.winner]}{where}: {verdict.reason}.",
        action=action,
        figures=[
            KeyFigure(
                f"Change in the {loss}",
                f"{-gain.value:+,.0%}",
                f"95% sure: {-gain.high:+,.0%} to {-gain.low:+,.0%}, on "
                f"{counted(verdict.rows, verdict.noun)} that neither learned from",
            ),
            _standing(verdict),
            *(
                KeyFigure(
                    name.replace("_", " ").capitalize(), percent(b), f"old model {percent(a)}"
                )
                for name, (a, b) in verdict.figures.items()
            ),
        ],
        sections=[*sections, findings_section(study.findings)],
        assumptions=study.page.assumptions,
    )
    page = replace(page, sections=[*page.sections, terms_section(page, None)])
    page = with_leading_findings(page, study.findings)
    return replace(study, page=page, summary=plain(summary | {"study": study.summary}), segments={})


def _loss_word(verdict: RefitVerdict) -> str:
    return "cost" if verdict.loss == "cost" else "error"  # result.json has its exact name


def _baseline_words(verdict: RefitVerdict) -> str:
    return BASELINE_WORDS.get(verdict.baseline.replace(" ", "_"), verdict.baseline)


def _standing(verdict: RefitVerdict) -> KeyFigure:
    """Both models beside the baseline. A loss with no unit becomes a score, as in other reports."""
    old, new, trivial = (verdict.losses[name].value for name in ("old", "new", "baseline"))
    rival = _baseline_words(verdict)
    if verdict.loss in _IN_OWN_UNITS or trivial <= 0:
        note = f"old model {number(old)}; {rival} {number(trivial)}"
        return KeyFigure(f"{_loss_word(verdict).capitalize()} of the new model", number(new), note)
    was, now = (max(round(100 * (1 - own / trivial)), 0) for own in (old, new))
    note = f"old model {was}; {rival} scores 0"
    return KeyFigure("Score of the new model", f"{now} out of 100", note)


def _changes(part: RefitPart) -> Iterator[Block]:
    verdict = part.verdict
    assert verdict
    summary, labels = part.summary(), ["old model", "new model", _baseline_words(verdict)]
    loss = _loss_word(verdict).capitalize()
    bars = estimate_series(loss, labels, list(verdict.losses.values()), "hbars")
    caption = f"Lower is better. On {counted(verdict.rows, verdict.noun)}, with 95% ranges."
    yield Chart("Both models on the same rows", caption, loss, "", [bars])
    old, new = summary["threshold"].values()
    if None not in (old, new) and old != new:
        yield f"The old model flags a risk from {percent(old)}, the new one from {percent(new)}."
    if drivers := summary["drivers"]:
        rows = [
            [own["source"], *("" if own[k] is None else percent(own[k]) for k in ("old", "new"))]
            for own in drivers
        ]
        caption = "The share of each input in the reasons. Blank: not among that model's drivers."
        yield ReportTable("Drivers", caption, ["Input", "Old model", "New model"], rows)


def _segment_table(by: str, parts: Sequence[RefitPart]) -> ReportTable:
    rows = [[p.label, p.verdict.winner if p.verdict else "not compared", p.reason] for p in parts]
    caption = "Each keeps its old model unless the new one wins. The intervals allow for them all."
    return ReportTable("Winners", caption, [by, "Winner", "Why"], rows)
