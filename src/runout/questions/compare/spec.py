"""The options of ``runout compare``."""

from typing import Self

from pydantic import model_validator

from runout.data.roles import Layout, Roles
from runout.pipeline.options import ClassOptions, Moment
from runout.pipeline.spec import Column, Columns, Number, Sources, option
from runout.pipeline.traits import FormHints


class CompareSpec(ClassOptions):
    """The options of ``runout.compare``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.coating import simulate_coating
    >>> result = runout.compare(
    ...     simulate_coating(), target="thickness_nm", between="tool", adjust="product", margin=1
    ... )
    >>> [(each["from"], each["to"], each["answer"]) for each in result.summary["differences"]]
    [('A', 'B', 'equivalent'), ('A', 'C', 'different'), ('B', 'C', 'different')]
    """

    question = "compare"
    positional = "table"
    sure_files = ("differences.csv",)
    form_hints = FormHints(
        target_rules=("outcome_name", "only_measurement"), splits_by_lot=True, main_is_of_units=True
    )

    table: Sources = option("Tables with a row per unit.", "inputs", ())
    traces: Sources = option("Sensor traces, to rank where the groups differ most.", "inputs", ())
    layout: Layout | None = option("How the traces are laid out (default: inferred).", "inputs")

    target: Columns = option("The outcomes to compare. * and ? are wildcards.", "roles", ())
    between: Column = option("The tools, suppliers or lines to compare.", "roles")
    change_at: Moment = option("Compare before this time with from it on.", "roles")
    adjust: Columns = option("Columns to hold equal, such as the product.", "roles", ())
    id: Columns = option("What names a unit.", "roles", ())
    time: Column = option("When a unit was made (default: inferred).", "roles")
    group: Column = option("Lots, whose units share their luck (default: inferred).", "roles")
    along: Column = option("The axis of the traces.", "roles")
    step: Column = option("The recipe step or chamber of each sample.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Columns whose zeros and far-off values are real.", "roles", ())

    margin: Number = option(
        "The largest difference that does not matter. For a bad rate, 0.01 is one point.",
        "decision",
        gt=0,
    )

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.table and not self.traces:
            raise ValueError("Name a table, --traces, or both.")
        if not self.target and (self.margin or not self.traces):
            raise ValueError("Name the outcome to compare with --target.")
        if bool(self.between) == bool(self.change_at):
            raise ValueError(
                "Give either --between, the column of the groups, or --change-at, the time of a "
                "change. For a change on each tool, give --change-at and --by."
            )
        return self

    @property
    def roles(self) -> Roles:
        """Without the targets, which may be several."""
        named = {name: getattr(self, name) for name in ("time", "along", "step", "group", "layout")}
        return Roles(self.id, ignore=self.ignore, **named)


SPEC = CompareSpec
