import numpy as np
import polars as pl
import pytest

from runout.schema.duplicates import connected_groups
from runout.schema.hints import is_id_like, is_lot_like
from runout.schema.leaks import class_leak, number_leak
from runout.schema.outliers import target_outliers

RNG = np.random.default_rng(0)
N = 2000
BAD = RNG.random(N) < 0.1
NOISE = RNG.normal(size=N)
CHANCE = RNG.random(N)

LEAKS = {
    "one failure mode of several": (BAD & (CHANCE < 0.2)) * 1.0,
    "rework code with a few slips": np.where(BAD ^ (CHANCE < 0.01), "R", "none"),
    "scrap cost": np.where(BAD, 100 + NOISE, 0.0),
    "measured only on good units": np.where(BAD, np.nan, NOISE),
    "bin code": np.where(BAD, 7, 1) + (CHANCE < 0.5) * 1.0,
    "grades and scrap": np.where(BAD, "scrap", np.array([*"ABCDEF"])[(6 * CHANCE).astype(int)]),
    "three good bins and a bad one": np.where(BAD, 4, 1 + (3 * CHANCE).astype(int)) * 1.0,
    "the measurement that the limits apply to": np.where(
        BAD, np.sign(NOISE) * (2 + CHANCE), 4 * CHANCE - 2
    ),
}
CAUSES = {
    "noise": NOISE,
    "a strong measurement": NOISE + 3.5 * BAD,
    "a chamber that ruins all it makes": np.where(BAD & (CHANCE < 0.6), 3, RNG.integers(0, 3, N))
    * 1.0,
    "a supplier behind most failures": np.where(
        np.where(BAD, CHANCE < 0.85, CHANCE < 0.04), "B", "A"
    ),
    "a rare flag": (CHANCE < 0.003) * 1.0,
    "one of ten like heads": np.where(BAD, 9, (9 * CHANCE).astype(int)) * 1.0,
}


@pytest.mark.parametrize("name", [*LEAKS, *CAUSES])
def test_leaks_are_told_from_causes(name):
    column = pl.Series((LEAKS | CAUSES)[name], nan_to_null=True)
    assert (class_leak(column, [~BAD, BAD], 10) is not None) == (name in LEAKS)


def test_copies_and_grades_of_a_number_are_leaks_but_causes_are_not():
    y = 90 + NOISE
    assert number_leak(pl.Series(np.exp(NOISE)), y)
    assert number_leak(pl.Series(np.digitize(y, [89, 90.5]).astype(str)), y)
    assert not number_leak(pl.Series(y + 0.3 * CHANCE), y)
    assert not number_leak(pl.Series(BAD * 1.0), y + 30 * BAD)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({5: 9500, 250: -999}, [5, 250]),
        ({100: 4000, 101: 4100, 102: 4200}, [100, 101, 102]),
        ({100: 0.95}, [100]),
        ({100: 40, 101: 35, 102: 45}, []),
        (dict.fromkeys(range(0, 400, 20), 20), []),
    ],
)
def test_isolated_absurd_targets_go_and_runs_of_low_yield_stay(changes, expected):
    y, rows = 95 + NOISE[:400], np.arange(400)
    y[list(changes)] = list(changes.values())
    assert np.flatnonzero(target_outliers(y, rows, rows, None)).tolist() == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_long_tail_is_not_absurd(seed):
    y, rows = np.random.default_rng(seed).lognormal(0, 0.8, 500), np.arange(500)
    assert not target_outliers(y, rows, rows, None).any()


def test_chains_of_shared_codes_make_one_group():
    assert connected_groups(5, [np.array([0, 0, 1, 1, 2]), np.array([5, 6, 6, 7, 8])]).tolist() == [
        0,
        0,
        0,
        0,
        4,
    ]


def test_ids_and_lots_are_told_from_measurements():
    assert is_id_like(pl.Series("UID", np.arange(100.0)))
    assert is_id_like(pl.Series("part", [f"P{k}" for k in range(100)]))
    assert not is_id_like(pl.Series("rpm", RNG.choice(5000, 100, replace=False) * 1.0))
    assert is_lot_like(pl.Series("LotID", np.arange(100) % 10 * 1.0))
    assert not is_lot_like(pl.Series("batch_size", np.arange(100) % 10 * 1.0))
    assert not is_lot_like(pl.Series("tool", [f"T{k % 8}" for k in range(100)]))
    assert is_lot_like(pl.Series("Work Order", np.arange(100) % 10 * 1.0))
    assert is_lot_like(pl.Series("Charge", 7000.0 + np.arange(100) // 10))
    assert not is_lot_like(pl.Series("setpoint", 1200.0 + np.arange(100) // 10 * 10))
