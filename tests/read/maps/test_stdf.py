"""STDF as testers write it, from a small writer of our own, and one public file."""

import gzip
import struct

import numpy as np
import pytest
from locations import DATA

import runout
from runout.data.errors import InputError
from runout.data.maps import MapRoles
from runout.schema.maps import read_wafers


class Writer:
    def __init__(self, order="<", lot="L1", started=1):
        self.order, self.content = order, b""
        self.add(0, 10, "BB", 1 if order == ">" else 2, 4)
        self.add(1, 10, "IIBcccHc", 0, started, 1, b"P", b" ", b" ", 0, b" ", text=[lot] + [""] * 4)

    def add(self, kind, subtype, form="", *values, text=(), tail=b""):
        body = struct.pack(self.order + form, *values)
        body += b"".join(bytes([len(each)]) + each.encode() for each in text) + tail
        self.content += struct.pack(self.order + "HBB", len(body), kind, subtype) + body

    def wafer(self, name):
        self.add(2, 10, "BBI", 1, 255, 0, text=[name])

    def result(self, site, value, limits=None, flags=0, number=7, name="leak"):
        head = ("IBBBBf", number, 1, site, flags, 0, value)
        if limits is None:
            return self.add(15, 10, *head)
        tail = struct.pack(self.order + "Bbbbff", 0x0E, 0, 0, 0, *limits) + b"\x01A"
        return self.add(15, 10, *head, text=[name, ""], tail=tail)

    def start(self, site=0):
        self.add(5, 10, "BB", 1, site)

    def finish(self, x, y, hard_bin, site=0, flags=None, name=""):
        flags = 8 * (hard_bin != 1) if flags is None else flags
        self.add(
            5, 20, "BBBHHHhhI", 1, site, flags, 1, hard_bin, 100 + hard_bin, x, y, 0, text=[name]
        )

    def closed(self):
        self.add(1, 20, "I", 0)
        return self.content


def two_sites(order="<"):
    """Two wafers of 4 x 2 dies, two at a touchdown. The first die fails, then passes a retest."""
    file = Writer(order)
    for wafer in ("W1", "W2"):
        file.wafer(wafer)
        for x in range(4):
            file.start(0), file.start(1)
            file.result(1, 10 * x + 1, (-1, 50) if (wafer, x) == ("W1", 0) else None)
            file.result(0, 10 * x, flags=2 * (x == 2))
            file.finish(x, 0, 5 if x == 0 else 1, site=0)
            file.finish(x, 1, 3 if x == 3 else 1, site=1)
        file.start()
        file.result(0, 99)
        file.finish(0, 0, 1)
    return file.closed()


def written(folder, content, name="lot.stdf"):
    (folder / name).write_bytes(content)
    return folder / name


@pytest.mark.parametrize(("order", "packed"), [("<", False), (">", False), ("<", True)])
def test_sites_retests_and_carried_limits(tmp_path, order, packed):
    content = gzip.compress(two_sites(order)) if packed else two_sites(order)
    wafers = read_wafers([written(tmp_path, content, "lot.std" + ".gz" * packed)])
    assert wafers.keys.rows() == [("L1", "W1"), ("L1", "W2")]
    assert wafers.maps.grid(1).tolist() == [[1, 1, 1, 2], [1, 1, 1, 1]]
    assert (wafers.dies.passed.mean(), wafers.dies.passed_first.mean()) == (7 / 8, 6 / 8)
    values = dict(zip(wafers.dies.places.rows(), wafers.dies.columns["7 leak"], strict=True))
    assert [values[x, 1] for x in range(4)] == [1, 11, 21, 31]
    assert [values[x, 0] for x in range(4)] == [99, 10, None, 30]
    assert [vars(test) for test in wafers.limits] == [
        {"name": "7 leak", "units": "A", "low": -1, "high": 50}
    ]


def test_the_survey_gives_yields_bins_sites_and_capability(tmp_path):
    summary = runout.wafers(written(tmp_path, two_sites())).to_dict()["summary"]
    assert (summary["yield"], summary["first_pass_yield"], summary["parts"]) == (0.875, 0.75, 18)
    assert {row["bin"]: (row["dies"], row["tested"]) for row in summary["bins"]} == {
        "1": (14, 14),
        "3": (2, 2),
        "5": (0, 2),
    }
    assert [row["yield"] for row in summary["yield_by_site"]] == [1, 0.75]
    values = np.array([1, 10, 11, 21, 30, 31, 99] * 2)
    assert summary["tests"][0]["ppk"] == pytest.approx(
        (50 - values.mean()) / values.std(ddof=1) / 3
    )


def test_a_later_file_retests_an_earlier_whatever_their_order(tmp_path):
    again = Writer(started=9)
    again.wafer("W2"), again.start(), again.finish(3, 1, 1)
    written(tmp_path, again.closed(), "a.stdf"), written(tmp_path, two_sites(), "b.stdf")
    (tmp_path / "labels.csv").write_text("wafer_id,grade\nW2,b\nW1,a\n")
    wafers = read_wafers([tmp_path])
    assert np.bincount(wafers.dies.wafer, wafers.dies.passed).tolist() == [7, 8]
    assert wafers.facts["grade"].to_list() == ["a", "b"]


def test_passing_bins_as_stated_or_named(tmp_path):
    file = Writer()
    for x, (code, flags) in enumerate([(1, 0), (2, 0), (3, 8), (4, 16)]):
        file.start(), file.finish(x, 0, code, flags=flags)
    file.add(1, 40, "BBHIc", 255, 0, 4, 1, b"P", text=["fast"])
    path = written(tmp_path, file.closed())
    assert read_wafers([path]).dies.passed.tolist() == [True, True, False, True]
    by_soft_bin = read_wafers([path], MapRoles(bin="soft_bin", pass_bin=("103",)))
    assert by_soft_bin.dies.passed.tolist() == [False, False, True, False]


def test_final_test_without_coordinates_has_a_yield_and_no_map(tmp_path):
    file = Writer()
    for name, code, flags in [("1", 1, 0), ("2", 6, 8), ("3", 6, 8), ("2", 1, 1)]:
        file.start(), file.finish(-32768, -32768, code, flags=flags, name=name)
    result = runout.wafers(written(tmp_path, file.closed()))
    assert (result.summary["yield"], result.summary["retests"]) == (pytest.approx(2 / 3), 1)
    assert "Bins" in result.to_html()


def test_several_results_of_one_record_and_one_number(tmp_path):
    file = Writer()
    for x in range(2):
        file.start()
        file.result(0, x, (0, 1), name="low"), file.result(0, x + 5, (5, 6), name="high")
        file.add(15, 15, "IBBBBHHff", 9, 1, 0, 0, 0, 0, 2, x, -x, text=["pins", ""])
        file.finish(x, 0, 1)
    wafers = read_wafers([written(tmp_path, file.closed())])
    assert wafers.dies.columns.drop("site").to_dict(as_series=False) == {
        "7 high": [5, 6],
        "7 low": [0, 1],
        "9 pins [1]": [0, 1],
        "9 pins [2]": [0, -1],
    }


def test_any_cut_gives_the_offset_and_the_parts_before_it(tmp_path):
    content, ends, at = two_sites(), {}, 0
    while at < len(content):
        length, *kind = struct.unpack_from("<HBB", content, at)
        ends[at := at + 4 + length] = kind == [5, 20]
    for cut in np.random.default_rng(0).integers(7, len(content), 12):
        sound = max(end for end in ends if end <= cut)
        parts, path = sum(ends[end] for end in ends if end <= cut), written(tmp_path, content[:cut])
        if not parts:
            with pytest.raises(InputError, match=f"offset {sound} "):
                read_wafers([path])
            continue
        wafers = read_wafers([path])
        assert wafers.bins["tested"].sum() == parts
        assert f"offset {sound:,} " in wafers.findings[0].message


def test_garbage_and_a_cut_archive_are_damage_but_padding_and_own_records_are_not(tmp_path):
    content, own = two_sites(), struct.pack("<HBB", 2, 99, 1) + b"ab"
    spoiled = content[:400] + b"\xff" * 50 + content[450:]
    for damaged in (spoiled, gzip.compress(content, 0)[:500]):
        result = runout.wafers(written(tmp_path, damaged))
        assert result.findings[0].kind == "damaged_file"
        assert "only in part" in result.page.answer
        assert 0 < result.summary["parts"] < 18
    for sound in (content + bytes(64), content[:6] + own + content[6:]):
        wafers = read_wafers([written(tmp_path, sound)])
        assert wafers.bins["tested"].sum() == 18
        assert "damaged_file" not in [finding.kind for finding in wafers.findings]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x02\x00\x00\x0a\x02\x03", "version 3"),
        (b"lot,x\n1,2", "offset 0"),
        (Writer().closed(), "no parts"),
    ],
)
def test_what_is_no_usable_stdf_is_refused(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read_wafers([written(tmp_path, content)])


def test_lot2_equals_pystdf():
    if not (path := DATA / "stdf/lot2.stdf.gz").exists():
        pytest.skip("the public data sets are not here; set RUNOUT_DATA")
    # Counted from the PRRs that pystdf 1.4.0 parses: python benchmarks/wafers_peers.py stdf
    parts = {1: 1389, 2: 41, 4: 6, 5: 20, 7: 6, 8: 79, 10: 10, 15: 1, 17: 1, 20: 16}
    summary = runout.wafers(path).summary
    assert {int(row["bin"]): row["tested"] for row in summary["bins"]} == parts
    assert (summary["parts"], summary["dies"], len(summary["tests"])) == (1569, 1456, 74)
    assert summary["yield"] == 1389 / 1456
    measured = runout.wafers(path, value="1000")
    assert measured.tables["wafers"][0, 2] == pytest.approx(-0.657, abs=1e-3)
