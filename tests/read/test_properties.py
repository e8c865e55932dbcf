"""What must hold for any table, tried on many."""

import csv
import io
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runout.read import read_table

quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
NUMBERS = st.floats(-1e12, 1e12) | st.integers(-5000, 5000).map(float)
LABELS = st.sampled_from(["ok", "a,b", 'the "big" one', "x;y", "größer", "two words", "None"])
TIMES = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1))


@pytest.mark.usefixtures("either_path")
@quick
@given(
    rows=st.lists(st.tuples(NUMBERS, LABELS, TIMES, st.none() | NUMBERS), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_is_written_is_read(save, rows, separator, mark, encoding, quoting):
    rows = [*rows, (0.5, "ok", datetime(2024, 1, 1), 0.5)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow(["force", "label", "at", "gappy"])
    for row in rows:
        writer.writerow(repr(c).replace(".", mark) if isinstance(c, float) else c for c in row)
    assert read_table(save(text.getvalue(), encoding=encoding)).frame.rows() == rows
