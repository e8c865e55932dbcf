"""Whether files are read as their instruments wrote them.

    python benchmarks/exports.py [FILE ...]

Compares Runout's reading of each public sample in the data folder ``exports`` with that of the
format's own library, or with one written by hand for that file.
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import DATA

from runout.data.errors import InputError
from runout.read import read_table
from runout.read.files import read_signals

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


# By file: Runout's reading, and the reference.
READINGS: dict[str, tuple[Reading, Reading]] = {
    "TEK0000.CSV": (as_recording, tektronix),
    "DS1054Z-A.csv": (as_recording, rigol),
    "TestLogger_Daily_1.dat": (as_table, campbell),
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
