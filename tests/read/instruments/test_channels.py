"""TDMS, MDF, UFF and LVM files, written here by their libraries or by hand."""

import struct
import sys

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.read import read_table, read_units, reread_units
from runout.read.files import read_signals

WAVE = np.round(np.sin(np.arange(200.0)), 5)


def tdms(path, *segments):
    with TdmsWriter(str(path)) as writer:
        for segment in segments:
            writer.write_segment([ChannelObject(*channel) for channel in segment])
    return path


def timed(group, name, values, step=0.001):
    return group, name, np.array(values, float), {"wf_increment": step, "unit_string": "N"}


def mdf(path, *groups, **saving):
    from asammdf import MDF, Signal

    with MDF(version="4.10") as file:
        for group in groups:
            file.append([Signal(**signal) for signal in group])
        file.save(path, **saving)
    return path


def signal(name, values, step=0.001, **more):
    times = step * np.arange(len(values))
    return {"name": name, "samples": np.array(values), "timestamps": times, "unit": "N", **more}


def uff(name="force", values=WAVE, direction=3, count=None, along=17):
    header = [
        *("    -1", "    58", name, "NONE", "NONE", "NONE", "NONE"),
        f"{1:5}{0:10}{0:5}{0:10} {'P1':10}{0:10}{direction:4} {'NONE':10}{0:10}{0:4}",
        f"{2:10}{count or len(values):10}{1:10}{0:13.5E}{0.001:13.5E}{0:13.5E}",
        *(
            f"{kind:10}{0:5}{0:5}{0:5} {'NONE':20} {unit:20}"
            for kind, unit in ((along, "NONE"), (13, "N"), (0, "NONE"), (0, "NONE"))
        ),
    ]
    rows = ("".join(f"{v:13.5E}" for v in values[k : k + 6]) for k in range(0, len(values), 6))
    return "\n".join([*header, *rows, "    -1", ""])


def lvm(*segments, name="force", x_columns="One", samples=None):
    lines = ["LabVIEW Measurement\t", "Separator\tTab", f"X_Columns\t{x_columns}"]
    lines += ["***End_of_Header***\t"]
    for start, values in segments or [(0, WAVE)]:
        lines += [
            "\t",
            "Channels\t1\t",
            f"Samples\t{samples or len(values)}\t",
            "Y_Unit_Label\tN\t",
        ]
        lines += [f"X0\t{start:.4E}\t", "Delta_X\t0.001\t", "***End_of_Header***\t\t"]
        lines += [f"X_Value\t{name}\tComment"]
        for k, value in enumerate(values):
            lines.append(f"{start + k / 1000:.6f}" * (x_columns != "No") + f"\t{value:.6f}")
    return "\n".join([*lines, ""])


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


WRITERS = {
    "tdms": lambda path, values: tdms(
        path, *([timed("g", "force", v)] for v in np.split(values, 2))
    ),
    "mf4": lambda path, values: mdf(path, [signal("force", values)]),
    "uff": lambda path, values: written(path, uff(values=values)),
    "lvm": lambda path, values: written(path, lvm((0, values))),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_is_a_table_a_recording_and_a_trace(tmp_path, ending):
    for k in (1, 2, 3):
        WRITERS[ending](tmp_path / f"u{k}.{ending}", WAVE * k)
    table = read_table(tmp_path / f"u1.{ending}")
    assert table.frame[:, 0].to_numpy() == pytest.approx(np.arange(200) / 1000)
    assert table.frame["force"].to_numpy() == pytest.approx(WAVE)
    assert (table.frame.width, table.units["force"], table.findings) == (2, "N", ())
    assert table.rate == 1000
    recording = read_signals(tmp_path)[1]
    assert (recording.rate, recording.findings) == (1000, ())
    assert recording.channels["force"] == pytest.approx(2 * WAVE)
    units, schema = read_units([], [tmp_path], Roles(), ReadOptions())
    assert units.keys.to_series().to_list() == ["u1", "u2", "u3"]
    (trace,) = reread_units([], [tmp_path / f"u3.{ending}"], schema).traces
    assert (trace.sensors, trace.along[-1]) == (("force",), pytest.approx(0.199))
    assert trace.values[0] == pytest.approx(3 * WAVE)


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_that_is_cut_off_is_refused(tmp_path, ending):
    content = WRITERS[ending](path := tmp_path / f"a.{ending}", WAVE).read_bytes()
    second_segment = content.find(b"TDSm", 4) + 10
    for cut in (*range(100, len(content) - 20, len(content) // 12), max(second_segment, 99)):
        path.write_bytes(content[:cut])
        with pytest.raises(InputError, match="damaged or cut off"):
            read_table(path)


def test_channels_of_two_rates_keep_their_own_samples(tmp_path):
    slow = timed("b", "heat", [20, 21], 0.003)
    paths = [
        tdms(tmp_path / "a.tdms", [timed("a", "force", WAVE), slow]),
        mdf(tmp_path / "a.mf4", [signal("force", WAVE)], [signal("heat", [20, 21], 0.003)]),
    ]
    for path in paths:
        frame = read_table(path).frame
        assert (frame.height, frame["heat"][:5].to_list()) == (200, [20, None, None, 21, None])
        (recording,) = read_signals(path)
        assert list(recording.channels) == ["force"]
        assert recording.findings[0].columns == ("heat",)
    assert read_table(paths[0], ReadOptions(sheet="b")).frame.rows() == [(0, 20), (0.003, 21)]


def test_groups_with_the_same_channels_are_units(tmp_path):
    path = tdms(tmp_path / "a.tdms", [timed(f"run {k}", "force", k * WAVE) for k in (1, 2)])
    units, _ = read_units([], [path], Roles(), ReadOptions())
    assert units.keys.rows() == [("run 1",), ("run 2",)]
    assert [each.channels["force"][1] for each in read_signals(path)] == [WAVE[1], 2 * WAVE[1]]


def test_mdf_converts_values_and_blanks_invalid_ones(tmp_path):
    scaled = signal("force", [1, 2, 3], conversion={"a": 0.5, "b": 1})
    scaled["invalidation_bits"] = np.array([False, True, False])
    path = mdf(tmp_path / "a.mf4", [scaled, signal("gear", [b"N", b"D", b"D"], encoding="utf-8")])
    assert read_table(path).frame.drop("time").rows() == [(1.5, "N"), (None, "D"), (2.5, "D")]


def test_uff_tells_functions_of_one_title_apart_and_a_spectrum_is_no_recording(tmp_path):
    path = written(tmp_path / "a.uff", uff(direction=1, along=18) + uff(direction=-2, along=18))
    assert read_table(path).frame.columns == ["frequency", "force P1 X", "force P1 -Y"]
    with pytest.raises(InputError, match="no signal over time"):
        read_signals(path)


def test_binary_uff(tmp_path):
    header = uff().splitlines()[:13]
    header[1] = f"    58b{1:6}{2:6}{11:12}{800:12}{0:6}{0:6}{0:12}{0:12}"
    content = "\n".join([*header, ""]).encode() + WAVE.astype("<f4").tobytes() + b"    -1\n"
    (tmp_path / "a.uff").write_bytes(content)
    assert read_table(tmp_path / "a.uff").frame["force"].to_numpy() == pytest.approx(WAVE)


def test_lvm_segments_go_on_until_their_time_starts_again(tmp_path):
    text = lvm((0, [1, 2]), (0.002, [3]), (0, [4]), x_columns="No")
    assert read_table(written(tmp_path / "a.lvm", text)).frame.rows() == [
        ("segment 1", 0, 1),
        ("segment 1", 0.001, 2),
        ("segment 1", 0.002, 3),
        ("segment 2", 0, 4),
    ]


@pytest.mark.parametrize("text", [uff("Stößel"), lvm(name="Stößel")], ids=["uff", "lvm"])
def test_text_reads_alike_however_it_was_saved(tmp_path, text):
    plain = read_table(written(tmp_path / "a", text)).frame
    assert plain.columns[1] == "Stößel"
    for other, encoding in (
        (text.replace("\n", "\r\n"), "utf-16"),
        (text.replace("\n", "  \r").replace("Comment", "Kommentar"), "utf-8-sig"),
        (text.replace(".", ","), "cp1252"),
    ):
        path = written(tmp_path / "b", other, encoding)
        assert read_table(path, ReadOptions(encoding="cp1252")).frame.equals(plain)


def test_a_small_file_that_declares_a_huge_size_is_refused(tmp_path):
    content = WRITERS["tdms"](first := tmp_path / "a.tdms", WAVE).read_bytes()
    first.write_bytes(content.replace(struct.pack("<IQ", 1, 100), struct.pack("<IQ", 1, 2**40)))
    content = bytearray(WRITERS["mf4"](second := tmp_path / "a.mf4", WAVE).read_bytes())
    struct.pack_into("<Q", content, content.index(b"##CG") + 80, 2**40)
    second.write_bytes(content)
    struct.pack_into("<Q8xII", content, content.index(b"##CG") + 80, 200, 16, 2**32 - 1)
    (fourth := tmp_path / "c.mf4").write_bytes(content)
    content = bytearray(
        mdf(third := tmp_path / "b.mf4", [signal("a", WAVE)], compression=1).read_bytes()
    )
    struct.pack_into("<Q", content, content.index(b"##DZ") + 32, 2**40)
    third.write_bytes(content)
    texts = [written(tmp_path / "c", uff(count=10**9)), written(tmp_path / "d", lvm(samples=10**9))]
    for path in (first, second, third, fourth, *texts):
        with pytest.raises(InputError, match=r"damaged|limit"):
            read_table(path)


def test_damage_that_a_library_would_pass_over_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 14 "):
        read_table(written(tmp_path / "a.lvm", lvm().replace("0.841470", "0.8x1470", 1)))
    content = bytearray(WRITERS["mf4"](path := tmp_path / "a.mf4", WAVE).read_bytes())
    struct.pack_into("<Q", content, (at := content.index(b"##DG")) + 24, at)
    path.write_bytes(content)
    with pytest.raises(InputError, match="circle"):
        read_table(path)


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    path = WRITERS["tdms"](tmp_path / "a.tdms", WAVE)
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(InputError, match=r'^[^\n]*pip install ".\[instruments\]"$'):
        read_table(path)
