"""Inputs that come with types: data frames, Parquet and JSON."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from runout.data.address import Address
from runout.data.errors import InputError, listed
from runout.data.parallel import slices
from runout.read.cells.numbers import EXACT_INTEGERS
from runout.read.cells.runs import run_starts
from runout.read.formats.json_curves import curve_table
from runout.read.limits import check_columns
from runout.read.names import numbered, tidy
from runout.read.raw import RawTable, ReadHints, column_names
from runout.read.sources.files import File
from runout.read.sources.parts import SourcePart
from runout.store.database import fetch

_NAME = "the data frame"
_PIECE = 2**22  # rows
_RUNS_FROM = 2**14  # rows
_KEY = re.compile(r'[{,]\s*("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")\s*:')
_KEYS_IN_ORDER = 32  # polars gives more in another order in each process
_KEYS_WITHIN = 2**22  # bytes; keys that first come later are sorted by name
_HAS_LIST = re.compile(rb'"\s*:\s*\[')
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_CALENDAR = ("year", "month", "week", "day", "hour", "date", "dt")  # these only repeat a time


def read_frame(source: object, hints: ReadHints, name: str = _NAME) -> RawTable:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        whole = source.collect() if isinstance(source, pl.LazyFrame) else source
        if hints.compact or not {*map(type, whole.dtypes)} <= {pl.Float64, pl.String}:
            return _raw_table(name, whole.get_columns(), hints)
        check_columns(name, whole.width)
        raw = RawTable(name, whole.clone())
        if not _is_tidy(tuple(whole.columns)):
            raw.frame.columns = column_names(whole.columns, name, raw.findings)
        return raw
    pandas = sys.modules.get("pandas")
    if isinstance(source, pl.Series) or (pandas and isinstance(source, pandas.Series)):
        label = getattr(source, "name", None) or "value"
        return read_frame(source.to_frame(label), hints, name)
    if pandas is None or not isinstance(source, pandas.DataFrame):
        raise InputError(
            f"A {type(source).__name__} cannot be read. Give a path, or a polars or pandas frame."
        )
    frame: Any = source
    if isinstance(frame.index, pandas.DatetimeIndex | pandas.PeriodIndex) and not frame.index.name:
        # Beside a column of times, an index without a name only repeats it.
        is_spare = "time" in frame.columns or any(kind.kind == "M" for kind in frame.dtypes)
        frame = frame if is_spare else frame.rename_axis("time")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = list(frame.columns) != list(range(frame.shape[1]))
    names = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [_from_pandas(frame.iloc[:, place]) for place in range(frame.shape[1])]
    raw = _raw_table(name, columns, hints, names if header else numbered(len(names)))
    raw.header = header
    return raw


@lru_cache(4)
def _is_tidy(names: tuple[str, ...]) -> bool:
    """Cached, because a service sees one header again and again."""
    return tuple(column_names(names, "", [])) == names


def _from_pandas(column: Any) -> pl.Series:
    """Convert through numpy, because polars' own conversion needs pyarrow."""
    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    if getattr(column.dtype, "tz", None) is not None:
        return pl.Series(
            column.dt.tz_convert(None).dt.as_unit("us").to_numpy()
        ).dt.replace_time_zone("UTC")
    if column.dtype.kind in "mM":
        return pl.Series(column.dt.as_unit("us").to_numpy())
    if column.dtype.kind == "f":
        return pl.Series(column.to_numpy(dtype="float64", na_value=float("nan")), nan_to_null=True)
    if column.dtype.kind in "iub" and not column.hasnans:
        return pl.Series(column.to_numpy())
    cells = zip(column.astype(object), column.isna(), strict=True)
    return pl.Series([None if missing else str(cell) for cell, missing in cells], dtype=pl.String)


def read_database(address: Address, hints: ReadHints) -> RawTable:
    columns = fetch(address)
    # A table goes by its own name, as a file does.
    name = address.table or f"the query of {address.short_name or address.database}"
    raw = _raw_table(name, columns, hints, [column.name for column in columns])
    raw.source = raw.name
    return raw


def read_part(part: SourcePart, hints: ReadHints) -> list[RawTable]:
    raws: list[RawTable] = []
    for chunk in part.chunks:
        raw = _raw_table(chunk.name, chunk.frame.get_columns(), hints)
        raw.source, raw.decimal = chunk.name, chunk.decimal
        raw.findings += () if raws else part.findings
        raws.append(raw)
    return raws


def read_parquet(file: File, hints: ReadHints) -> RawTable:
    with as_parquet(file.name):
        scan = scan_parquet(file)
        height = scan.select(pl.len()).collect().item()
        is_long = hints.compact and height > _PIECE
        columns = _read_in_pieces(scan, height, hints) if is_long else scan.collect().get_columns()
    return _raw_table(file.name, columns, hints)


@contextmanager
def as_parquet(name: str) -> Iterator[None]:
    """Turn errors from reading a Parquet file inside the block into a refusal."""
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(
            f"{name} cannot be read as Parquet ({str(error).splitlines()[0]}). Write it again."
        ) from None


def scan_parquet(file: File) -> pl.LazyFrame:
    """Scan a Parquet file, adding partition columns from folder names such as ``line=A/``."""
    content = file.content.resolve() if isinstance(file.content, Path) else file.content
    scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    is_dated = any(kind.is_temporal() for kind in schema.values())
    for folder in takewhile(lambda part: "=" in part[1:], PurePath(file.name).parts[-2::-1]):
        name, value = map(unquote, folder.split("=", 1))
        if name not in schema and not (is_dated and name.lower() in _CALENDAR):
            cell = pl.lit(None if value == _NO_VALUE else value, pl.String)
            scan = scan.with_columns(cell.alias(name))
    return scan.drop("__index_level_0__", strict=False)


def _read_in_pieces(scan: pl.LazyFrame, height: int, hints: ReadHints) -> list[pl.Series]:
    """Read long traces piece by piece, each numeric column into one contiguous array."""
    schema = list(scan.collect_schema().items())

    def read(place: int) -> pl.Series:
        (name, kind), own = schema[place], scan.select(pl.nth(place))
        if _may_name_units(name, place, hints) and not kind.is_float():
            return _ids_as_categorical(own.collect().to_series())
        if not kind.is_float() and not kind.is_integer():
            return own.collect().to_series()
        values, blanks = np.empty(height), 0
        for rows in slices(height, _PIECE):
            piece = narrow_dtype(own.slice(rows.start, _PIECE).collect().to_series().alias(""))
            if piece.dtype != pl.Float64:
                return own.collect().to_series()
            values[rows], blanks = piece.to_numpy(), blanks + piece.null_count()
        return pl.Series(name, values, nan_to_null=blanks > 0)

    # Ids come first, since converting them takes the most memory.
    places = sorted(range(len(schema)), key=lambda place: schema[place][1].is_float())
    columns = {place: read(place) for place in places}
    return [columns[place] for place in range(len(schema))]


def _may_name_units(name: str, place: int, hints: ReadHints) -> bool:
    return hints.compact and (place == 0 or hints.wants_text(name))


def _ids_as_categorical(column: pl.Series) -> pl.Series:
    """Ids that come in long runs as Categorical, so that each is turned to text only once."""
    if len(column) < _RUNS_FROM or not (column.dtype.is_integer() or column.dtype == pl.String):
        return column
    starts = run_starts(column.alias("id").to_frame(), ["id"]).arg_true()
    if len(starts) > len(column) / 4:
        return column
    names = column.alias("id").gather(starts).cast(pl.String).cast(pl.Categorical)
    lengths = np.diff(starts.to_numpy(), append=len(column))
    codes = pl.Series(column.name, np.repeat(names.to_physical().fill_null(0).to_numpy(), lengths))
    if column.has_nulls():
        codes = codes.set(column.is_null(), None)
    return codes.cat.to(pl.Categorical())


def read_json(file: File, hints: ReadHints) -> RawTable:
    """JSON Lines, or one array of records."""
    try:
        has_lists = hints.curves and _HAS_LIST.search(file.read())
        curves = curve_table(file, _json_records(file), hints) if has_lists else None
        return curves or _record_table(file, hints)
    except RecursionError:
        raise InputError(f"{file.name} holds JSON that is nested too deeply. Flatten it.") from None


def _record_table(file: File, hints: ReadHints) -> RawTable:
    try:
        frame = pl.read_ndjson(file.read(), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        frame = pl.json_normalize(_json_records(file), infer_schema_length=None, strict=False)
    raw = _raw_table(file.name, frame.get_columns(), hints)
    if max(frame.width, raw.frame.width) > _KEYS_IN_ORDER:
        raw.frame = raw.frame[:, _in_order_of_keys(raw.frame.columns, file)]
    return raw


def _in_order_of_keys(names: list[str], file: File) -> list[int]:
    """The places of columns in the file's order."""
    keys = _KEY.findall(file.read(_KEYS_WITHIN).decode(errors="ignore"))
    spelled = (tidy(json.loads(key, strict=False)) for key in dict.fromkeys(keys))
    first = {key: place for place, key in enumerate(dict.fromkeys(spelled))}

    def rank(place: int) -> tuple[list[int], str]:
        name = names[place]
        path = [name] if name in first else name.split(".")
        return [first.get(key, len(first)) for key in path], name

    return sorted(range(len(names)), key=rank)


def _json_records(file: File) -> list[dict[str, Any]]:
    """Read records that span lines, are in an array or hold NaN; or refuse with the line."""
    text = file.read().decode("utf-8-sig")
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    records: list[Any] = []
    place = 0
    try:
        while place < len(text):
            if text[place].isspace():
                place += 1
                continue
            value, place = decoder.raw_decode(text, place)
            records += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file.name}, line {error.lineno:,}: not valid JSON ({error.msg}). "
            "Mend or remove that line."
        ) from None
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{file.name} holds JSON that is not records. Write an object per row.")
    return records


def _raw_table(
    name: str, columns: list[pl.Series], hints: ReadHints, names: list[str] | None = None
) -> RawTable:
    """Narrow every column to Float64, Datetime or text."""
    while names is None and any(column.dtype == pl.Struct for column in columns):
        columns = [field for column in columns for field in _struct_fields(column)]
    check_columns(name, len(columns))
    raw = RawTable(name, pl.DataFrame(), files=[(name, len(columns[0]) if columns else 0)])
    names = column_names(names or [column.name for column in columns], name, raw.findings)
    columns = [column.alias(label) for column, label in zip(columns, names, strict=True)]
    odd = [c.name for c in columns if c.dtype.is_nested() or c.dtype in (pl.Binary, pl.Object)]
    if odd:
        message = f"left out {listed(odd)}: cells hold lists. --traces reads the curves in JSON."
        raw.note("unreadable_columns", message, odd)
    narrowed = []
    for place, column in enumerate(c for c in columns if c.name not in odd):
        is_id = _may_name_units(column.name, place, hints)
        cells = _ids_as_categorical(column) if is_id else column
        narrowed.append(cells if is_id and cells.dtype == pl.Categorical() else narrow_dtype(cells))
    raw.frame = pl.DataFrame(narrowed)
    return raw


def _struct_fields(column: pl.Series) -> list[pl.Series]:
    if column.dtype != pl.Struct:
        return [column]
    return [
        field.alias(f"{column.name}.{field.name}") for field in column.alias("").struct.unnest()
    ]


def narrow_dtype(column: pl.Series) -> pl.Series:
    """Cast a column to Float64, Datetime or String."""
    if column.dtype in (pl.Float64, pl.String):
        return column
    if column.dtype == pl.Datetime:
        return column.dt.cast_time_unit("us")
    if column.dtype == pl.Date:
        return column.cast(pl.Datetime("us"))
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        numbers = column.cast(pl.Float64)
        if column.dtype.is_float() or not (numbers.abs() >= EXACT_INTEGERS).any():
            return numbers
    return column.cast(pl.String)
