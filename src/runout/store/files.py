"""Writing that either completes or leaves what was there untouched."""

import codecs
import glob
import json
import math
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from runout.data.address import is_address
from runout.data.errors import InputError

_TRIES, _SECONDS_BETWEEN_TRIES = 40, 0.05
_FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def check_writable(folder: Path) -> None:
    """Refuse a destination before any time is spent on filling it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write to '{folder}': '{existing}' is a file, not a folder.")
    try:  # os.access calls every folder writable in Windows
        (trial := _hidden_in(existing)).mkdir()
        trial.rmdir()
    except OSError as error:
        cause = f"no permission for '{existing}'" if isinstance(error, PermissionError) else None
        raise InputError(f"Cannot write to '{folder}': {cause or error.strerror}.") from error


def check_closed(paths: Iterable[Path]) -> None:
    """Refuse files that Windows would not replace or delete, because a program has them open."""
    for path in filter(Path.is_file, paths):
        _when_closed(path, partial(path.rename, path))


def in_use(path: object) -> InputError:
    return InputError(
        f"'{path}' is open in another program, or is protected. Close it and try again."
    )


def _when_closed(path: Path, action: Callable[[], object]) -> None:
    """A virus scanner or a reader of the file is soon done with it. Excel is not."""
    for _ in range(_TRIES):
        try:
            action()
            return
        except PermissionError:
            time.sleep(_SECONDS_BETWEEN_TRIES)
    raise in_use(path)


def _hidden_in(folder: Path) -> Path:
    return folder / f".runout-{secrets.token_hex(4)}"  # a path in Windows has at most 260 letters


def check_spares_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Refuse to write over a file that was read, or that lies in a folder that was read."""
    named = (os.fspath(source) for source in inputs if isinstance(source, str | os.PathLike))
    read = set()
    for given in (Path(source).expanduser() for source in named if not is_address(source)):
        matches = [] if given.exists() else glob.glob(str(given), recursive=True)  # noqa: PTH207
        read |= {
            given.resolve(),
            *(file.resolve() for file in map(Path, matches) if file.is_file()),
        }
    for path in outputs:
        if path.resolve() in read:
            raise InputError(
                f"'{path}' is an input and would be overwritten. Choose another --out."
            )
        if path.exists() and read.intersection(path.resolve().parents):
            raise InputError(
                f"'{path}' is in a folder of inputs, and would be overwritten. Choose an --out "
                "outside that folder."
            )


@contextmanager
def staged(folder: Path, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move into ``folder`` once all of them are written.

    The files that are named in ``obsolete`` by then leave ``folder`` first.
    """
    check_writable(folder)
    home = folder if folder.exists() else folder.parent
    staging = _hidden_in(home)
    try:
        staging.mkdir(parents=True)
        yield staging
        if home == folder:
            _swap(staging, folder, obsolete)
        else:
            _when_closed(folder, partial(staging.rename, folder))
    except OSError as error:
        raise InputError(f"Cannot write to '{folder}': {error.strerror or error}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _swap(staging: Path, folder: Path, obsolete: Iterable[str]) -> None:
    """If one move fails, as with a file that is open in Windows, those before it are undone."""
    aside = _hidden_in(folder)  # if even the undoing fails, the earlier files stay here
    moves = [(folder / name, aside / name) for name in obsolete if (folder / name).exists()]
    if moves:
        aside.mkdir()
    moves += [(file, folder / file.name) for file in sorted(staging.iterdir())]
    begun = 0
    try:
        for source, destination in moves:
            begun += 1
            _when_closed(folder / source.name, partial(source.replace, destination))
    except BaseException:
        # A lone file takes the place of the earlier one in a single step, which needs no undoing.
        for source, destination in reversed(moves[:begun] if len(moves) > 1 else []):
            if not source.exists():
                _when_closed(destination, partial(destination.replace, source))
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write Parquet by that suffix, else CSV in which no text can run as a formula."""
    if path.suffix.lower() == ".parquet":
        table.write_parquet(path)
        return
    write_blocks(iter([table]), table.schema, path)


def write_blocks(blocks: Iterator[pl.DataFrame], schema: pl.Schema, path: Path) -> None:
    """As ``write_table``, of a table that comes a block at a time."""
    if path.suffix.lower() == ".parquet":
        register_io_source(lambda *_: blocks, schema=schema).sink_parquet(path)
        return
    with path.open("wb") as file:
        for place, block in enumerate(blocks):
            _harmless(block).write_csv(file, include_header=not place)
    _mark_as_utf_8(path)


def _mark_as_utf_8(path: Path) -> None:
    """Excel shows °C as Â°C without a byte order mark. ASCII gets none, to suit any reader."""
    with path.open("rb") as unmarked:
        if all(map(bytes.isascii, iter(partial(unmarked.read, 2**20), b""))):
            return
        unmarked.seek(0)
        with (marked := _hidden_in(path.parent)).open("wb") as file:
            file.write(codecs.BOM_UTF8)
            shutil.copyfileobj(unmarked, file)
    _when_closed(path, partial(marked.replace, path))


def _harmless(table: pl.DataFrame) -> pl.DataFrame:
    header = pl.DataFrame({"name": table.columns}).select(_as_text(pl.col("name")))
    table = table.with_columns(_as_text(pl.col(pl.String)))
    table.columns = header["name"].to_list()
    return table


def _as_text(cells: pl.Expr) -> pl.Expr:
    runs = cells.str.contains(_FORMULA_START) & ~cells.str.contains(_PLAIN_NUMBER)
    return pl.when(runs).then("'" + cells).otherwise(cells).name.keep()


def write_json(content: object, path: Path) -> None:
    """Write strict JSON: NaN and infinity become null."""
    text = json.dumps(plain(content), indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def plain(value: Any) -> Any:
    """Dataclasses, arrays and NumPy numbers as the dicts, lists and numbers of JSON."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
