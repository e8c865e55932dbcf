"""The options of ``runout describe``."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from runout.data.roles import Bounds, Roles
from runout.pipeline.options import ClassOptions
from runout.pipeline.spec import Accepts, Column, Columns, Placeholder, Sources, option
from runout.pipeline.traits import FormHints

_LIMIT = re.compile(r"\s*(.+?)\s*=([^=:,]*):([^=:,]*)(?:,|$)")
_LIMIT_FORM = "write COL=LOW:HIGH with decimal points, leaving out a limit that does not exist"


def _parsed(text: str) -> list[tuple[str, Bounds]]:
    found = list(_LIMIT.finditer(text))
    if "".join(match[0] for match in found) != text:
        raise ValueError(_LIMIT_FORM)
    limits = []
    for name, *ends in (match.groups() for match in found):
        try:
            low, high = (float(end) if end.strip() else None for end in ends)
        except ValueError:
            raise ValueError(_LIMIT_FORM) from None
        given = [end for end in (low, high) if end is not None]
        if not given or not all(map(math.isfinite, given)):
            raise ValueError(_LIMIT_FORM)
        if low is not None and high is not None and low >= high:
            raise ValueError(f"the low limit of '{name}' must be under its high limit")
        limits.append((name, (low, high)))
    return limits


def _as_limits(value: Any) -> Any:
    """Accept the command line's text, a list of such texts, or ``{column: (low, high)}``."""
    if isinstance(value, Mapping):
        if not all(isinstance(ends, list | tuple) for ends in value.values()):
            raise ValueError("give each column a pair (low, high)")
        value = [
            f"{name}={':'.join('' if end is None else str(end) for end in ends)}"
            for name, ends in value.items()
        ]
    texts = [value] if isinstance(value, str) else () if value is None else value
    for text in texts if isinstance(texts, list | tuple) else ():
        _parsed(str(text))
    return texts


Limits = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_limits),
    Placeholder("COL=LOW:HIGH"),
    Accepts("str | Sequence[str] | Mapping[str, Sequence[float | None]] | None"),
]


class DescribeSpec(ClassOptions):
    """The options of ``runout.describe``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> fab = simulate_fab(lots=40, cause={"etch_chamber": "ETCH-2B"}, odds_ratio=20).drop("yield")
    >>> result = runout.describe(fab, target="result", limits={"thickness_nm": (114, 126)})
    >>> print(result.drivers[0]["source"])
    etch_chamber
    """

    question = "describe"
    positional = "file"
    form_hints = FormHints(target_rules=("outcome_name",), splits_by_lot=True)

    file: Sources = option("Tables: files, folders, zips or globs.", "inputs", ())

    target: Column = option("An outcome to chart and to find the causes of.", "roles")
    id: Columns = option("What names a unit or machine; files link on it.", "roles", ())
    time: Column = option("When each row happened.", "roles")
    group: Column = option("Lots or the like, whose units share their luck.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Columns whose zeros and far-off codes are real.", "roles", ())
    limits: Limits = option("Specification limits, for Cp and Cpk. Repeat for more.", "roles", ())

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.file:
            raise ValueError("Name at least one file to describe.")
        if not self.target and (self.positive or self.target_kind):
            raise ValueError("--positive and --target-kind need --target, the outcome's column.")
        return self

    @property
    def roles(self) -> Roles:
        return Roles(self.id, self.target, self.time, group=self.group, ignore=self.ignore)

    @property
    def bounds(self) -> dict[str, Bounds]:
        """The low and the high limit of each column that has any."""
        return dict(limit for text in self.limits for limit in _parsed(text))


SPEC = DescribeSpec
