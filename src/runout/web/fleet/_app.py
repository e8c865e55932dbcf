"""Serves the page and its data. It only reads the state file, so it cannot disturb the watch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from runout.data.extras import require
from runout.live import fleet_overview
from runout.web.listening import Listener

_ASSETS = {
    "/": ("fleet.html", "text/html"),
    "/fleet.css": ("fleet.css", "text/css"),
    "/fleet.js": ("fleet.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def fleet_app(state: Path) -> Any:
    """The ASGI application."""
    require("fastapi", "serve", "The fleet page, which --no-page leaves out,")
    from fastapi import FastAPI
    from fastapi.responses import JSONResponse, Response

    app = FastAPI(openapi_url=None)

    def serve(path: str, name: str, kind: str) -> None:
        content = files(__package__).joinpath(name).read_bytes()
        app.get(path)(lambda: Response(content, media_type=kind, headers=_HEADERS))

    for path, (name, kind) in _ASSETS.items():
        serve(path, name, kind)

    @app.get("/fleet.json")
    def fleet(search: str = "") -> Response:
        return JSONResponse(fleet_overview(state, search), headers=_HEADERS)

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


@contextmanager
def page_served(listener: Listener, state: Path) -> Iterator[None]:
    """Serve the page on a thread while the block runs."""
    server = listener.server(fleet_app(state), most_body_bytes=0, public=("/health",))
    thread = threading.Thread(target=server.run, args=([listener.bound],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2)
