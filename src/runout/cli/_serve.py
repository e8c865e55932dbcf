"""``runout serve``."""

import argparse
import gc
import logging
import math
from typing import Any

from runout.cli._listening import add_listening_options
from runout.data.errors import InputError
from runout.data.extras import require
from runout.data.parallel import limit_threads, single_threaded_blas
from runout.web.listening import Listener

_MOST_BODY_MB = 32


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        metavar="MODEL",
        nargs="+",
        help="A model.runout file or its folder. Write NAME=MODEL to choose its name.",
    )
    add_listening_options(parser, port=8000)
    parser.add_argument(
        "--max-body",
        metavar="MB",
        type=float,
        default=_MOST_BODY_MB,
        help=f"The largest request (default: {_MOST_BODY_MB}).",
    )
    parser.add_argument(
        "--threads",
        metavar="N",
        type=int,
        default=None,
        help="The most threads for one request (default: every core).",
    )


def run_command(options: dict[str, Any]) -> None:
    if not 0 < options["max_body"] < math.inf:
        raise InputError("--max-body must be a number of megabytes above zero.")
    if options["threads"] is not None and options["threads"] < 1:
        raise InputError("--threads must be at least 1.")
    for library in ("fastapi", "uvicorn", "prometheus_client", "python_multipart"):
        require(library, "serve", "runout serve")
    listener = Listener.open(options["host"], options["port"])

    from runout.web.service import ModelRegistry, build_app

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("runout").setLevel(logging.INFO)
    registry, most_bytes = ModelRegistry.open(options["models"]), int(options["max_body"] * 1e6)
    app = build_app(registry, most_bytes, has_token=listener.token is not None)
    for name, entry in registry.items():
        path = "/score" if len(registry) == 1 else f"/score/{name}"
        print(f"POST {listener.url}{path}  ({name}: {entry.model_version.model.question})")
    print(f"Its columns and an example: {listener.url}/docs. Ctrl-C stops.", flush=True)
    gc.freeze()  # else a full collection walks every library's objects, and a request waits
    # Set once: requests on several threads would undo each other's temporary limits.
    with single_threaded_blas(), limit_threads(options["threads"]):
        listener.run(app, most_bytes, public=("/health",))
