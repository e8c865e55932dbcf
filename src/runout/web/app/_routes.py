"""The workbench's routes. All lie under the workspace's key, which other sites cannot know."""

import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi import Path as InPath
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from runout.data.errors import InputError
from runout.store.files import plain
from runout.web.app._forms import spec_of
from runout.web.app._preview import preview_in, previews_of
from runout.web.app._refit import refit_suggestions, start_refit
from runout.web.app._rows import column_values, count_rows
from runout.web.app._suggest import suggest
from runout.web.app._uploads import UPLOAD_NAME, finish, receive
from runout.web.app._wording import Wording
from runout.web.app._workbench import Workbench, question_forms
from runout.web.app._workspace import (
    INPUTS,
    NEW_INPUTS,
    SCORES,
    UPLOADS,
    NotFoundError,
    StudyFolder,
    Workspace,
    remove,
)

MOST_UPLOAD_BYTES = 20_000_000_000
_ASSETS = Path(__file__).parent / "assets"
# Windows takes media types from its registry, where .js may be plain text.
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
# A report shows users' text, so it gets an origin of its own and cannot call the workbench.
_REPORT_POLICY = "sandbox allow-scripts allow-downloads allow-modals; frame-ancestors 'self'"
_HEADERS = {
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_NO_KEY = "Open the whole address that 'runout app' printed: its last part is the key."


class NewStudyRequest(BaseModel):
    example: str | None = None
    like: str | None = None


class StudyUpdate(BaseModel):
    title: str = Field("", max_length=200)
    question: str | None = None
    options: dict[str, bool | int | float | str | list[str] | None] = {}  # all of them
    edits: dict[str, bool | int | float | str | list[str] | None] = {}  # only those that changed


class FormQuery(StudyUpdate):
    question: str
    column: str = ""


def _bench(request: Request, key: str) -> Workbench:
    bench: Workbench = request.app.state.bench
    if not hmac.compare_digest(key.encode(), bench.workspace.key.encode()):
        raise NotFoundError(_NO_KEY)
    return bench


TheBench = Annotated[Workbench, Depends(_bench)]


def _study(bench: TheBench, id: str) -> StudyFolder:
    return bench.workspace.study(id)


TheStudy = Annotated[StudyFolder, Depends(_study)]
Upload = Annotated[str, InPath(pattern=UPLOAD_NAME)]
_routes = APIRouter(prefix="/{key}", dependencies=[Depends(_bench)])


def workbench(workspace: Workspace) -> FastAPI:
    """The app. Its page is at ``/KEY/``."""
    bench = Workbench(workspace)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        bench.jobs.cancel_all()

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.state.bench = bench
    app.include_router(_routes)
    app.add_route("/", lambda _: PlainTextResponse(_NO_KEY))
    app.add_exception_handler(InputError, _refusal)
    app.add_exception_handler(ClientDisconnect, _refusal)
    return app


def _refusal(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 400)


@_routes.get("/")
def page() -> Response:
    return asset("index.html")


@_routes.get("/assets/{name}")
def asset(name: str) -> Response:
    if not (path := next((path for path in _ASSETS.iterdir() if path.name == name), None)):
        raise NotFoundError(f"There is no '{name}'.")
    headers = _HEADERS | {"content-security-policy": _PAGE_POLICY}
    return FileResponse(path, media_type=_MEDIA[path.suffix], headers=headers)


@_routes.get("/questions")
def questions() -> Any:
    return question_forms()


@_routes.get("/studies")
def studies(bench: TheBench) -> Any:
    shown = ("id", "shown_title", "made", "state", "question", "answer", "verdict")
    summaries = map(bench.summary, bench.workspace.studies())
    return [{name: summary.get(name) for name in shown} for summary in summaries]


@_routes.post("/studies")
def start(bench: TheBench, start: NewStudyRequest) -> Any:
    if start.example:
        return bench.view(bench.example(start.example))
    workspace = bench.workspace
    return bench.view(
        workspace.copy(workspace.study(start.like)) if start.like else workspace.start()
    )


@_routes.get("/studies/{id}")
def view(bench: TheBench, study: TheStudy) -> Any:
    return bench.view(study)


@_routes.patch("/studies/{id}")
def change(bench: TheBench, study: TheStudy, changes: StudyUpdate) -> Any:
    given = changes.model_dump(exclude_unset=True)
    if given.keys() - {"title"}:
        bench.check_draft(study)
        given |= {"state": "draft", "error": None}
    if given.keys() & {"question", "edits"}:
        spec_of(changes.question)
        study.edit(changes.question, given.pop("edits", {}))
    study.note(**given)
    return bench.view(study)


@_routes.delete("/studies/{id}")
def delete(bench: TheBench, study: TheStudy) -> None:
    bench.jobs.cancel(study.folder)
    remove(study.folder)


@_routes.put("/studies/{id}/uploads/{upload}/{name:path}")
async def add_to_upload(
    bench: TheBench, study: TheStudy, upload: Upload, name: str, request: Request
) -> None:
    bench.check_draft(study)
    await receive(request.stream(), study.place(UPLOADS, upload, name))


@_routes.post("/studies/{id}/uploads/{upload}")
def finish_upload(bench: TheBench, study: TheStudy, upload: Upload) -> None:
    bench.check_draft(study)
    study.note(notices=finish(study, study.place(UPLOADS, upload)), error=None)


@_routes.delete("/studies/{id}/uploads/{upload}")
def discard_upload(study: TheStudy, upload: Upload) -> None:
    remove(study.place(UPLOADS, upload))


@_routes.put("/studies/{id}/inputs/{name:path}")
async def add_input(bench: TheBench, study: TheStudy, name: str, request: Request) -> None:
    """An upload of one file."""
    await add_to_upload(bench, study, upload := f"1-{secrets.token_hex(4)}", name, request)
    finish_upload(bench, study, upload)


@_routes.delete("/studies/{id}/inputs/{name}")
def remove_input(bench: TheBench, study: TheStudy, name: str) -> Any:
    bench.remove_input(study, name)
    return bench.view(study)


@_routes.get("/studies/{id}/previews/{name}")
def look(study: TheStudy, name: str) -> Any:
    if name not in study.inputs:
        raise NotFoundError(f"This study has no file '{name}'.")
    path = study.folder / INPUTS / name
    preview, words = preview_in(study, path), Wording(study.card["question"], [str(path)])
    findings, problem = [*map(words, preview.findings)], preview.problem and words(preview.problem)
    return plain(replace(preview, findings=findings, problem=problem))


@_routes.get("/studies/{id}/suggestions/{question}")
def suggestions(study: TheStudy, question: str) -> Any:
    found = suggest(question, previews_of(study))
    return refit_suggestions(study, found) if "refit" in study.card else found


@_routes.post("/studies/{id}/rows")
def rows(study: TheStudy, form: FormQuery) -> Any:
    return count_rows(study, form.question, form.options)


@_routes.post("/studies/{id}/values")
def values(study: TheStudy, form: FormQuery) -> Any:
    return plain(column_values(study, form.question, form.options, form.column))


@_routes.post("/studies/{id}/refit")
def refit(bench: TheBench, study: TheStudy) -> Any:
    return bench.view(start_refit(bench.workspace, study, bench.summary(study)["shown_title"]))


@_routes.post("/studies/{id}/run")
def run(bench: TheBench, study: TheStudy) -> Any:
    bench.run(study)
    return bench.view(study)


@_routes.post("/studies/{id}/cancel")
def cancel(bench: TheBench, study: TheStudy) -> Any:
    bench.jobs.cancel(study.folder)
    return bench.view(study)


@_routes.delete("/studies/{id}/new")
def clear_new_inputs(bench: TheBench, study: TheStudy) -> None:
    bench.jobs.check_idle(study.folder)
    remove(study.place(NEW_INPUTS))
    study.note(error=None)


@_routes.put("/studies/{id}/new/{name:path}")
async def add_new_input(bench: TheBench, study: TheStudy, name: str, request: Request) -> None:
    bench.jobs.check_idle(study.folder)
    await receive(request.stream(), study.place(NEW_INPUTS, name))


@_routes.post("/studies/{id}/score")
def score(bench: TheBench, study: TheStudy, options: dict[str, bool | str]) -> Any:
    bench.score(study, options)
    return bench.view(study)


@_routes.get("/studies/{id}/results/{name:path}")
def result(study: TheStudy, name: str, download: bool = False) -> Response:
    path = study.place(name)
    is_offered = path in study.results or name.partition("/")[0] in (INPUTS, SCORES)
    if not path.is_file() or not is_offered:
        raise NotFoundError(f"This study has no result '{name}'.")
    headers = _HEADERS | {"content-security-policy": _REPORT_POLICY}
    if path in study.results and path.match("report*.html") and not download:
        return FileResponse(path, media_type="text/html", headers=headers)
    binary = "application/octet-stream"
    return FileResponse(path, filename=path.name, media_type=binary, headers=headers)
