"""The options of ``runout describe``."""

import os
from typing import Annotated, Any, Self

from pydantic import model_validator

from runout.data.bounds import parse_bounds
from runout.data.roles import Bounds, Roles
from runout.pipeline.options import ClassOptions
from runout.pipeline.spec import Accepts, Column, ColumnBounds, Columns, Sources, option
from runout.pipeline.traits import FormHints

_LIMITS = Accepts("Location | Sequence[Location] | Mapping[str, Sequence[float | None]] | None")


def _is_file(item: object) -> bool:
    return isinstance(item, os.PathLike) or (isinstance(item, str) and "=" not in item)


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
    form_hints = FormHints(target_rules=("outcome_name",), joins="survey", splits_by_lot=True)

    file: Sources = option("Tables: files, folders, zips or globs.", "inputs", ())
    limits_file: Sources = option(
        "Tables of specification limits, with the headings column, lower and upper.", "inputs", ()
    )

    target: Column = option("An outcome to chart and to find the causes of.", "roles")
    id: Columns = option("What names a unit or machine; files link on it.", "roles", ())
    time: Column = option("When each row happened.", "roles")
    group: Column = option("Lots or the like, whose units share their luck.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Columns whose zeros and far-off codes are real.", "roles", ())
    limits: Annotated[ColumnBounds, _LIMITS] = option(
        "Specification limits, for Cp and Cpk, or a file of them. Repeat for more.", "roles", ()
    )

    @model_validator(mode="before")
    @classmethod
    def _limit_files_apart(cls, options: dict[str, Any]) -> dict[str, Any]:
        """A file under ``limits`` is held as an input, so that a study finds it again."""
        given = options.get("limits")
        items = given if isinstance(given, list | tuple) else [given]
        if not (files := [item for item in items if _is_file(item)]):
            return options
        if options.get("limits_file"):
            raise ValueError("Give all files of limits under --limits, or all under --limits-file.")
        texts = [item for item in items if not _is_file(item)]
        return options | {"limits": texts, "limits_file": files}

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
        return dict(limit for text in self.limits for limit in parse_bounds(text))


SPEC = DescribeSpec
