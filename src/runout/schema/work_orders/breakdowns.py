"""Orders to breakdowns, and to the time for which each machine was observed."""

import numpy as np
import polars as pl

# The gaps, in days, that may lie between the orders of one breakdown.
_WINDOWS = (1 / 24, 1.0, 3.0)
_ABOVE_CHANCE, _LATER = 4, (2.5, 5)  # than between these multiples of the window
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
    """The longest gap at which the next order is far likelier than it is a little later.

    Follow-ups die away within days. Chance, and relapses over weeks, give a more even rate. The
    rates are compared within each machine and system (Mantel and Haenszel).
    """
    step, window = pl.col("step") - 1e-9, 0.0

    def within(low: float, high: float) -> tuple[pl.Expr, pl.Expr]:
        return step.is_between(low, high, "right").sum(), (step.clip(low, high) - low).sum()

    for low, high in zip((0.0, *_WINDOWS), _WINDOWS, strict=False):
        (seen, waited), (later, longer) = within(low, high), within(*(high * k for k in _LATER))
        share = (waited / (waited + longer)).fill_nan(0)
        each = own.group_by("group").agg(seen, near=seen * (1 - share), far=later * share)
        _, count, near, far = each.sum().row(0)
        if count >= _FEWEST_GAPS and near > _ABOVE_CHANCE * far:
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
    more = time.tail(_MORE_GAPS + 1).diff()
    each = entries.select("machine", "time").unique().sort("machine", "time")
    each = each.group_by("machine").agg(
        first=time.first(),
        last=time.last(),
        early=time.head(_RECENT_GAPS + 1).last() - time.first(),
        late=time.last() - time.tail(_RECENT_GAPS + 1).first(),
        longer=more.sum(),
        more=more.count(),
        bunching=(more.var() / more.mean() ** 2).fill_nan(None),
        early_pause=time.head(_MORE_GAPS + 1).diff().max(),
        late_pause=more.max(),
        gaps=(pl.len() - 1).clip(None, _RECENT_GAPS),
    )
    each = each.join(stated, "machine", how="full", coalesce=True).sort("machine")
    first, last = pl.col("first"), pl.col("last")
    opens, closes = pl.coalesce(first, stop).min(), pl.max_horizontal(last, stop).max()

    def is_unlikely(silence: pl.Expr, pace: str) -> pl.Expr:
        chance = (pl.col(pace) / (pl.col(pace) + silence)) ** pl.col("gaps")
        if pace == "late":  # a few slow last gaps hide no retirement, and bunched ones count less
            steady = (pl.col("longer") / (pl.col("longer") + silence)) ** pl.col("more")
            bunching = pl.col("bunching").median().fill_null(1).clip(1)
            chance = pl.min_horizontal(chance, _MORE_GAPS * steady) ** (1 / bunching)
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
