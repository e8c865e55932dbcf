"""Which columns a study may use as inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.read.names import columns_matching, find_columns, match_names
from runout.schema.selection.selection import Selection


@dataclass
class InputChoice:
    """``patterns`` are those of ``--inputs``. Each reader offers its candidates to ``unused``."""

    patterns: Sequence[str] = ()
    trust: Sequence[str] = ()
    named: Sequence[str] = ()  # by any other option, which keeps them
    targets: list[str] = field(default_factory=list)
    offered: list[str] = field(default_factory=list)

    def unused(
        self, names: Sequence[str], target: str | None, selection: Selection, noted: list[Finding]
    ) -> list[str]:
        self.offered += names
        chosen = {name for pattern in self.patterns for name in columns_matching(pattern, names)}
        chosen.update(match_names(self.named, names).values())
        unused = [name for name in names if self.patterns and name not in chosen]
        if target is None:
            return unused
        self.targets.append(target)
        spared = {*unused, *match_names(self.trust, names).values()}
        if leaks := [n for n in selection.relatives_of(target) if n in names and n not in spared]:
            message = (
                f"Left out {listed(leaks)}: --derive ties each to the outcome '{target}'. "
                "Give --trust for one that is known before the outcome is."
            )
            noted.append(Finding("derived_leak", message, tuple(leaks)))
        return [*unused, *leaks]

    def check_matched(self) -> None:
        """Refuse a pattern that matched no candidate."""
        if self.patterns and not self.offered:
            raise InputError("--inputs has no columns to choose from here. Drop it.")
        names = list(dict.fromkeys(self.offered))
        find_columns(self.patterns, names, where="The list of possible inputs", option="--inputs")
