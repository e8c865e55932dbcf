"""What was noticed or repaired in each series, gathered into one finding per kind."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import SupportsInt

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.schema.steps.history import LONE

MOST_STEPS = 50_000

# {n} is the count in all and {s} its plural ending; {where} names the series, if they have names.
_MESSAGES = {
    "empty": "There are no readings{where}, and so no forecast.",
    "closed": "Left out {n} reading{s}{where} at times of the week that the model takes as closed.",
    "follows_on": "With no time column, {n} row{s}{where} were taken to follow those fitted.",
    "unfinished": "The latest step{where} has few readings yet, so it is forecast and not used.",
    "cut": (
        f"Left out {{n}} reading{{s}}{{where}} more than {MOST_STEPS:,} steps before the last. "
        "Check the latest time, or give a longer --every to use them."
    ),
    "lone_latest": (
        "The latest reading{where} comes after a gap longer than all readings before it span, and "
        "the forecast goes on from it. Check that its time is no typing error."
    ),
    "averaged": "Averaged {n} reading{s}{where} with others of the same step.",
    "gaps": "Found {n} step{s} without a reading{where}. Gaps count as time, and are not filled.",
    "held_inputs": "A known input is blank at {n} reading{s}{where}, and keeps its last value.",
    "unplanned": "A known input is missing over the horizon{where}, and keeps its last value.",
    "new_labels": "Never met in fitting, and taken as the commonest label: {names}.",
}


class SeriesNotes:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)

    def note(self, kind: str, name: str, count: SupportsInt = 1) -> None:
        if int(count):
            self._counts[kind][name] += int(count)

    def findings(
        self, columns: tuple[str, ...], other_messages: Mapping[str, str]
    ) -> list[Finding]:
        """``other_messages`` word the kinds that a model noted."""
        findings, messages = [], {**_MESSAGES, **other_messages}
        for kind, counts in self._counts.items():
            names, total = [name for name in counts if name not in ("", LONE)], counts.total()
            words = {"n": f"{total:,}", "s": "s" * (total != 1), "names": listed(names, 4)}
            words["where"] = f" in {words['names']}" if names else ""
            findings.append(Finding(kind, messages[kind].format_map(words), columns))
        return findings
