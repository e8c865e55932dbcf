"""Die tables and arrays in the forms that people save them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from runout.data.errors import InputError
from runout.data.maps import MapRoles
from runout.schema.maps import read_wafers
from runout.simulate.wafers import die_table, draw_map

RNG = np.random.default_rng(0)
GRIDS = [draw_map(RNG, ["edge-arc"], size, 0.1) for size in (12, 15, 12)]
DIES = die_table(GRIDS, ["a", "b", "c"])


def grids_of(*sources, **roles):
    maps = read_wafers(sources, MapRoles(**roles)).maps
    return [maps.grid(index).tolist() for index in range(len(maps))]


@pytest.mark.parametrize(
    ("table", "roles"),
    [
        (DIES, {}),
        (DIES.sample(fraction=1, shuffle=True, seed=1).sort("wafer", maintain_order=True), {}),
        (DIES.rename({"wafer": "Wafer ID", "x": "DIE_X", "y": "Row", "bin": "HardBin"}), {}),
        (DIES.with_columns((pl.col("x") * 10 / 3 - 20).round(2), pl.col("y") * 7 - 50), {}),
        (DIES.with_columns(pl.col("bin").replace_strict({1: "PASS", 2: "FAIL"})), {}),
        (DIES.with_columns(pl.col("bin") - 1), {"pass_bin": ("0",)}),
        (DIES.with_columns(lot="wafer", wafer=pl.lit(1)), {"id": ("wafer",)}),
    ],
    ids=["plain", "shuffled", "named", "millimetres", "words", "pass bin", "slots repeat by lot"],
)
def test_die_tables_give_the_same_maps(table, roles):
    assert grids_of(table, **roles) == [grid.tolist() for grid in GRIDS]


def test_files_and_arrays_give_the_same_maps(tmp_path):
    for name in "tables", "arrays", "grids":
        (tmp_path / name).mkdir()
    for name, grid in zip("abc", GRIDS, strict=True):
        DIES.filter(wafer=name).drop("wafer").write_csv(
            tmp_path / f"tables/{name}.csv", separator=";"
        )
        np.save(tmp_path / f"arrays/{name}.npy", np.where(grid, grid, np.nan))
        np.savetxt(tmp_path / f"grids/{name}.csv", grid, "%d", ",")
    np.savez(tmp_path / "each.npz", **dict(zip("abc", GRIDS, strict=True)))
    flat = {"dies": np.concatenate([*map(np.ravel, GRIDS)]), "shape": [g.shape for g in GRIDS]}
    np.savez_compressed(tmp_path / "flat.npz", **flat, wafer=["a", "b", "c"])
    for source in ("tables", "arrays", "grids", "each.npz", "flat.npz"):
        assert grids_of(tmp_path / source) == [grid.tolist() for grid in GRIDS], source
        assert read_wafers([tmp_path / source]).names.to_list() == ["a", "b", "c"], source
    assert grids_of(np.array(GRIDS[::2])[..., None]) == grids_of(*GRIDS[::2])


def test_labels_beside_maps(tmp_path):
    np.savez(tmp_path / "maps.npz", np.array(GRIDS[::2]), [[0, 0, 0], [1, 0, 1]])
    assert read_wafers([tmp_path / "maps.npz"]).facts["arr_1"].to_list() == [
        "none",
        "pattern 1+pattern 3",
    ]
    in_order = pl.DataFrame({"label": ["None", "Loc", "None"]})
    assert read_wafers([GRIDS, in_order]).facts.equals(in_order)
    counted_from_zero = read_wafers([GRIDS, in_order.with_row_index("wafer")])
    assert counted_from_zero.names.to_list() == ["0", "1", "2"]
    assert counted_from_zero.facts.equals(in_order)
    wrapped = [np.array([["Loc"]]), np.zeros((0, 0)), np.array([["None"]])]
    frame = pd.DataFrame({"failureType": wrapped, "waferMap": GRIDS, "note": ["a", None, "b"]})
    assert read_wafers([frame]).facts.rows() == [("Loc", "a"), (None, None), ("None", "b")]
    wafers = read_wafers([pl.DataFrame({"Wafer": ["C", "A", "Z"], "label": ["x", "y", "z"]}), DIES])
    assert wafers.facts["label"].to_list() == ["y", None, "x"]
    assert "1 of 3 rows matches none" in wafers.findings[-1].message


def test_a_repeated_die_is_a_retest_and_outcomes_join_by_position():
    failed = DIES.filter(bin=2)
    outcomes = DIES.sample(20, seed=0).select(
        "wafer", "x", "y", module=pl.col("x") * 100 + pl.col("y")
    )
    dies = read_wafers(
        [pl.concat([DIES, failed[:5].with_columns(pl.col("bin") - 1)]), outcomes]
    ).dies
    assert ((~dies.passed_first).sum(), (~dies.passed).sum()) == (len(failed), len(failed) - 5)
    joined = dies.places.hstack(dies.columns).drop_nulls()
    assert len(joined) == 20
    assert (joined["module"] == joined["x"] * 100 + joined["y"]).all()


@pytest.mark.parametrize(
    ("sources", "roles", "words"),
    [
        ([DIES.rename({"x": "a"})], {}, "--x and --y"),
        ([DIES.drop("bin")], {}, "--bin"),
        ([DIES.drop("wafer")], {}, "--id"),
        ([DIES.clear()], {}, "no rows"),
        ([DIES], {"pass_bin": ("9",)}, "no die is in bin '9'"),
        ([DIES], {"x": "bin", "bin": "bin"}, "two roles"),
        ([DIES], {"target": "patern"}, "no column 'patern'"),
        ([DIES.with_columns(pl.col("x").replace(3, 99999))], {}, "stray value"),
        ([DIES, pl.DataFrame({"wafer": ["a", "a"], "label": ["x", "y"]})], {}, "differing rows"),
        ([DIES, pl.DataFrame({"wafer": ["q"], "label": ["x"]})], {}, "No row"),
        ([GRIDS[0] * 127], {}, "--pass-bin"),
        ([GRIDS[0] == 2], {}, "--pass-bin"),
        ([GRIDS[0] / 3], {}, "--value"),
        ([np.arange(9)], {}, "holds no maps"),
    ],
)
def test_what_cannot_be_read_is_refused_with_a_remedy(sources, roles, words):
    with pytest.raises(InputError, match=words):
        read_wafers(sources, MapRoles(**roles))


def test_pickles_are_never_opened(tmp_path):
    np.save(tmp_path / "ragged.npy", np.fromiter(GRIDS, object))
    (tmp_path / "LSWMD.pkl").write_bytes(b"\x80\x04N.")
    for name in ("ragged.npy", "LSWMD.pkl"):
        with pytest.raises(InputError, match="not safe to open"):
            read_wafers([tmp_path / name])


def test_one_stray_coordinate_cannot_squeeze_a_map():
    x, y = (axis.ravel() for axis in np.mgrid[:12, :12])
    dies = pl.DataFrame({"wafer": "a", "x": np.r_[x[:-1], 999], "y": y, "bin": 1})
    with pytest.raises(InputError, match="stray value"):
        grids_of(dies)
