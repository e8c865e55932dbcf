"""The options of ``runout describe``."""

from typing import Self

from pydantic import model_validator

from runout.data.bounds import parse_bounds
from runout.data.roles import Bounds, Roles
from runout.pipeline.options import ClassOptions
from runout.pipeline.spec import Column, ColumnBounds, Columns, Sources, option
from runout.pipeline.traits import FormHints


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
    limits: ColumnBounds = option(
        "Specification limits, for Cp and Cpk. Repeat for more.", "roles", ()
    )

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
