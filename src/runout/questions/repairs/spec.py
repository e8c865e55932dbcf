"""The options of ``runout repairs``."""

from typing import Self

from pydantic import model_validator

from runout.pipeline.options import CORRECTIVE, Corrective
from runout.pipeline.spec import Column, Columns, Length, Sources, Spec, option
from runout.pipeline.traits import FormHints


class RepairsSpec(Spec):
    """The options of ``runout.repairs``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.work_orders import simulate_work_orders
    >>> result = runout.repairs(simulate_work_orders(10).orders, id="machine", time="start")
    >>> result.tables["assets"].filter(trend="worsening")["machine"].sort().to_list()
    ['P-01', 'P-02']
    """

    question = "repairs"
    positional = "log"
    sure_files = ("assets.csv", "mcf.csv")
    form_hints = FormHints(joins=None, reads_work_orders=True)

    log: Sources = option("The maintenance log, with a row per work order.", "inputs", ())

    id: Columns = option("What names a machine (default: inferred).", "roles", ())
    time: Column = option("The date of an order, or the machine's age then.", "roles")
    end: Column = option("When the machine ran again.", "roles")
    downtime: Column = option("How long it stood still, in hours unless the name says.", "roles")
    cost: Column = option("The cost of an order.", "roles")
    component: Column = option("The system or component that failed.", "roles")
    mode: Column = option("The kind of failure.", "roles")
    text: Column = option("The short text, to be grouped into recurring problems.", "roles")
    part: Column = option("The spare part that was used.", "roles")
    quantity: Column = option("How many of that part.", "roles")
    status: Column = option("1 for a repair, and 0 where a machine's observation ends.", "roles")
    corrective: Corrective = option(CORRECTIVE, "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())

    horizon: Length = option(
        "How far to forecast (default: a year, or a quarter of a short log).", "decision"
    )

    @model_validator(mode="after")
    def _has_a_log(self) -> Self:
        if not self.log:
            raise ValueError("Name the maintenance log.")
        return self


SPEC = RepairsSpec
