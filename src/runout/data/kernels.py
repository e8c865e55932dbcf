"""Compiling numba kernels, all with the same options."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, cache on disk and release the GIL.

    Kernels are serial: callers spread them over threads, which is safe in any server or worker.
    """
    # Of fast math only fused multiply-add is safe: the rest loses NaN, or digits of time stamps.
    options = {"fastmath": {"contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(cache=True, nogil=True, **options)(function)


def read_only(array: np.ndarray, dtype: type) -> np.ndarray:
    """A read-only view, as polars gives: numba would compile a kernel again for writable input."""
    view: np.ndarray = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view
