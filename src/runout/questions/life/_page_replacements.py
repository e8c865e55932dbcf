"""The report's chart of the replacements to expect."""

from collections.abc import Mapping

import polars as pl

from runout.data.content import Block, Chart, Series
from runout.data.formatting import number


def replacement_blocks(tables: Mapping[str, pl.DataFrame], unit: str) -> list[Block]:
    if (table := tables.get("replacements")) is None:
        return []
    last = {name: number(value) for name, value in table.row(-1, named=True).items()}
    periods = [f"{number(start)} to {number(end)}" for start, end in table["from", "to"].rows()]
    expected, lower, upper = table["expected", "lower", "upper"].to_numpy().T
    return [
        Chart(
            "Replacements to expect",
            f"About {last['total_expected']} within {last['to']} {unit} (90% sure: "
            f"{last['total_lower']} to {last['total_upper']}), if each running unit serves to the "
            "end of its life and a new one follows. Replacing earlier brings them forward. "
            "replacements.csv has the figures.",
            f"From the latest record ({unit})",
            "Replacements, with 90% intervals",
            [Series("Expected", periods, expected, "bars", "model", lower, upper)],
            wide=True,
        )
    ]
