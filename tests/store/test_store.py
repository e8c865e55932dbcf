import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from plants import command, line, quick

import runout
from runout.store.archive import checksum
from runout.store.files import staged, write_table


@pytest.fixture(scope="module")
def result():
    return quick(line(80), models="boosting")


def rewritten(path, change, member="manifest.json", *, with_checksum=False):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    if with_checksum:
        del members["checksum.sha256"]
        members["checksum.sha256"] = checksum(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def versioned(version):
    return lambda text: json.dumps(json.loads(text) | {"format": version})


def claiming_gigabytes(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("arrays/more.npy", b"")
        archive.getinfo("arrays/more.npy").file_size = 3 * 2**30


def stating_a_huge_array(_):
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**50,)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


DAMAGE = [
    ("damaged", lambda path: path.write_bytes(path.read_bytes()[:-200])),
    ("not a Runout model", lambda path: path.write_text("unit,result")),
    ("changed after", lambda path: rewritten(path, lambda text: text.replace(b"fail", b"fall"))),
    ("changed after", lambda path: rewritten(path, lambda old: old[:-1] + b"x", "arrays/0.npy")),
    (
        "not a Runout model",
        lambda path: rewritten(
            path, lambda text: text.replace(b'"trees.forest"', b'"Popen"'), with_checksum=True
        ),
    ),
    ("damaged", lambda p: rewritten(p, stating_a_huge_array, "arrays/0.npy", with_checksum=True)),
    ("too large", claiming_gigabytes),
    ("version 99.*Upgrade", lambda path: rewritten(path, versioned(99))),
    ("no model file", lambda path: path.unlink()),
]


@pytest.mark.parametrize(("cause", "damage"), DAMAGE)
def test_a_broken_model_file_is_refused(cause, damage, result, tmp_path):
    result.model.save(tmp_path / "m.runout")
    damage(tmp_path / "m.runout")
    with pytest.raises(runout.InputError, match=cause):
        runout.load(tmp_path / "m.runout")


def test_a_flipped_bit_is_refused_or_changes_nothing(result, tmp_path):
    result.model.save(path := tmp_path / "m.runout")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=60):
        flipped = whole[place] ^ 1 << rng.integers(8)
        path.write_bytes(whole[:place] + bytes([flipped]) + whole[place + 1 :])
        with suppress(runout.InputError):
            runout.load(path).save(path)
            assert path.read_bytes() == whole


def test_an_interrupted_write_leaves_the_earlier_result(tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), staged(tmp_path) as staging:
        (staging / "report.html").write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "report.html": "earlier"
    }


def test_an_input_is_never_overwritten(result, tmp_path, capsys):
    result.model.save(tmp_path / "m.runout")
    line(5).write_csv(tmp_path / "in.csv")
    assert (
        command("score", tmp_path / "m.runout", tmp_path / "in.csv", "--out", tmp_path / "in.csv")
        == 2
    )
    assert "overwritten" in capsys.readouterr().err
    assert "pressure" in pl.read_csv(tmp_path / "in.csv").columns


def test_a_study_of_frames_in_memory_says_why_it_cannot_run(result, tmp_path):
    with pytest.raises(runout.InputError, match="data frame in memory"):
        runout.run(result.save(tmp_path) / "study.toml")


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-4224160678", "-1.5e-3", "a=b"]
    write_table(pl.DataFrame({"=head": cells, "n": [-1.5] * 7}), tmp_path / "t.csv")
    table = pl.read_csv(tmp_path / "t.csv")
    assert table["'=head"].to_list() == ["'" + cell for cell in cells[:4]] + cells[4:]
    assert table["n"].sum() == -10.5
