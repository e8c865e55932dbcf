"""Telling the readings of a stream from a table of parts."""

import numpy as np
import polars as pl

from runout.schema.sensors import looks_like_stream


def test_an_instruments_seconds_make_a_stream_but_a_counter_of_parts_does_not():
    count = np.arange(200.0)
    force = np.sin(count / 10)
    assert looks_like_stream(pl.DataFrame({"X_Value": count / 1000, "force": force}))
    assert not looks_like_stream(pl.DataFrame({"sample": count, "force": force}))
