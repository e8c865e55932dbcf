"""What a command shows. Users' text is printed as it is, never read as markup."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from runout.data.findings import Finding, leading_findings
from runout.data.formatting import counted
from runout.data.parallel import send_progress_to

if TYPE_CHECKING:
    from runout.pipeline.result import Result
    from runout.pipeline.scoring import WriteSummary

_VERDICT_STYLES = {"useful": "bold green", "weak": "bold yellow", "no signal": "bold red"}
_MOST_DRIVERS = 5
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the progress of the block, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description:<24}"), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        stages = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                for task in bar.task_ids:
                    bar.update(task, completed=1, total=1)
                stages[stage] = bar.add_task(stage, total=total or None)
            bar.update(stages[stage], completed=done, total=total or None)

        with send_progress_to(update):
            yield


def print_line(*parts: str | tuple[str, str]) -> None:
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    line = Text()
    for text, style in styled:
        line.append(_CONTROL_CHARACTERS.sub(" ", text), style)
    Console(soft_wrap=True).print(line)


def show_command(story: str, command: str) -> None:
    print_line(story, "\n\n  ", (command, "bold"))


def show_result(result: "Result", folder: Path) -> None:
    """The report's first screen, the strongest drivers and the findings."""
    page = result.page
    print_line("\n", (page.answer, "bold"))
    if page.verdict:
        print_line(
            "Verdict: ", (page.verdict, _VERDICT_STYLES[page.verdict]), f". {page.verdict_note}"
        )
    if page.action:
        print_line(f"Action: {page.action}")
    for assumption in page.assumptions:
        print_line(f"Assumed: {assumption}")
    print_line()
    width = max((len(figure.label) for figure in page.figures), default=0)
    for figure in page.figures:
        print_line(
            f"  {figure.label:<{width}}  ", (figure.value, "bold"), (f"  {figure.note}", "dim")
        )
    if result.drivers and page.verdict != "no signal":
        print_line("\n", ("Strongest drivers", "bold"))
        for driver in result.drivers[:_MOST_DRIVERS]:
            is_worded = isinstance(driver.get("effect"), dict)  # else a number, or absent
            effect = f": {driver['effect']['text']}" if is_worded else ""
            print_line("  ", (str(driver.get("description", driver["source"])), "bold"), effect)
    leading = leading_findings(result.findings, page.assumptions, routine=True)
    _show_findings(leading)
    if more := sum(one.message not in page.assumptions for one in result.findings) - len(leading):
        print_line(f"  ... and {more:,} more in the report.")
    print_line("\nReport: ", (str(folder / "report.html"), "bold"))


def show_scores(tally: "WriteSummary", out: str) -> None:
    counts = "".join(f", {number:,} {action}" for action, number in sorted(tally.actions.items()))
    print_line(f"Scored {counted(tally.rows, 'row')}{counts}.")
    _show_findings(tally.findings)
    print_line("Scores: ", (out, "bold"))


def _show_findings(findings: Sequence[Finding]) -> None:
    if findings:
        print_line("\n", ("Findings", "bold"))
    for finding in findings:
        print_line(f"  - {finding.message}")
