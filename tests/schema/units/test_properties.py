"""Properties of reading units that hold for any input."""

import random

import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from unit_views import content, train

from runout.data.errors import InputError
from runout.schema.units import reread_units

quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
NUMBERS = st.floats(-1e12, 1e12) | st.integers(-5000, 5000).map(float)


PIECES = [
    *',,,;\t "\n\n\n\r#-%',
    "1",
    "2.5",
    "007",
    "a",
    "id",
    "t",
    "Bad",
    "1/2/2024",
    "12:30",
    "é",
]


@settings(quick, max_examples=150)
@given(text=st.lists(st.sampled_from(PIECES), max_size=30).map("".join), as_traces=st.booleans())
def test_any_text_is_read_or_refused_by_name(save, text, as_traces):
    sources = ([], [save(text)]) if as_traces else ([save(text)], [])
    try:
        units, _ = train(*sources)
    except InputError as error:
        assert "data.csv" in str(error)
    else:
        assert units.count > 0
        assert all(kind in (pl.Float64, pl.String, pl.Datetime) for kind in units.facts.dtypes)


SAMPLES = st.tuples(
    st.sampled_from("abc"), st.integers(0, 3), st.integers(1, 2), st.none() | NUMBERS
)


@quick
@given(rows=st.lists(SAMPLES, max_size=20), seed=st.integers(0, 99))
def test_a_unit_depends_on_neither_row_order_nor_batch(rows, seed):
    def frame(rows):
        return pl.DataFrame(rows, schema=["unit", "t", "step", "x"], orient="row")

    rows = [("a", 0, 1, 0.5), ("a", 1, 1, 1.5), *rows]
    units, reading = train([], [frame(rows)], id=("unit",), along="t", step="step")
    random.Random(seed).shuffle(rows)
    assert content(reread_units([], [frame(rows)], reading)) == content(units)
    alone = reread_units([], [frame([row for row in rows if row[0] == "a"])], reading)
    assert content(alone) == {("a",): content(units)["a",]}
