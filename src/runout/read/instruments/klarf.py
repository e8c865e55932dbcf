"""KLARF 1.1, 1.2 and 1.8: the defects that an inspection found on each wafer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.instruments.damage import check_lengths, damaged, text_of, with_decimal_points
from runout.read.limits import check_columns
from runout.read.raw import RawTable
from runout.read.sources.files import File

LOT, STEP, WAFER = "lot", "step", "wafer"
PLACE = ("XINDEX", "YINDEX")
_WORD = re.compile(r'"[^"\n]*"|[^\s";]+|[;\n]')
_NESTED_WORD = re.compile(r'"[^"\n]*"|[^\s";,{}]+|[;{}]')
_IMAGES = re.compile(r"\bImages? +\d+\s*\{[^{}]*\}")
_PICTURES = ("IMAGELIST", "IMAGEINFO")
_LENGTHS = ("XREL", "YREL", "XSIZE", "YSIZE", "DSIZE")
_SETTINGS = ("LotID", "StepID", "DiePitch", "SampleSize", "SampleCenterLocation")
_NOTCH = "OrientationMarkLocation"

Statement = tuple[str, list[str]]


@dataclass
class Inspection:
    """One wafer at one step. Lengths are in micrometres."""

    wafer: str
    stated: dict[str, list[str]]
    plan: list[float]  # x and y of each die that was inspected
    lists: list[pl.DataFrame] = field(default_factory=list)

    @property
    def key(self) -> dict[str, str]:
        lot, step = (" ".join(self.stated.get(name, ())) for name in ("LotID", "StepID"))
        return {LOT: lot, STEP: step, WAFER: self.wafer}

    @property
    def notch(self) -> str:
        """U, D, L or R."""
        return "".join(self.stated.get(_NOTCH, ()))[:1].upper()

    @property
    def defects(self) -> pl.DataFrame:
        nothing = pl.DataFrame(schema=dict.fromkeys(PLACE, pl.Float64))
        return pl.concat([*self.lists, nothing], how="diagonal_relaxed")


def read_klarf(file: File, options: ReadOptions, findings: list[Finding]) -> list[Inspection]:
    text = text_of(file, options, findings).strip()
    if not re.search(r"EndOfFile *;?\Z", text[-20:]):
        raise damaged(file, "it does not end with EndOfFile")
    statements = _nested(file, text) if text.startswith("Record") else _flat(file, text)
    try:
        inspections = _inspections(file, statements, findings)
    except InputError:
        raise
    except (ValueError, IndexError, pl.exceptions.PolarsError) as error:
        raise damaged(file, str(error).splitlines()[0][:100]) from None
    if not inspections:
        raise damaged(file, "it names no wafer")
    return inspections


def defect_table(name: str, inspections: Sequence[Inspection], findings: list[Finding]) -> RawTable:
    """A row per defect."""
    frames = [
        each.defects.select(
            *(pl.lit(v or None, pl.String).alias(k) for k, v in each.key.items()), pl.all()
        )
        for each in inspections
    ]
    frame = pl.concat(frames, how="diagonal_relaxed")
    frame = frame if any(each.key[STEP] for each in inspections) else frame.drop(STEP)
    units = dict.fromkeys(_LENGTHS, "µm") | {"DEFECTAREA": "µm²"}
    return RawTable(name, frame, findings=findings, units=units)


def _inspections(
    file: File, statements: Iterator[Statement], findings: list[Finding]
) -> list[Inspection]:
    """Settings and test plans hold for later wafers too, until they are stated again."""
    found: list[Inspection] = []
    stated: dict[str, list[str]] = {}
    of_lot: dict[str, dict[str, list[str]]] = {}
    columns, plan, is_new_plan, scale = list[str](), list[float](), True, 1.0
    for key, words in statements:
        bare = [word.strip('"') for word in words if word != "\n"]
        if key == "WaferID":
            found.append(Inspection(" ".join(bare), dict(stated), plan))
            is_new_plan = True
        elif key in (*_SETTINGS, _NOTCH):
            stated = {} if key == "LotID" and scale != 1 else stated
            stated[key] = bare
            of_lot[" ".join(stated.get("LotID", ()))] = stated
            if found and not found[-1].lists and (key != "LotID" or key not in found[-1].stated):
                found[-1].stated[key] = bare
        elif key == "SampleTestPlan":
            if len(bare) != 2 * int(bare[0]) + 1:
                raise ValueError(f"a test plan has {len(bare) // 2:,} of its {bare[0]} dies")
            plan = [*([] if is_new_plan else plan), *_checked_places(np.array(bare[1:], float))]
            is_new_plan = False
            for inspection in found[-1:]:
                inspection.plan = plan
        elif key == "DefectRecordSpec":
            columns = [name.upper() for name in bare[1:]]
            check_columns(file.name, max(int(bare[0]), len(columns)))
        elif key == "Scale":
            scale = float(bare[0])
        elif key == "DefectList":
            if not found or not set(PLACE) <= set(columns):
                raise ValueError("a list of defects lacks its wafer, XINDEX or YINDEX")
            found[-1].lists.append(_defects(columns, words, scale))
        elif key == "SummaryList" and found and len(bare) == 5:
            listed, total = found[-1].defects.height, int(bare[1])
            message = (
                f"{file.name} lists {listed:,} of {total:,} defects of wafer {found[-1].wafer}."
            )
            findings += [Finding("unlisted_defects", message)] * (listed < total)
    for each in found:  # version 1.8 states what a lot's wafers share below them
        each.stated = of_lot.get(each.key[LOT], {}) | each.stated
    return found


def _defects(columns: list[str], words: list[str], scale: float) -> pl.DataFrame:
    """A list of defects. Its list of pictures has any length, and may go on in the next lines."""
    names = [name for name in columns if name not in _PICTURES]
    if len(names) < len(columns):
        before = next(k for k, name in enumerate(columns) if name in _PICTURES)
        rows: list[list[str]] = []
        for line in filter(None, map(str.split, " ".join(_unspaced(words)).split("\n"))):
            if len(line) >= len(names):
                rows.append(line)
            elif rows and rows[-1][before : before + 1] not in ([], ["0"], ["N"]):
                rows[-1] += line
            else:
                raise ValueError(f"defect {line[0][:20]} lacks values")
        words = [
            word for row in rows for word in (*row[:before], *row[len(row) + before - len(names) :])
        ]
    words = [word for word in words if word != "\n"]
    if len(words) % len(names):
        raise ValueError("a list of defects lacks values")
    cells = pl.DataFrame(
        {name: words[k :: len(names)] for k, name in enumerate(names)},
        dict.fromkeys(names, pl.String),
    )
    # Only names and codes stand in quotes. The place of a defect is always a number.
    numbers = [c.name for c in cells if c.name in PLACE or not c.str.starts_with('"').any()]
    cells = cells.with_columns(
        pl.exclude(numbers).str.strip_chars('"'),
        *(pl.col(name).cast(pl.Float64) * _factor(name, scale) for name in numbers),
    )
    _checked_places(cells[PLACE].to_numpy())
    return cells


def _checked_places(places: np.ndarray) -> np.ndarray:
    if not (np.abs(places) < 2**31).all() or (places % 1).any():
        raise ValueError("the index of a die is no whole number")
    return places


def _unspaced(words: list[str]) -> Iterator[str]:
    return (word.replace(" ", "_") for word in words)


def _factor(name: str, scale: float) -> float:
    return scale if name in _LENGTHS else scale**2 if name == "DEFECTAREA" else 1


def _flat(file: File, text: str) -> Iterator[Statement]:
    """The statements of versions 1.1 and 1.2: a key, words and line ends, then a semicolon."""
    check_lengths(file, every := _WORD.findall(with_decimal_points(text)))
    words: list[str] = []
    for word in every:
        if word == ";" and words:
            if not words[0][0].isalpha() or {"WaferID", "DefectList"}.intersection(words[1:]):
                raise ValueError(f"the statement '{words[0][:20]}' lacks its key or its end")
            yield words[0], words[1:]
            words = []
        elif word != ";" and (words or word != "\n"):
            words.append(word)


def _nested(file: File, text: str) -> Iterator[Statement]:
    """The records, fields and lists of version 1.8, as statements of version 1.2."""
    check_lengths(file, words := _NESTED_WORD.findall(_IMAGES.sub("N", text)))
    if words.count("{") != words.count("}"):
        raise ValueError("its braces do not match")
    yield "Scale", ["0.001"]  # lengths are in nanometres

    def braced(start: int) -> tuple[list[str], int]:
        end = words.index("}", start)
        return words[end - words[start:end][::-1].index("{") : end], end + 1

    at = 0
    while at + 2 < len(words):
        kind, name = words[at : at + 2]
        if kind == "Record" and name in ("LotRecord", "WaferRecord"):
            yield name.removesuffix("Record") + "ID", [words[at + 2]]
        if kind == "Field":
            values, at = braced(at)
            yield name, _as_flat(name, values)
        elif kind == "List":
            columns, data = braced(at)
            cells, at = braced(data)
            if (count := cells.count(";")) != int(words[data + 1]):
                raise ValueError(f"{name} has {count:,} of its {words[data + 1]} rows")
            if name == "DefectList":
                yield "DefectRecordSpec", ["0", *columns[1::2]]
                yield name, ["\n" if cell == ";" else cell for cell in cells]
            elif name == "SampleTestPlanList":
                yield "SampleTestPlan", [str(count), *(cell for cell in cells if cell != ";")]
        else:
            at += 1


def _as_flat(name: str, values: list[str]) -> list[str]:
    if name == "SampleSize":
        return ["1", str(float(values[0]) / 1e6)]
    if name in ("DiePitch", "SampleCenterLocation"):
        return [str(float(value) / 1e3) for value in values]
    return ["UP"] if (name, values) == (_NOTCH, ["180"]) else values
