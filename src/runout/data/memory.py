"""Memory settings for a process that only runs studies."""

import atexit
import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in glibc's malloc.h


def reuse_memory() -> None:
    """Keep freed memory for the next fold, and collect cycles seldom.

    Fetching the same pages from the system again and again takes a twentieth of a study's time.
    A service, or a program that imports Runout, keeps the usual settings.
    """
    gc.set_threshold(100_000)  # by default each import is interrupted to walk all objects again
    atexit.register(gc.freeze)  # collecting numba's objects would take a quarter of a short run
    if sys.platform == "linux" and (tune := getattr(ctypes.CDLL(None), "mallopt", None)):
        tune(_M_MMAP_THRESHOLD, 2**25)  # the most that glibc allows
        tune(_M_TRIM_THRESHOLD, 2**27)
