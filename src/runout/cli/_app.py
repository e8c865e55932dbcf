"""``runout app``."""

import argparse
import webbrowser
from dataclasses import replace
from pathlib import Path
from threading import Thread
from typing import Any

from runout.data.address import is_address
from runout.data.errors import InputError
from runout.data.extras import require
from runout.web.listening import Listener

_PORT, _FOLDER = 8765, "~/runout-studies"


def add_options(parser: argparse.ArgumentParser) -> None:
    where = f"Where the studies are kept (default: {_FOLDER})."
    parser.add_argument("--out", metavar="DIR", default=_FOLDER, help=where)
    port = f"The port on this computer (default: {_PORT}; 0 takes a free one)."
    parser.add_argument("--port", metavar="N", type=int, default=_PORT, help=port)
    parser.add_argument(
        "--no-browser", action="store_true", default=False, help="Only print the address."
    )


def run_command(options: dict[str, Any]) -> None:
    if is_address(options["out"]):
        raise InputError("--out must be a folder. Studies are not kept in a database.")
    require("fastapi", "serve", "runout app")
    from runout.web.app import Workspace

    workspace = Workspace(Path(options["out"]).expanduser())
    if url := workspace.served_at:
        address = f"{url}/{workspace.key}/"
        print(f"Workbench: {address}\nIt was running already.", flush=True)
        if not options["no_browser"]:
            webbrowser.open(address)
        return
    # The key in the address does a token's job.
    listener = replace(Listener.open(port=options["port"]), token=None)
    workspace.announce(listener.url)
    from runout.web.app import MOST_UPLOAD_BYTES, workbench

    app, address = workbench(workspace), f"{listener.url}/{workspace.key}/"
    print(f"Workbench: {address}\nStudies:   {workspace.folder}\nCtrl-C stops it.", flush=True)
    if not options["no_browser"]:
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    listener.run(app, MOST_UPLOAD_BYTES)
