import polars as pl

from runout.questions.anomaly._page import _change_blocks


def test_a_small_step_shows_beside_a_large_one():
    levels = {"before": [2.98, 93.7, None], "after": [2.989, 117.1, 5.0]}
    (table,) = _change_blocks(pl.DataFrame({"sensor": [*"abc"], **levels, "strength": [1, 2, 3]}))
    assert table.rows == [["a", "2.98", "2.989"], ["b", "93.7", "117.1"], ["c", "n/a", "5"]]
