"""The entry point and its exit codes."""

import ctypes
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from runout.cli._parser import SERVICES, parse
from runout.data.errors import InputError

REFUSED = 2
INTERRUPTED = 130
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in glibc's malloc.h


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows redirects it in a narrow code page
        sys.stdout.reconfigure(errors="replace")
    options = parse([_with_home(w) for w in (sys.argv[1:] if arguments is None else arguments)])
    if str(options.get("threads", "")).isdigit():
        # polars sizes its pool once, when it is imported.
        os.environ["POLARS_MAX_THREADS"] = str(max(int(options["threads"]), 1))
    # Our own threads share the work. Those of BLAS would only spin when it is loaded.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        command = options.pop("command")
        if command in SERVICES:
            import_module(f"runout.cli._{command}").run_command(options)
        else:
            _reuse_memory()
            import_module("runout.cli._commands").run_command(command, options)
    except InputError as error:
        print(f"runout: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("runout: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _reuse_memory() -> None:
    """Keep freed memory for the next fold, and collect cycles seldom.

    Fetching the same pages from the system again and again takes a twentieth of a study's time.
    A command ends soon; a service, or a program that imports Runout, keeps the usual settings.
    """
    gc.set_threshold(50_000)
    if sys.platform == "linux" and (tune := getattr(ctypes.CDLL(None), "mallopt", None)):
        tune(_M_MMAP_THRESHOLD, 2**25)  # the most that glibc allows
        tune(_M_TRIM_THRESHOLD, 2**27)


def _with_home(word: str) -> str:
    """Windows' shells leave ``~`` as it is."""
    return f"{Path.home()}{word[1:]}" if word.startswith(("~/", f"~{os.sep}")) else word
