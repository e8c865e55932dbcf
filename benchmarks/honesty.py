"""Whether the default answer is right on simulated data with a plant's usual faults.

    python benchmarks/honesty.py [ROW ...]

Each row is 100 seeded simulations. The tests run a few seeds of each.
"""

from functools import partial

from common import run_chosen
from honesty_dependence import no_link, planted_cause
from honesty_intervals import row_intervals
from honesty_status import row_faulty_inputs, row_faulty_units, row_parted_inputs
from honesty_values import spoiled_values

ROWS = {
    "no_link": no_link,
    "planted_cause": planted_cause,
    "spoiled_values": spoiled_values,
    "faulty_inputs": row_faulty_inputs,
    "faulty_units": row_faulty_units,
    "parted_inputs": row_parted_inputs,
    "intervals": row_intervals,
}

if __name__ == "__main__":
    run_chosen({name: partial(row, range(100)) for name, row in ROWS.items()})
