"""Compiling numba kernels, all with the same options."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, cache on disk and release the GIL.

    Kernels are serial: callers spread them over threads, which is safe in any server or worker.
    """
    # Of fast math only fused multiply-add is safe: the rest loses NaN, or digits of time stamps.
    options = {"fastmath": {"contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
    # For an account without a home, numba would use a folder named ~ in the working directory.
    has_home = os.path.expanduser("~") != "~"  # noqa: PTH111
    folder = Path(function.__code__.co_filename).parent
    if has_home or numba.config.CACHE_DIR or os.access(folder, os.W_OK):
        with suppress(RuntimeError):  # numba found no folder to write in
            return numba.njit(cache=True, nogil=True, **options)(function)
    # No temporary folder instead: a cache is code, and another user could have put it there.
    _warn_of_no_cache()
    return numba.njit(nogil=True, **options)(function)


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger("runout").warning(
        "Runout has no folder to keep its compiled code in, so every start is slow. Set "
        "NUMBA_CACHE_DIR to a folder that only this account can write in."
    )


def read_only(array: np.ndarray, dtype: type) -> np.ndarray:
    """A read-only view, as polars gives: numba would compile a kernel again for writable input."""
    view: np.ndarray = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


@kernel
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """``target[:] = source`` for kernels, where that spelling takes seconds more to compile."""
    for k in range(len(target)):
        target[k] = source[k]
