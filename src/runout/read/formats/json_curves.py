"""Curves that are nested in JSON records, as a table with a row per sample."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from runout.data.errors import listed
from runout.read.limits import MAX_CELL, check_cells, check_columns, long_cell
from runout.read.names import names_an_id, unused_name
from runout.read.raw import RawTable, ReadHints, column_names
from runout.read.sources.files import File, stem

_CURVE, _STEP = "curve", "step"
_FEWEST_ALONE = 5  # samples; a shorter list with none beside it is no curve
_PLAIN_KEY = re.compile(r"(?i)(^|[ ._])(values?|data|samples)$")
_NUMBER = re.compile(r"(?i)-?(\d+(\.\d+)?(e[-+]?\d+)?|nan|infinity)")


@dataclass
class Samples:
    """Lists of one length, and what the record or the step around them says. Cells are text."""

    lists: dict[str, list[Any]]
    about: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.lists.values())))


def curve_table(file: File, records: Sequence[dict[str, Any]], hints: ReadHints) -> RawTable | None:
    """A row per sample of each record's longest curves. None if the records hold no curves."""
    unused: set[str] = set()
    found = [_pieces(record, "", unused) for record in records]
    if not any(len(one.lists) > 1 or len(one) >= _FEWEST_ALONE for own in found for one in own):
        return None
    # A record without a curve keeps a row, so that its unit is not lost.
    found = [
        own or [Samples({"": [None]}, _flat(r)[0])] for r, own in zip(records, found, strict=True)
    ]
    if _CURVE in hints.names or not _are_named(records, found):
        for number, own in enumerate(found, 1):
            name = f"{stem(file.name)} {number}" if len(records) > 1 else stem(file.name)
            for piece in own:
                piece.about = {_CURVE: name} | piece.about
    pieces = [piece for own in found for piece in own]
    about = list(dict.fromkeys(key for piece in pieces for key in piece.about))
    curves = list(dict.fromkeys(key for piece in pieces for key in piece.lists if key))
    check_columns(file.name, len(about) + len(curves))
    check_cells(file.name, sum(map(len, pieces)) * (len(about) + len(curves)), file.size)

    rows = pl.int_range(len(pieces), eager=True).repeat_by(pl.Series(map(len, pieces))).explode()
    columns = [_text(file, [piece.about.get(key) for piece in pieces])[rows] for key in about]
    for key in curves:
        cells = [cell for one in pieces for cell in one.lists.get(key) or [None] * len(one)]
        columns.append(_text(file, cells))
    raw = RawTable(file.name, pl.DataFrame(), decimal="point")
    titles = [_cell(title) for title in (*about, *_short_names(curves, about))]
    names = column_names(titles, file.name, raw.findings)
    raw.frame = pl.DataFrame([c.alias(name) for c, name in zip(columns, names, strict=True)])
    for key, name in zip(curves, names[len(about) :], strict=True):
        beside = _PLAIN_KEY.sub("", key) + ".unit"
        if unit := next((one.about[beside] for one in pieces if one.about.get(beside)), None):
            raw.units[name] = str(unit)
    if left := sorted(unused - set(curves)):
        raw.note("unreadable_columns", f"left out {listed(left)}: other lists than the curves.")
    return replace(raw, files=[])


def _text(file: File, cells: list[Any]) -> pl.Series:
    column = pl.Series([_cell(cell) for cell in cells], dtype=pl.String)
    if (column.str.len_chars() > MAX_CELL).any():
        raise long_cell(file.name)
    return column


def _cell(value: Any) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _are_named(records: Sequence[dict[str, Any]], found: Sequence[list[Samples]]) -> bool:
    """Whether an id tells the records apart. A lone record goes by its file."""
    ids = filter(names_an_id, found[0][0].about)
    return len(records) == 1 or any(
        len({own[0].about.get(key) for own in found}) == len(records) for key in ids
    )


def _short_names(keys: Sequence[str], taken: Sequence[str]) -> list[str]:
    """``steps.graph.torque values`` is ``torque``, unless another column would be too."""
    short = [(_PLAIN_KEY.sub("", key) or key).rpartition(".")[2] for key in keys]
    counts = Counter([*short, *taken])
    return [name if counts[name] == 1 else key for key, name in zip(keys, short, strict=True)]


def _flat(node: dict[str, Any], path: str = "") -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """An object's single values and its lists, under dotted names."""
    values, lists = dict[str, Any](), dict[str, list[Any]]()
    for key, value in node.items():
        if isinstance(value, dict):
            inner = _flat(value, f"{path}{key}.")
            values, lists = values | inner[0], lists | inner[1]
        elif isinstance(value, list):
            lists[path + key] = value
        else:
            values[path + key] = value
    return values, lists


def _is_numbers(cells: Sequence[Any]) -> bool:
    first = next((cell for cell in cells if cell is not None), None)
    return isinstance(first, str) and bool(_NUMBER.fullmatch(first))


def _pieces(node: dict[str, Any], path: str, unused: set[str]) -> list[Samples]:
    """An object's curves, in one piece for each step. Of several sets, the longest counts."""
    about, lists = _flat(node, path)
    options: list[tuple[list[str], list[Samples]]] = []
    by_length: dict[int, dict[str, list[Any]]] = {}
    for key, cells in lists.items():
        if all(isinstance(cell, dict) for cell in cells):
            options.append(([key], _from_objects(key, cells, unused)))
        elif all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells):
            columns = {f"{key}_{k}": list(own) for k, own in enumerate(zip(*cells, strict=True), 1)}
            options.append(([key], _as_samples(columns)))
        elif not any(isinstance(cell, dict | list) for cell in cells):
            by_length.setdefault(len(cells), {})[key] = cells
    options += [(list(own), _as_samples(own)) for own in by_length.values()]
    keys, pieces = max(options, key=lambda own: sum(map(len, own[1])), default=([], []))
    unused.update(key for key, cells in lists.items() if cells and not (pieces and key in keys))
    return [Samples(piece.lists, about | piece.about) for piece in pieces]


def _as_samples(lists: dict[str, list[Any]]) -> list[Samples]:
    return [Samples(lists)] if any(map(_is_numbers, lists.values())) else []


def _from_objects(key: str, objects: list[dict[str, Any]], unused: set[str]) -> list[Samples]:
    """The curves in a list of objects, each of which is a sample, a channel or a step."""
    path = f"{key}."
    inner = [_pieces(each, path, unused) for each in objects]
    if not any(inner):
        points = [_flat(each, path)[0] for each in objects]
        names = dict.fromkeys(name for point in points for name in point)
        # Objects with names are results or settings, not samples.
        if f"{path}name" in names or len(names) * len(points) > 100 * sum(map(len, points)):
            return []
        return _as_samples({name: [point.get(name) for point in points] for name in names})
    titles = [str(each.get("name") or number) for number, each in enumerate(objects, 1)]
    pieces = [piece for own in inner for piece in own]
    is_plain = all(len(one.lists) == 1 and _PLAIN_KEY.search(min(one.lists)) for one in pieces)
    if is_plain and all(len(own) == 1 for own in inner) and len(set(map(len, pieces))) == 1:
        whole = Samples({})
        for title, piece in zip(titles, pieces, strict=True):
            name = unused_name(path + title, whole.lists)
            (whole.lists[name],) = piece.lists.values()
            whole.about |= {name + k[len(key) :]: v for k, v in piece.about.items()}
        return [whole]
    for title, own in zip(titles, inner, strict=True):
        for piece in own:
            if _STEP not in piece.about:
                piece.about = {_STEP: title} | piece.about
                piece.about.pop(f"{path}name", None)
    return pieces
