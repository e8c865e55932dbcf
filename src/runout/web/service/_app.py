"""The routes of the scoring service."""

import logging
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import PureWindowsPath
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from runout import __version__
from runout.data.errors import InputError, listed
from runout.web.service._batcher import SMALL_BYTES, QueueFullError, RequestBatcher
from runout.web.service._metrics import ServiceMetrics
from runout.web.service._openapi import READ_OPTIONS, docs_page, openapi_document
from runout.web.service._registry import ModelRegistry, RegisteredModel
from runout.web.service._request import MAIN, BodyParseError, FieldError, RequestSchema
from runout.web.service._version import ModelVersion, ScoreResponse

log = logging.getLogger("runout.serve")
_FULL_BODIES_WAITING = 8
_MOST_FILES = 1000
# The default content types of curl and browsers, and those of text tables.
_PLAIN = re.compile(
    r"|text/.*|application/(csv|octet-stream|x-www-form-urlencoded|vnd\.ms-excel|x-ndjson|jsonl)"
)
_TRUTHS = {"": True, "1": True, "true": True, "0": False, "false": False}


def build_app(registry: ModelRegistry, most_body_bytes: int, *, has_token: bool = False) -> FastAPI:
    """The app, which a ``Listener`` puts behind its guard."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with registry.kept_fresh():
            yield

    service = _Service(
        registry, RequestBatcher(_FULL_BODIES_WAITING * most_body_bytes), ServiceMetrics(registry)
    )
    app = FastAPI(title="Runout", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.openapi = lambda: openapi_document(registry, has_token=has_token)  # type: ignore[method-assign]
    # Plain routes: the columns are a model's, which may change while the app runs.
    app.add_route("/score", service.score, ["POST"])
    app.add_route("/score/{model}", service.score, ["POST"])
    app.add_route("/health", service.health, ["GET"])
    app.add_route("/", service.health, ["GET"])
    app.add_route("/metrics", service.metrics, ["GET"])
    app.add_route("/docs", lambda _: HTMLResponse(docs_page(registry)), ["GET"])
    return app


class _Service:
    def __init__(
        self, registry: ModelRegistry, batcher: RequestBatcher, metrics: ServiceMetrics
    ) -> None:
        self._registry, self._batcher, self._metrics = registry, batcher, metrics

    async def health(self, _: Request) -> Response:
        models = [
            {
                "name": name,
                "question": entry.model_version.model.question,
                "version": entry.model_version.version,
                "loaded": entry.model_version.loaded,
                "problem": entry.problem,
                "drifting": [
                    name for finding in entry.model_version.drift for name in finding.columns
                ],
            }
            for name, entry in self._registry.items()
        ]
        return _json({"status": "ok", "runout": __version__, "models": models})

    async def metrics(self, _: Request) -> Response:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def score(self, request: Request) -> Response:
        start, entry = time.perf_counter(), self._entry(request)
        model_version = entry.model_version
        try:
            answer, response = await self._answer(request, model_version)
            self._metrics.count_answer(entry.name, answer)
        except InputError as error:
            field = {"field": error.field} if isinstance(error, FieldError) else {}
            status = 400 if isinstance(error, BodyParseError) else 422
            response = _json({"detail": _without_flags(str(error)), **field}, status)
        except HTTPException as error:
            response = _json({"detail": error.detail}, error.status_code)
        except ClientDisconnect:
            response = _json({"detail": "The body broke off."}, 400)
        except QueueFullError:
            response = _json({"detail": "Too many large requests are waiting. Try again."}, 503)
            response.headers["retry-after"] = "1"
        except Exception:
            log.exception("%s: scoring failed.", entry.name)
            response = _json({"detail": "Scoring failed. The service's log has the cause."}, 500)
        response.raw_headers.append((b"runout-model-version", model_version.version.encode()))
        self._metrics.count_request(entry.name, response.status_code, time.perf_counter() - start)
        return response

    def _entry(self, request: Request) -> RegisteredModel:
        name = request.path_params.get("model") or request.query_params.get("model", "")
        if not name and len(self._registry) == 1:
            return next(iter(self._registry.values()))
        if name not in self._registry:
            paths = listed((f"/score/{each}" for each in self._registry), 20)
            raise HTTPException(404 if name else 422, f"Name the model: post to one of {paths}.")
        return self._registry[name]

    async def _answer(
        self, request: Request, model_version: ModelVersion
    ) -> tuple[ScoreResponse, Response]:
        form, options = model_version.form, _options(request, model_version.form)
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        body = await request.body()
        is_quick = form.is_independent and len(body) <= SMALL_BYTES
        inputs: Callable[[], dict[str, Any]]
        if kind == "multipart/form-data":
            files, is_quick = await _files(request), False
            inputs = lambda: form.from_files(files)  # noqa: E731
        elif kind.endswith(("/json", "+json")) or _looks_like_json(kind, body):
            if is_quick and not options:
                answer = await self._batcher.at_once(model_version, form.parse(body))
                return answer, _scores(answer)
            inputs = lambda: form.from_rows(form.parse(body))  # noqa: E731
        elif _PLAIN.fullmatch(kind):
            inputs = lambda: form.from_files([(MAIN, form.main, body)])  # noqa: E731
        else:
            raise HTTPException(415, "Send application/json, text/csv or multipart/form-data.")

        def work() -> tuple[ScoreResponse, Response]:
            answer = model_version.answer(inputs() | options)
            return answer, _scores(answer)

        return work() if is_quick else await self._batcher.on_a_thread(work, len(body))


def _looks_like_json(kind: str, body: bytes) -> bool:
    unstated = kind in ("", "text/plain", "application/x-www-form-urlencoded")
    return unstated and re.match(rb'\s*(\[\s*)?\{\s*"', body) is not None


def _options(request: Request, form: RequestSchema) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in request.query_params.items():
        name = key.replace("-", "_")
        if name in READ_OPTIONS:
            options[name] = value
        elif name in form.switches and value.lower() in _TRUTHS:
            options[name] = _TRUTHS[value.lower()]
        elif name in form.switches:
            raise FieldError(name, f"'{name}' must be true or false.")
        elif name != "model":
            known = listed([*form.switches, *READ_OPTIONS])
            raise FieldError(key[:100], f"There is no option '{key[:100]}'. They are {known}.")
    return options


async def _files(request: Request) -> list[tuple[str, str, bytes]]:
    """Each part's field, label and content."""
    files = []
    async with request.form(max_files=_MOST_FILES) as parts:
        for field, part in parts.multi_items():
            if isinstance(part, str):
                raise FieldError(field[:100], f"'{field[:100]}' must be a file: -F NAME=@FILE.")
            label = PureWindowsPath(part.filename or "").name[-200:]  # either kind of slash
            files.append((field, label or field, await part.read()))
    return files


def _without_flags(message: str) -> str:
    """Reword command-line options in a message as the request's fields and parameters."""
    return re.sub(r"(?<![\w'-])--([a-z][a-z-]+)", lambda m: f"'{m[1].replace('-', '_')}'", message)


def _scores(answer: ScoreResponse) -> Response:
    findings = [
        {"kind": each.kind, "message": _without_flags(each.message), "columns": each.columns}
        for each in answer.findings
    ]
    return _json({"scores": answer.scores, "findings": findings})


def _json(content: dict[str, Any], status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")
