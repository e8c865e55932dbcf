"""Whether files are read as their instruments wrote them.

    python benchmarks/exports.py [FILE ...]

Compares Runout's reading of each public sample in the data folder ``exports`` with that of the
format's own library, or with one written by hand for that file.
"""

import csv
import gzip
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from common import DATA

from runout.data.errors import InputError
from runout.read import read_table
from runout.read.files import read_signals
from runout.schema.maps import read_wafers

# Values by name. A reference gives those that must agree, in their order.
Reading = Callable[[Path], dict[str, object]]


def as_table(path: Path) -> dict[str, object]:
    table = read_table(path)
    columns = {column.name: column.to_numpy() for column in table.frame}
    return {"names": table.frame.columns, **columns, "units": table.units, "limits": table.limits}


def as_recording(path: Path) -> dict[str, object]:
    (recording,) = read_signals(path)
    return {"names": list(recording.channels), **recording.channels, "rate": recording.rate}


def rows_of(path: Path) -> list[list[str]]:
    return list(csv.reader(path.read_text().splitlines()))


def tektronix(path: Path) -> dict[str, object]:
    rows = rows_of(path)
    samples = [float(row[4]) for row in rows]
    return {"names": ["channel_2"], "channel_2": samples, "rate": 1 / float(rows[1][1])}


def rigol(path: Path) -> dict[str, object]:
    header, units, *rows = rows_of(path)
    channels = {header[place]: [float(row[place]) for row in rows] for place in range(1, 5)}
    return {"names": list(channels), **channels, "rate": 1 / float(units[6])}


def campbell(path: Path) -> dict[str, object]:
    _, names, units, _, *rows = rows_of(path)
    columns = {
        name: np.array(cells, "datetime64[us]" if ":" in cells[0] else float)
        for name, cells in zip(names, zip(*rows, strict=True), strict=True)
    }
    stated = {name: unit for name, unit in zip(names, units, strict=True) if unit}
    return {"names": names, **columns, "units": stated}


def unpacked(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def as_samples(path: Path) -> dict[str, object]:
    """Each channel without the rows of other clocks, and the times of its first samples."""
    table = read_table(path)
    found: dict[str, object] = {f"unit of {name}": unit for name, unit in table.units.items()}
    for column in table.frame:
        found[column.name] = column.drop_nulls().to_numpy()
        found[f"times of {column.name}"] = table.frame[:, 0].filter(column.is_not_null())[:99]
    return found


def samples(name: str, values: np.ndarray, times: np.ndarray, unit: str) -> dict[str, object]:
    name = " ".join(name.split())
    if values.dtype.kind == "S":
        values = np.char.strip(np.char.decode(values))
    known = values != "" if values.dtype.kind == "U" else np.isfinite(values)
    found = {name: values[known], f"times of {name}": times[known][:99]}
    return found | ({f"unit of {name}": unit} if unit else {})


def merged(channels: Iterable[dict[str, object]]) -> dict[str, object]:
    return {key: values for channel in channels for key, values in channel.items()}


def by_nptdms(path: Path) -> dict[str, object]:
    from nptdms import TdmsFile

    # The later groups of Digital_Input.tdms are coarser copies of the first.
    return merged(
        samples(
            c.name,
            c[:],
            np.arange(len(c)) * c.properties["wf_increment"],
            c.properties.get("unit_string"),
        )
        for c in TdmsFile.read(path).groups()[0].channels()
    )


def by_asammdf(path: Path) -> dict[str, object]:
    from asammdf import MDF

    with MDF(path) as file:
        return merged(
            samples(s.name, s.samples, s.timestamps, s.unit) for s in file.iter_channels()
        )


def by_lvm_read(path: Path) -> dict[str, object]:
    from lvm_read import read_str

    content = read_str(unpacked(path).decode("cp1252").replace(",", "."))
    own, first = content[0], int(content["X_Columns"] == "One")
    data = own["data"]
    times = data[:, 0] if first else own["Delta_X"][0] * np.arange(len(data))
    return merged(
        samples(own["Channel names"][first + k], data[:, first + k], times, own["Y_Unit_Label"][k])
        for k in range(own["Channels"])
    )


def by_pyuff(path: Path) -> dict[str, object]:
    from pyuff import UFF

    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder) / "plain.uff").write_bytes(unpacked(path))
        own = UFF(str(plain)).read_sets()
    return {
        "names": [own["id1"]],
        own["id1"]: own["data"],
        "rate": round(1 / own["abscissa_inc"], 4),
    }


def by_aqdefreader(path: Path) -> dict[str, object]:
    """As aqdefreader 1.3.0 reads testmeasures.dfq."""
    days = ["17T05:54:58", "17T05:54:58", "17T15:38:08", "17T15:38:08", "18T18:14:43"]
    return {
        "time": np.array([f"2002-05-{day}" for day in days], "datetime64[us]"),
        "Diameter": [249.96, 249.83, 249.93, 249.88, 249.78],
        "Diameter before drill": [249.57, 249.40, 249.49, 249.54, 249.34],
        "units": {"Diameter": "cm", "Diameter before drill": "cm"},
        "limits": {"Diameter": (200, 300)},
    }


def as_table_and_map(path: Path) -> dict[str, object]:
    dies = read_wafers([path]).dies
    return as_table(path) | {"dies": len(dies.passed), "hit": np.sum(~dies.passed)}


def klarf(path: Path) -> dict[str, object]:
    """The list of defects, and the counts of the file's own summary."""
    text = path.read_text()
    names, rows, summary = (
        text.partition(key)[2].partition(";")[0].split()
        for key in ("DefectRecordSpec", "DefectList", "SummaryList")
    )
    columns = np.array(rows, float).reshape(-1, int(names[0])).T
    counts = {"dies": int(summary[3]), "hit": int(summary[4])}
    return dict(zip(names[1:-1], columns, strict=False)) | counts


# By file: Runout's reading, and the reference.
READINGS: dict[str, tuple[Reading, Reading]] = {
    "TEK0000.CSV": (as_recording, tektronix),
    "DS1054Z-A.csv": (as_recording, rigol),
    "TestLogger_Daily_1.dat": (as_table, campbell),
    "raw1.tdms": (as_samples, by_nptdms),
    "Digital_Input.tdms": (as_samples, by_nptdms),
    "ASAP2_Demo_V171.mf4": (as_samples, by_asammdf),
    "with_comments.lvm": (as_samples, by_lvm_read),
    "long_single_header_multi_ch.lvm.gz": (as_samples, by_lvm_read),
    "Sample_UFF58_ascii.uff.gz": (as_recording, by_pyuff),
    "testmeasures.dfq": (as_table, by_aqdefreader),
    "CPS3TwithoutReview.001": (as_table_and_map, klarf),
}


def agree(ours: object, theirs: object) -> bool:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape:
        return False
    if ours.dtype.kind in "fiu" and theirs.dtype.kind in "fiu":
        return np.allclose(ours, theirs, rtol=1e-9, atol=0, equal_nan=True)
    return bool((ours == theirs).all())


def fault_in(name: str) -> str:
    """How Runout's reading of a file differs from the reference; empty if it does not."""
    try:
        ours, theirs = (read(DATA / "exports" / name) for read in READINGS[name])
    except InputError as error:
        return f"refused: {error}"
    wrong = [key for key, values in theirs.items() if not agree(ours.get(key), values)]
    return f"differs in {', '.join(wrong)}" if wrong else ""


if __name__ == "__main__":
    faults = {name: fault_in(name) for name in sys.argv[1:] or READINGS}
    for name, fault in faults.items():
        print(f"{name:40} {fault or 'equal'}")
    print(f"{sum(not fault for fault in faults.values())} of {len(faults)} are equal.")
    sys.exit(any(faults.values()))
