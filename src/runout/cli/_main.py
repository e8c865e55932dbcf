"""The entry point and its exit codes."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from runout.cli._parser import SERVICES, parse
from runout.data.errors import InputError
from runout.data.memory import reuse_memory

REFUSED = 2
INTERRUPTED = 130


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
            reuse_memory()
            import_module("runout.cli._commands").run_command(command, options)
    except InputError as error:
        print(f"runout: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("runout: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _with_home(word: str) -> str:
    """Windows' shells leave ``~`` as it is."""
    return f"{Path.home()}{word[1:]}" if word.startswith(("~/", f"~{os.sep}")) else word
