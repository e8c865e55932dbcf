"""Lookups, histories and blends, against joins made by hand."""

from datetime import datetime, timedelta
from itertools import permutations

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from unit_views import kinds, train

from runout.data.errors import InputError
from runout.data.roles import ReadOptions
from runout.schema.units import reread_units

PARTS = pl.DataFrame(
    {
        "serial": ["a", "b", "c", "d", "e", "f"],
        "resin_lot": ["R01", "r1", "R 02", "R02", "R03", "R09"],
        "y": [1.0, 2, 3, 4, 5, 6],
    }
)
LOTS = pl.DataFrame(
    {"resin_lot": ["R03", "R02", "R01"], "water": [0.3, 0.2, 0.1], "supplier": ["S1", "S2", "S1"]}
)
SUPPLIERS = pl.DataFrame({"supplier": ["S2", "S1"], "km": [20.5, 10.5]})
WATER = [0.1, 0.1, 0.2, 0.2, 0.3, None]


def history():
    """Every part is cut and then welded, and `b` is welded twice."""
    rows = [(s, "cut", f"C{k % 2}", 0) for k, s in enumerate("abcdef")]
    rows += [(s, "weld", f"W{k % 3}", 1 + k) for k, s in enumerate("abcdef")]
    frame = pl.DataFrame(
        [("b", "weld", "W9", 7), *rows], ["serial", "stage", "tool", "at"], orient="row"
    )
    return frame.with_columns(at=datetime(2026, 1, 13) + timedelta(hours=1) * pl.col("at"))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_chain_of_lookups_joins_in_any_order(order):
    tables = [(PARTS, LOTS, SUPPLIERS)[k] for k in order]
    units, schema = train(tables, target="y")
    assert units.keys.equals(PARTS[["serial"]])
    assert units.facts["water"].to_list() == WATER
    assert units.facts["km"].to_list() == [10.5, 10.5, 20.5, 20.5, 10.5, None]
    assert any("matched 5 of 6 units" in each.message for each in units.findings)
    again = reread_units([SUPPLIERS, PARTS.drop("y"), LOTS], [], schema)
    assert_frame_equal(again.facts, units.facts)


def test_scoring_marks_a_new_lot_and_asks_only_for_what_it_needs():
    _, schema = train([PARTS, LOTS, SUPPLIERS], target="y")
    alone = reread_units([PARTS[5:], LOTS, SUPPLIERS], [], schema)
    assert all(mask.all() for mask in alone.related.unmatched.values()) and alone.related.unmatched
    with pytest.raises(InputError, match="also needs the table"):
        reread_units([PARTS, LOTS], [], schema)
    assert reread_units([PARTS, LOTS], [], schema.without(["km"])).facts["water"].to_list() == WATER


def test_numbers_match_however_they_are_written():
    parts = PARTS.with_columns(resin_lot=pl.Series([7.0, 7, 8, 8, 9, 9]))
    lots = pl.DataFrame({"lot": ["009", "08", " 7"], "water": [0.3, 0.2, 0.1]})
    units, _ = train([parts, lots], options=ReadOptions(link="resin_lot=lot"), target="y")
    assert units.facts["water"].to_list() == [*WATER[:5], 0.3]


def test_one_table_may_serve_two_keys_but_only_if_told():
    parts = PARTS.with_columns(cap_lot=PARTS["resin_lot"].reverse())
    lots = LOTS.rename({"resin_lot": "lot"})
    with pytest.raises(InputError, match="--link resin_lot=lot or --link cap_lot=lot"):
        train([parts, lots], target="y")
    units, _ = train(
        [parts, lots], options=ReadOptions(link="resin_lot=lot,lot=cap_lot"), target="y"
    )
    assert units.facts["water (resin_lot)"].to_list() == WATER
    assert units.facts["water (cap_lot)"].to_list() == WATER[::-1]


@pytest.mark.parametrize(
    ("lots", "link", "words"),
    [
        (pl.concat([LOTS, LOTS[:1].with_columns(water=0.9)]), None, "'R03' differs in 'water'"),
        (LOTS, "resin_lot=lott", "no column 'lott' for --link"),
        (LOTS, "serial=supplier", "joins nothing"),
    ],
)
def test_refusals(lots, link, words):
    with pytest.raises(InputError, match=words):
        train([PARTS, lots], options=ReadOptions(link=link), target="y")


def test_a_history_gives_inputs_by_step():
    tools = pl.DataFrame({"tool": ["C0", "C1", "W0", "W1", "W2", "W9"], "age": np.arange(6) + 0.5})
    units, schema = train([tools, history(), PARTS], target="y")
    assert units.roles.id == ("serial",)
    assert units.facts["tool at weld"].to_list() == ["W0", "W9", "W2", "W0", "W1", "W2"]
    assert units.facts["age at weld"].to_list() == [2.5, 5.5, 4.5, 2.5, 3.5, 4.5]
    assert units.facts["visits to weld"].to_list() == [1, 2, 1, 1, 1, 1]
    assert units.facts["hours before weld"].to_list() == [1, 5, 3, 4, 5, 6]
    again = reread_units([PARTS[1:2], history().reverse(), tools], [], schema)
    assert_frame_equal(again.facts, units.facts[1:2])


def test_samples_are_no_history():
    samples = pl.DataFrame({"serial": np.repeat(list("abcdef"), 6), "step": np.tile(range(6), 6)})
    samples = samples.with_columns(force=np.arange(36) / 7)
    phases = samples.with_columns(step=pl.format("phase {}", pl.col("step") // 3))
    for trace in (samples, phases):
        with pytest.raises(InputError, match="--traces"):
            train([PARTS, trace], target="y")


def test_a_blend_is_weighted_alike_in_rows_and_in_columns():
    shares = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    wide = pl.DataFrame(shares, ["R01", "R02", "R03"]).with_columns(batch=PARTS["serial"])
    long = wide.unpivot(index="batch", variable_name="resin_lot", value_name="part")
    options = ReadOptions(link="serial=batch")
    for blend in (long, wide):
        units, schema = train([LOTS, blend, PARTS["serial", "y"]], options=options, target="y")
        np.testing.assert_allclose(units.facts["water"], shares @ [0.1, 0.2, 0.3])
    renewed = wide.rename({"R03": "R04"})
    assert all(
        m.all() for m in reread_units([renewed, LOTS], [], schema).related.unmatched.values()
    )
    lots = pl.concat([LOTS, LOTS[:1].with_columns(resin_lot=pl.lit("R04"), water=0.7)])
    np.testing.assert_allclose(
        reread_units([renewed, lots], [], schema).facts["water"], shares @ [0.1, 0.2, 0.7]
    )


def test_sheets_are_inputs(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        pl.DataFrame({"who": ["me", "you"], "what": ["x", "z"]}).write_excel(book, "Notes")
        LOTS.write_excel(book, "Lots")
        PARTS.write_excel(book, "Parts")
    for sources in ([f"{path}#Parts", f"{path}#lots"], [path]):
        units, schema = train(sources, target="y")
        assert units.facts["water"].to_list() == WATER and "unmatched_ids" in kinds(units)
        assert reread_units([path], [], schema).facts["water"].to_list() == WATER


def test_a_key_may_have_several_columns():
    parts = PARTS.with_columns(tool=pl.Series(list("ppqqpp")), nest=pl.Series([1, 2, 1, 2, 1, 1]))
    nests = pl.DataFrame({"tool": list("qqpp"), "nest": [2, 1, 2, 1], "gap": [0.4, 0.3, 0.2, 0.1]})
    units, _ = train([nests, parts], target="y")
    assert units.facts["gap"].to_list() == [0.1, 0.2, 0.3, 0.4, 0.1, 0.1]


@pytest.mark.parametrize("link", [None, "resin_lot=resin.lot,dye_lot=dye.lot"])
def test_lookups_with_the_same_columns_stay_apart(tmp_path, link):
    # With --link, both number their lots from 1, so only the names of the files tell them apart.
    resin, dye = ([f"{'' if link else kind}{k}" for k in (1, 2, 3)] for kind in "RD")
    parts = PARTS.with_columns(resin_lot=pl.Series(resin * 2), dye_lot=pl.Series(dye[::-1] * 2))
    paths = [tmp_path / name for name in ("resin.csv", "dye.csv")]
    pl.DataFrame({"lot": resin, "water": [0.1, 0.2, 0.3]}).write_csv(paths[0])
    pl.DataFrame({"lot": dye, "water": [1.5, 2.5, 3.5]}).write_csv(paths[1])
    units, schema = train([parts, *paths], options=ReadOptions(link=link), target="y")
    assert units.facts["water (resin)"].to_list() == [0.1, 0.2, 0.3] * 2
    assert units.facts["water (dye)"].to_list() == [3.5, 2.5, 1.5] * 2
    assert_frame_equal(reread_units([parts, *paths[::-1]], [], schema).facts, units.facts)
    with pytest.raises(InputError, match="also needs the table 'resin'"):
        reread_units([parts, paths[1]], [], schema)


def test_a_history_names_the_units_where_their_table_held_only_the_outcome():
    units, schema = train([PARTS.drop("resin_lot"), history()], target="y")
    again = reread_units([history().sort("serial", maintain_order=True)], [], schema)
    assert_frame_equal(again.keys.hstack(again.facts), units.keys.hstack(units.facts))
