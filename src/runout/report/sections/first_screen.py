"""What the first screen of any question says where the data cannot settle the answer."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from runout.data.content import Page, Section
from runout.data.errors import listed
from runout.data.findings import Assumption, Finding, LengthLeak, PossibleCause, leading_findings
from runout.data.formatting import verb
from runout.data.shell import quoted
from runout.report.sections.skill import BASELINE_WORDS
from runout.schema.screening import DURATION
from runout.validation.verdict import Judgement, SampleSize

_MOST_NAMES = 5


def too_few_words(judgement: Judgement, size: SampleSize | None) -> str:
    """That there is too little data to tell, and about how much would do; else nothing."""
    if (growth := judgement.growth_needed(size)) is None:
        return ""
    rival = BASELINE_WORDS.get(judgement.baseline, "a trivial rule")
    whether = f"to tell whether a model does better than {rival}"
    if size is None:
        return f"There is too little data {whether}: about {growth:.0f} times as much would do."
    needed = float(f"{growth * max(size.count, 1):.2g}")
    return (
        f"There are too few {size.noun}s {whether}: about {needed:,.0f} would do, and there "
        f"{verb(size.count, 'are')} {size.count:,}."
    )


def with_too_few(page: Page, words: str) -> Page:
    """The page, with the sentence of ``too_few_words`` unless that is its answer already."""
    if words in page.answer:
        return page
    return replace(page, verdict_note=f"{page.verdict_note} {words}")


def with_assumptions(page: Page, findings: Sequence[Finding]) -> Page:
    assumed = (each.message for each in findings if isinstance(each, Assumption))
    return replace(page, assumptions=tuple(dict.fromkeys([*page.assumptions, *assumed])))


def with_file_names(page: Page, sources: Sequence[object]) -> Page:
    """The page, whose title and assumptions lack the folder that all input files share."""
    folders = {PurePath(source).parent for source in sources if isinstance(source, str | PurePath)}
    if len(folders) != 1:
        return page
    folder = re.compile(rf"(?<!\S){re.escape(f'{folders.pop()}{os.sep}')}")
    assumptions = tuple(folder.sub("", each) for each in page.assumptions)
    return replace(page, title=folder.sub("", page.title), assumptions=assumptions)


def with_leading_findings(page: Page, findings: Sequence[Finding]) -> Page:
    """The page, with the findings that matter unfolded. The evidence lists them all."""
    leading = leading_findings(findings, page.assumptions)
    section = Section("What to check in the data", leading, "why")
    return replace(page, sections=[*page.sections, section]) if leading else page


def with_leaks(page: Page, findings: Sequence[Finding], has_signal: bool) -> Page:
    """The page, asking about the inputs that were left out for giving the outcome away.

    The question is the headline if such an input may be a cause, or if nothing else predicts.
    """
    leaks = [f for f in findings if f.kind == "leak" and (f.columns or isinstance(f, LengthLeak))]
    asked = [leak for leak in leaks if not has_signal or isinstance(leak, PossibleCause)]
    if names := _names([leak for leak in leaks if leak not in asked]):
        assumed = (
            f"{_subject(names)} {verb(len(names), 'are')} known only after the outcome, "
            f"and left out. If not, add {_option(names)}."
        )
        page = replace(page, assumptions=(*page.assumptions, assumed))
    if not (names := _names(asked)):
        return page
    subject, option = _subject(names), _option(names)
    was, asks, them = ("was", "Is it", "it") if len(names) == 1 else ("were", "Are they", "them")
    question = (
        f"{subject} {verb(len(names), 'predict')} the outcome so well that {asks.split()[1]} {was} "
        f"left out as a possible leak. {asks} known before the outcome? If so, add {option}."
    )
    if has_signal:
        return replace(page, answer=f"{question} Without {them}: {page.answer}")
    return replace(
        page,
        answer=question,
        verdict_note=f"That is for the other inputs. {page.verdict_note}",
        action=f"Answer that first. {page.action}".strip(),
    )


def _names(leaks: Sequence[Finding]) -> list[str]:
    """As ``--trust`` takes them."""
    each = ((DURATION,) if isinstance(leak, LengthLeak) else leak.columns for leak in leaks)
    return list(dict.fromkeys(name for names in each for name in names))


def _subject(names: list[str]) -> str:
    return listed(names, _MOST_NAMES)


def _option(names: list[str]) -> str:
    return f"--trust {quoted(','.join(names[:_MOST_NAMES]))}"
