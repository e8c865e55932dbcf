"""Simulated operators' notes, in which "chatter" foretells a bad unit."""

import numpy as np
import polars as pl

ENGLISH = [
    "checked",
    "loaded",
    "tool",
    "changed",
    "shift",
    "setup",
    "clean",
    "coolant",
    "topped",
    "fixture",
    "clamp",
    "new",
    "batch",
    "program",
    "offset",
    "door",
    "air",
    "filter",
    "gauge",
    "spindle",
    "warm",
    "run",
    "started",
    "paused",
]
CHINESE = [
    "检查",
    "装料",
    "刀具",
    "更换",
    "交班",
    "调机",
    "清洁",
    "冷却",
    "夹具",
    "新批",
    "程序",
    "补偿",
    "过滤",
    "量具",
    "主轴",
    "暂停",
]


def noted_units(count, seed=0, words=ENGLISH, sign="chatter", space=" "):
    rng = np.random.default_rng(seed)
    speed, luck = rng.normal(size=(2, count))
    chatters = rng.random(count) < 0.25
    notes = [
        space.join(rng.permutation([*rng.choice(words, rng.integers(2, 6)), *[sign] * int(each)]))
        for each in chatters
    ]
    roughness = 0.5 * speed + 1.5 * chatters + 0.6 * luck
    return pl.DataFrame({"speed": speed, "note": notes, "roughness": roughness}).with_columns(
        unit=pl.format("U{}", pl.row_index()),
        result=pl.when(pl.col("roughness") > 1.2).then(pl.lit("fail")).otherwise(pl.lit("pass")),
    )
