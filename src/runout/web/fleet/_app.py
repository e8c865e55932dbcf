"""Serves the page and its data. It shares only the state file with the watch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import BaseModel

from runout.data.errors import InputError
from runout.data.extras import require
from runout.live import act_on_alert, alert_details, alert_table, fleet_overview
from runout.store.files import write_table
from runout.web.listening import Listener

_ASSETS = {
    "/": ("fleet.html", "text/html"),
    "/fleet.css": ("fleet.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("fleet", "alerts", "nodes")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MOST_BODY_BYTES = 50_000


class _ActionRequest(BaseModel, extra="forbid"):
    action: str
    comment: str = ""
    person: str = ""
    until: datetime | None = None


def fleet_app(state: Path) -> Any:
    """The ASGI application."""
    require("fastapi", "serve", "The fleet page, which --no-page leaves out,")
    from fastapi import FastAPI, Query
    from fastapi.responses import JSONResponse, Response

    app = FastAPI(openapi_url=None)

    def serve(path: str, name: str, kind: str) -> None:
        content = files(__package__).joinpath(name).read_bytes()
        app.get(path)(lambda: Response(content, media_type=kind, headers=_HEADERS))

    for path, (name, kind) in _ASSETS.items():
        serve(path, name, kind)

    @app.get("/fleet.json")
    def fleet(search: str = "", alerts: Annotated[int, Query(ge=0, le=10**6)] = 100) -> Response:
        return JSONResponse(fleet_overview(state, search, alerts), headers=_HEADERS)

    @app.get("/alerts/{alert_id}")
    def details(alert_id: str) -> Response:
        return JSONResponse(alert_details(state, alert_id), headers=_HEADERS)

    @app.post("/alerts/{alert_id}", status_code=204)
    def act(alert_id: str, request: _ActionRequest) -> None:
        act_on_alert(state, alert_id, **dict(request))

    @app.get("/alerts.csv")
    def export() -> Response:
        with TemporaryDirectory() as folder:
            write_table(alert_table(state), file := Path(folder, "alerts.csv"))
            headers = _HEADERS | {"Content-Disposition": 'attachment; filename="alerts.csv"'}
            return Response(file.read_bytes(), media_type="text/csv", headers=headers)

    @app.exception_handler(InputError)
    def refuse(_: Any, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 422, _HEADERS)

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


@contextmanager
def page_served(listener: Listener, state: Path) -> Iterator[None]:
    """Serve the page on a thread while the block runs."""
    server = listener.server(fleet_app(state), _MOST_BODY_BYTES, public=("/health",))
    thread = threading.Thread(target=server.run, args=([listener.bound],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2)
