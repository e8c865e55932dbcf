"""Maps held as arrays: in memory, or in NumPy's files."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.maps import FAILED, NO_DIE, PASSED, Maps, Sites
from runout.data.parallel import slices
from runout.read.sources.files import File

MAGIC = b"\x93NUMPY"
_LARGEST_BIN = 65_535


@dataclass(frozen=True)
class GridStack:
    """Grids of any numbers, flattened and joined, with a row of ``facts`` for each."""

    name: str
    values: np.ndarray
    shapes: np.ndarray
    facts: Mapping[str, pl.Series]


def load_array(file: File) -> np.ndarray:
    try:
        with file.open() as stream:
            head = io.BytesIO(stream.read(2**16))
            is_old = np.lib.format.read_magic(head) == (1, 0)
            reader = "read_array_header_1_0" if is_old else "read_array_header_2_0"
            shape, _, dtype = getattr(np.lib.format, reader)(head)
            if dtype.hasobject:
                raise InputError(
                    f"{file.name} holds pickled objects, which are not safe to open. Save text as "
                    "str, and maps of several sizes as one array each."
                )
            if math.prod(shape) * dtype.itemsize > file.size:
                raise ValueError("it is shorter than its header says")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)
    except InputError:
        raise
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{file.name} is not a sound NumPy file ({error}). Save it again."
        ) from None


def stack_of(name: str, arrays: Mapping[str, Any]) -> GridStack:
    """Find the maps among a source's arrays. Arrays with one entry per map become facts."""
    held = {key: _as_array(value) for key, value in arrays.items()}
    maps, shapes, used = _find_maps(name, held)
    facts = {}
    for key, array in held.items():
        if key in used or array.shape[:1] != (len(shapes),):
            continue
        if array.ndim == 2 and array.shape[1] > 1 and np.isin(array, (0, 1)).all():
            marked = ([f"pattern {k + 1}" for k in np.flatnonzero(row)] for row in array)
            facts[key] = pl.Series(["+".join(names) or "none" for names in marked])
        elif array.size == len(shapes):
            facts[key] = _column(array.ravel())
    if len(used) > 1 and all(held[key].ndim == 2 for key in used):
        facts = {"name": pl.Series(used)} | facts
    if maps.dtype.kind not in "biuf":
        raise InputError(f"The maps in {name} hold {maps.dtype}, not numbers.")
    return GridStack(name, maps, shapes.astype(np.int64), facts)


def _column(array: np.ndarray) -> pl.Series:
    if array.dtype != object:
        return pl.Series(array if array.dtype.kind in "biuf" else array.astype(str))
    # A cell may be missing, or wrapped as MATLAB's files leave it.
    cells = (next(iter(np.ravel(cell)), None) for cell in array)
    texts = (None if cell is None else str(cell) for cell in cells)
    return pl.Series(texts, dtype=pl.String).replace(["nan", "<NA>", "NaT"], None)


def holds_grids(source: Any) -> bool:
    """Whether a source is a pandas frame with a map in each row."""
    return hasattr(source, "iloc") and len(source) > 0 and 2 in map(np.ndim, source.iloc[0])


def _as_array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:  # maps of several sizes
        return np.fromiter(map(np.asarray, value), object)


def _find_maps(name: str, held: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    for key, array in held.items():
        if array.ndim == 4 and 1 in (array.shape[1], array.shape[3]):
            array = array[..., 0] if array.shape[3] == 1 else array[:, 0]
        if array.ndim == 3:
            return array.ravel(), np.tile(array.shape[1:], (len(array), 1)), [key]
        if (
            array.dtype == object
            and array.ndim == 1
            and {*map(np.ndim, array)} == {2}
            and np.size(array[0]) > 1
        ):
            return *_flatten_grids(list(array)), [key]
    flat = {len(array): key for key, array in held.items() if array.ndim == 1}
    for key, shapes in held.items():
        is_sizes = shapes.shape[1:] == (2,) and shapes.dtype.kind in "iu" and (shapes >= 0).all()
        if is_sizes and (cells := flat.get(int(shapes.prod(axis=1, dtype=np.int64).sum()))):
            return held[cells], shapes, [cells, key]
    if grids := [key for key, array in held.items() if array.ndim == 2]:
        return *_flatten_grids([held[key] for key in grids]), grids
    found = listed(f"{key} {array.shape}" for key, array in held.items())
    raise InputError(
        f"{name} holds no maps, only {found}. Save them as wafers x rows x columns, as one array "
        "each, or flattened and joined beside an array of their rows and columns."
    )


def _flatten_grids(grids: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([np.ravel(each) for each in grids]), np.array([*map(np.shape, grids)])


def as_maps(
    name: str, values: np.ndarray, shapes: np.ndarray, pass_bins: Sequence[str]
) -> tuple[Maps, pl.DataFrame]:
    """Bin codes to maps, and the count of each bin. Zero is no die, unless it is a pass bin."""
    if not all(code.isdecimal() and int(code) <= _LARGEST_BIN for code in pass_bins):
        raise InputError(
            f"--pass-bin {listed(pass_bins)} is no bin of {name}, which holds numbers."
        )
    states = np.full(_LARGEST_BIN + 2, FAILED, np.uint8)  # the last is for gaps
    states[[0, -1]] = NO_DIE
    states[[int(code) for code in pass_bins]] = PASSED
    cells, counts = np.empty(len(values), np.uint8), np.zeros(len(states), np.int64)
    for part in slices(len(values), 2**20):
        codes = values[part]
        if codes.dtype.kind in "if":
            codes = np.where(codes >= 0, codes, -1)
        if codes.max() > _LARGEST_BIN or (codes.dtype.kind == "f" and (codes % 1).any()):
            raise InputError(f"{name} holds measurements, not bins. Name them with --value.")
        codes = codes.astype(np.intp)
        codes[codes < 0] = len(states) - 1
        cells[part] = states[codes]
        counts += np.bincount(codes, minlength=len(states))
    seen = np.flatnonzero((counts > 0) & (states != NO_DIE))
    bins = {"bin": seen.astype(str), "passes": states[seen] == PASSED}
    return Maps(cells, shapes), pl.DataFrame(bins | {"dies": counts[seen], "tested": counts[seen]})


def as_sites(name: str, values: np.ndarray, shapes: np.ndarray) -> Sites:
    """Grids of measurements, NaN off the wafer, as sites."""
    sizes = shapes.prod(axis=1)
    starts, known = sizes.cumsum() - sizes, np.flatnonzero(np.isfinite(values))
    wafer = np.searchsorted(starts, known, side="right") - 1
    row, column = np.divmod(known - starts[wafer], shapes[wafer, 1])
    middle = (shapes[wafer] - 1) / 2
    positions = np.column_stack([column - middle[:, 1], middle[:, 0] - row])
    offsets = np.searchsorted(wafer, np.arange(len(shapes) + 1))
    return Sites((name,), positions, values[known, None].astype(np.float64), offsets)
