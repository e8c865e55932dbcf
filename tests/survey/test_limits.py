"""Specification limits from a file, and capability by group."""

import numpy as np
import polars as pl
import pytest

import runout
from runout import spc
from runout.data.roles import ReadOptions
from runout.survey.limits import read_limits
from runout.web.app._forms import spec_from_form
from runout.web.app._workspace import Workspace


def limits_in(tmp_path, text):
    (tmp_path / "limits.csv").write_text(text)
    return read_limits([tmp_path / "limits.csv"], ["part", "Bore", "flat"], ReadOptions(), [])


@pytest.mark.parametrize(
    "text",
    [
        "column,lower,upper,target\nbore,9.9,10.1,10\nflat,,0.05,0\nother,1,2,\n",
        "No;Merkmal;Einheit;UTG;OTG\n1;Bore;mm;9,9;10,1\n2;flat;mm;;0,05\n",
        "feature,nominal,lower tol,upper tol\nBore,10,-0.1,0.1\nflat,0,,0.05\n",
        "limit,Bore,flat\nLSL,9.9,\nTarget,10,0\nUSL,10.1,0.05\n",
        ",Bore,flat\nmin,9.9,\nmax,10.1,0.05\n",
    ],
)
def test_a_table_of_limits_in_its_usual_layouts(tmp_path, text):
    assert limits_in(tmp_path, text) == {"Bore": (9.9, 10.1), "flat": (None, 0.05)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("column,lower,upper\nBore,10.1,9.9\nflat,0,1\n", "limits of 'Bore' cannot be read"),
        ("column,lower,upper\nBore,9,10\nBore,9,11\n", "different limits"),
        ("column,lower,upper\nwidth,9,10\n", "no limits for any of"),
    ],
)
def test_unclear_limits_are_refused(tmp_path, text, words):
    with pytest.raises(runout.InputError, match=words):
        limits_in(tmp_path, text)


def test_capability_by_group_with_the_limits_of_the_selected_product(tmp_path):
    bore = np.random.default_rng(0).normal(10, np.repeat([0.01, 0.04, 1], 60))
    tool = np.repeat(["T1", "T2", "T1"], 60)
    table = pl.DataFrame({"bore": bore, "tool": tool, "product": ["A"] * 120 + ["B"] * 60})
    table.with_columns(noise=pl.col("bore").shuffle(0)).write_csv(tmp_path / "parts.csv")
    (tmp_path / "limits.csv").write_text("product,name,LSL,USL\nA,bore,9.9,10.1\nB,bore,5,15\n")
    (tmp_path / "study.toml").write_text(
        'question = "describe"\nfile = "parts.csv"\nlimits = "limits.csv"\ngroup = "tool"\n'
        """where = "product = 'A'"\ninputs = "b*"\n"""
    )
    summary = runout.run(tmp_path).summary
    assert [column["name"] for column in summary["files"][0]["columns"]] == ["bore", "tool"]
    (fit,) = summary["capability"]
    assert [(each["group"], each["ppk"]) for each in fit["groups"]] == [
        ("T2", pytest.approx(spc.capability(bore[60:120], 9.9, 10.1).ppk)),
        ("T1", pytest.approx(spc.capability(bore[:60], 9.9, 10.1).ppk)),
    ]


def test_limits_that_the_file_carries_are_used_unless_others_are_given(tmp_path):
    parts = "".join(f"P{k},{10 + k % 7 / 100},{k % 5}\n" for k in range(30))
    (path := tmp_path / "parts.csv").write_text(f"part,a,b\nLSL,9.9,-1\nUSL,10.2,9\n{parts}")
    fits = runout.describe(path, limits="b=:7").summary["capability"]
    assert [(f["column"], f["low"], f["high"]) for f in fits] == [("a", 9.9, 10.2), ("b", None, 7)]


def test_the_workbench_takes_no_typed_path(tmp_path):
    study = Workspace(tmp_path).start()
    (study.folder / "inputs" / "parts.csv").write_text("a\n1\n")
    with pytest.raises(runout.InputError, match="chosen from this study's files"):
        spec_from_form(study, "describe", {"file": ["parts.csv"], "limits": "x.csv"})
