"""Orders to breakdowns, and to the time for which each machine was observed."""

import numpy as np
import polars as pl

# The gaps, in days, that may lie between the orders of one breakdown.
_WINDOWS = (1 / 24, 1.0, 3.0)
_ABOVE_CHANCE = 4
_FEWEST_GAPS = 5
_LONGEST_REPAIR = 10  # times the median: an order that stayed open longer swallows no later ones
_RECENT_GAPS, _MORE_GAPS = 5, 20
_UNLIKELY = 0.002
_NEIGHBOURS, _SHORTEST_SILENCE = 15, 45  # breakdowns; days


def merge_orders(orders: pl.DataFrame, *, is_dated: bool) -> pl.Series:
    """Per order, the number of its breakdown, by machine and time; null for preventive work.

    Orders of one machine and system are one breakdown if they share a number or a time, if one
    starts before the other ends, or if they follow each other far sooner than chance allows.
    """
    keys = ["machine", *[name for name in ("system", "mode") if name in orders][:1]]
    time, own = pl.col("time"), orders.with_row_index("row").filter(~pl.col("preventive"))
    if "number" in own:
        first = time.min().over(*keys, "number")
        own = own.with_columns(pl.when(pl.col("number").is_null()).then(time).otherwise(first))
    own = own.sort(*keys, "time").with_columns(group=pl.struct(keys).rle_id())
    reach = time
    if "end" in own:
        length = pl.col("end") - time
        longest = pl.max_horizontal(_LONGEST_REPAIR * length.median(), _WINDOWS[-1] * is_dated)
        own = own.with_columns(reach=time + length.clip(None, longest).fill_null(0))
        reach = pl.col("reach").cum_max()
    own = own.with_columns(gap=time - reach.shift().over("group"), step=time.diff().over("group"))
    window = _window(own) if is_dated else 0.0
    is_same = (pl.col("gap") < 0) | (pl.col("step") <= window + 1e-9)
    own = own.with_columns(run=(~is_same).fill_null(True).cum_sum())
    own = own.with_columns(time.min().over("run")).sort("machine", "time", "run")
    numbers = pl.repeat(None, orders.height, dtype=pl.Int64, eager=True).alias("breakdown")
    return numbers.scatter(own["row"], own["run"].rle_id().cast(pl.Int64))


def _window(own: pl.DataFrame) -> float:
    """The longest gap that is far more common than among independent breakdowns."""
    steps = own.filter(pl.col("step") > 0).select("step", mean=pl.col("step").mean().over("group"))
    step, mean = steps["step"].to_numpy(), steps["mean"].to_numpy()
    window = 0.0
    for low, high in zip((0.0, *_WINDOWS), _WINDOWS, strict=False):
        seen = np.count_nonzero((step > low + 1e-9) & (step <= high + 1e-9))
        expected = np.sum(np.exp(-low / mean) - np.exp(-high / mean))
        if seen >= max(_FEWEST_GAPS, _ABOVE_CHANCE * expected):
            window = high
    return window


def sum_orders(orders: pl.DataFrame) -> pl.DataFrame:
    """A row per breakdown. Its orders may each repeat the downtime, so that is not summed."""
    cost, time = pl.col("cost"), pl.col("time")
    rules = {
        "machine": pl.col("machine").first(),
        "time": time.min(),
        "end": pl.col("end").max(),
        "cost": pl.when(cost.count() > 0).then(cost.sum()),
        "downtime": pl.col("downtime").max(),
        **{name: pl.col(name).first(ignore_nulls=True) for name in ("system", "mode", "text")},
    }
    present = [rule for name, rule in rules.items() if name in orders]
    merged = orders.drop_nulls("breakdown").group_by("breakdown").agg(*present, orders=pl.len())
    return merged.sort("breakdown").drop("breakdown")


def silences(days: np.ndarray) -> np.ndarray:
    """Per gap between a fleet's breakdowns, whether the nearest on each side took less time."""
    lengths, padded = np.diff(days), np.pad(days, _NEIGHBOURS, "edge")
    took = padded[_NEIGHBOURS:] - padded[:-_NEIGHBOURS]
    took = np.maximum(took[: len(lengths)], took[_NEIGHBOURS + 1 :])
    return (lengths > took.clip(_SHORTEST_SILENCE)) & (len(days) > _NEIGHBOURS)


def observed_spans(entries: pl.DataFrame, stated: pl.DataFrame, *, is_dated: bool) -> pl.DataFrame:
    """Per machine, ``start`` and ``stop``, and whether each is only its first or last entry.

    Ages start at zero. With dates, a machine is observed for as long as the log runs, unless its
    silence is too long for the pace of its nearest entries: it was out of service then.
    """
    time, stop = pl.col("time"), pl.col("stop")
    each = entries.select("machine", "time").unique().sort("machine", "time")
    each = each.group_by("machine").agg(
        first=time.first(),
        last=time.last(),
        early=time.head(_RECENT_GAPS + 1).last() - time.first(),
        late=time.last() - time.tail(_RECENT_GAPS + 1).first(),
        early_pause=time.head(_MORE_GAPS + 1).diff().max(),
        late_pause=time.tail(_MORE_GAPS + 1).diff().max(),
        gaps=(pl.len() - 1).clip(None, _RECENT_GAPS),
    )
    each = each.join(stated, "machine", how="full", coalesce=True).sort("machine")
    first, last = pl.col("first"), pl.col("last")
    opens, closes = pl.coalesce(first, stop).min(), pl.max_horizontal(last, stop).max()

    def is_unlikely(silence: pl.Expr, pace: str) -> pl.Expr:
        chance = (pl.col(pace) / (pl.col(pace) + silence)) ** pl.col("gaps")
        # The nearest entries may be one bunch, so its longer pauses count too.
        return ((chance < _UNLIKELY) & (silence > 2 * pl.col(f"{pace}_pause"))).fill_null(False)

    late = is_unlikely(first - opens, "early") & is_dated
    early = stop.is_null() & (is_unlikely(closes - last, "late") | (not is_dated))
    return each.select(
        start=pl.when(late).then(first).otherwise(opens if is_dated else 0.0),
        stop=pl.when(early).then(last).otherwise(stop.fill_null(closes)),
        starts_at_order=late,
        stops_at_order=early,
        stop_is_stated=stop.is_not_null(),
    )
