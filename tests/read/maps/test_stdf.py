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
from runout.spatial.survey import WaferSurvey


class Writer:
    def __init__(self, order="<", lot="L1", started=1, retest=b" ", code=""):
        self.order, self.content = order, b""
        self.add(0, 10, "BB", 1 if order == ">" else 2, 4)
        text = [lot, *[""] * 9, code]
        self.add(1, 10, "IIBcccHc", 0, started, 1, b"P", retest, b" ", 0, b" ", text=text)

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


def run_of(folder, name, parts, wafer=None, layout=None, **stated):
    """A file of parts: id, x, y, bin, and the arguments of each result."""
    file = Writer(**stated)
    if layout:
        file.add(2, 30, "fffBchhcc", 200, 1, 1, 3, layout[:1], 0, 0, layout[1:2], layout[2:])
    if wafer:
        file.wafer(wafer)
    for part, x, y, code, *results in parts:
        file.start()
        for result in results:
            file.result(0, *result)
        file.finish(x, y, code, name=str(part))
    return written(folder, file.closed(), f"{name}.stdf")


def packaged(*bins):
    return [(part, -32768, -32768, code) for part, code in bins]


@pytest.mark.parametrize("code", ["FT1", "RT1"])
def test_a_retest_file_supersedes_by_id_and_another_first_pass_does_not(tmp_path, code):
    run_of(tmp_path, "z", packaged((1, 1), (2, 5), (3, 5), (4, 1)), code="FT1")
    run_of(tmp_path, "a", packaged((2, 1), (3, 6)), code=code, retest=b"Y", started=2)
    run_of(tmp_path, "m", packaged((1, 1), (2, 1)), code="FT1", started=3)
    wafers = read_wafers([tmp_path])
    assert wafers.keys["wafer"].to_list() == ["z", "m"]
    assert (len(wafers.dies.passed), wafers.dies.passed.sum()) == (6, 5)
    assert wafers.dies.passed_first.sum() == 4


def test_a_retest_that_counts_its_parts_anew_is_doubted(tmp_path):
    run_of(tmp_path, "a", packaged(*((k, 1 if k < 30 else 5) for k in range(40))))
    run_of(tmp_path, "b", packaged(*((k, 1) for k in range(10))), retest=b"1", started=2)
    assert "doubtful_retests" in [each.kind for each in read_wafers([tmp_path]).findings]


def test_a_die_must_pass_every_insertion_and_keeps_the_results_of_each(tmp_path):
    def dies(*rows):
        return [(x, x, 0, code, (value, (0, 9))) for x, code, value in rows]

    run_of(tmp_path, "a", dies((0, 5, 1), (1, 1, 2), (2, 1, 3), (3, 1, 4)), "W", code="CP1")
    run_of(tmp_path, "b", dies((0, 1, 5), (1, 6, 6), (2, 6, 7)), "W", code="CP2", started=2)
    run_of(tmp_path, "c", dies((2, 1, 8)), "W", code="CP2", started=3)
    wafers = read_wafers([tmp_path])
    assert wafers.maps.grid(0).tolist() == [[2, 2, 1, 1]]
    assert wafers.dies.passed_first.tolist() == [False, False, False, True]
    assert sorted(wafers.bins["bin", "dies", "tested"].rows()) == [
        ("1", 2, 2),
        ("5", 1, 1),
        ("6", 1, 2),
    ]
    assert wafers.dies.columns.drop("site").to_dict(as_series=False) == {
        "7 leak": [1, 2, 3, 4],
        "7 leak (CP2)": [5, 6, 8, None],
    }
    measured = read_wafers([tmp_path], MapRoles(value=("7 leak",)))
    assert measured.maps.values.ravel().tolist() == [1, 2, 3, 4]


def survey_of(source):
    wafers = read_wafers([source])
    return [
        (t["test"], t["high"], t["count"], t["outside"]) for t in WaferSurvey(wafers, None).tests
    ]


def test_each_result_is_held_to_its_own_limits(tmp_path):
    run_of(tmp_path, "a", [(x, x, 0, 1, (x, (0, 9))) for x in range(6)], "W1")
    tighter = [(x, x, 0, 1, (x, {0: (0, 3), 4: (0, 9)}.get(x))) for x in range(7)]
    run_of(tmp_path, "b", tighter, "W2", started=2)
    assert survey_of(tmp_path) == [("7 leak", 3, 6, 2), ("7 leak", 9, 7, 0)]
    moving = [(x, x, 0, 1, (x, (-x, x + 0.5 - x % 2))) for x in range(30)]
    assert survey_of(run_of(tmp_path, "c", moving, "W3")) == [("7 leak", None, 30, 15)]


def test_a_test_logged_twice_keeps_both_results(tmp_path):
    parts = [(x, x, 0, 1, (0, (0, 2), 16), (x, (0, 2)), (1, (0, 2))) for x in range(6)]
    found = survey_of(run_of(tmp_path, "a", parts, "W"))
    assert sorted(found) == [("7 leak", 2, 6, 3), ("7 leak #2", 2, 6, 0)]


@pytest.mark.parametrize("notch", "DRUL")
@pytest.mark.parametrize("directions", ["RU", "RD", "LU", "LD"])
def test_maps_are_turned_as_the_wafer_record_says(tmp_path, notch, directions):
    upright = np.array([[2, 1, 1], [1, 1, 1]])
    seen = np.rot90(upright, "DRUL".index(notch))  # anticlockwise, which moves the notch right
    across, down = (1 if directions[0] == "R" else -1), (1 if directions[1] == "D" else -1)
    parts = [(0, across * x, down * y, code) for (y, x), code in np.ndenumerate(seen)]
    wafers = read_wafers([run_of(tmp_path, "a", parts, "W", (notch + directions).encode())])
    assert wafers.maps.grid(0).tolist() == upright.tolist()
    assert wafers.dies.places.rows() == [part[1:3] for part in parts]
