"""The OpenAPI description and its page, made from the columns of the models now in service."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Template

from runout import __version__
from runout.pipeline.needs import InputColumn, InputTable
from runout.pipeline.registry import QUESTIONS
from runout.pipeline.status import CHECK_DATA, STATUS
from runout.web.service._examples import example_body
from runout.web.service._registry import ModelRegistry, ModelVersion

Schema = dict[str, Any]
_TEXT: Schema = {"type": "string"}
READ_OPTIONS: dict[str, Schema] = {
    "decimal": {"enum": ["point", "comma"], "description": "Settles numbers such as 1,234."},
    "date_order": {"enum": ["day-first", "month-first"], "description": "Settles 01/02/2026."},
    "timezone": {"description": "The zone of times that carry no offset."},
    "encoding": {"description": "The encoding of text that is not Unicode, such as cp1252."},
}
_STATUS = _TEXT | {
    "description": "`ok`, or which input is blank, an error code, stuck or far outside the range "
    f"of training. The action is then `{CHECK_DATA}`, unless a real alarm stands.",
    "examples": ["ok", "pressure is blank"],
}
_REFUSALS = {
    "400": "The body cannot be parsed.",
    "401": "The token is missing or wrong.",
    "413": "The body is over the limit.",
    "415": "The body is neither JSON, CSV nor a form.",
    "422": "The input is refused.",
    "503": "Too many large requests are waiting. Try again.",
}


def openapi_document(registry: ModelRegistry, *, has_token: bool) -> Schema:
    paths = {
        _path(registry, name): {"post": _scoring(name, entry.model_version)}
        for name, entry in registry.items()
    }
    health = _answer("The models in service, and what is amiss.", {"type": "object"})
    metrics = {"description": "Prometheus text.", "content": {"text/plain": {"schema": _TEXT}}}
    paths["/health"] = {"get": {"operationId": "health", "responses": {"200": health}}}
    paths["/metrics"] = {"get": {"operationId": "metrics", "responses": {"200": metrics}}}
    info = {"title": "Runout", "version": __version__}
    document: Schema = {"openapi": "3.1.0", "info": info, "paths": paths}
    if has_token:
        scheme = {"token": {"type": "http", "scheme": "bearer"}}
        document |= {"components": {"securitySchemes": scheme}, "security": [{"token": []}]}
    return document


def docs_page(registry: ModelRegistry) -> str:
    """An HTML page with each model's columns and an example request. It loads nothing remote."""
    models = []
    for name, entry in registry.items():
        example = _example(entry.model_version)
        text = example and json.dumps(example, indent=2, ensure_ascii=False)
        models.append((_path(registry, name), entry.model_version, text))
    source = Path(__file__).with_name("docs.html").read_text(encoding="utf-8")
    return str(Template(source, autoescape=True).render(models=models))


def _example(model_version: ModelVersion) -> Schema | None:
    """Only one that the model has scored. No rows can stand for pictures or recordings."""
    return example_body(model_version.model, model_version.form) if model_version.outputs else None


def _path(registry: ModelRegistry, name: str) -> str:
    return "/score" if len(registry) == 1 else f"/score/{name}"


def _scoring(name: str, model_version: ModelVersion) -> Schema:
    model, form = model_version.model, model_version.form
    required = [key for key, needs in form.needs.items() if any(n.required for n in needs)]
    rows = _object({key: _input(needs) for key, needs in form.needs.items()}, required)
    files = dict.fromkeys(form.needs, _list(_TEXT | {"format": "binary"}))
    content = {
        "application/json": {"schema": rows},
        "multipart/form-data": {"schema": _object(files, required)},
    }
    if example := _example(model_version):
        content["application/json"]["example"] = example
    if len(required) <= 1:
        content["text/csv"] = {"schema": _TEXT}
    options = {key: _TEXT | schema for key, schema in READ_OPTIONS.items()}
    options |= {k: {"type": "boolean", "description": text} for k, text in form.switches.items()}
    finding = _object({"kind": _TEXT, "message": _TEXT, "columns": _list(_TEXT)})
    scored = {key: {"type": [kind, "null"]} for key, kind in model_version.outputs.items()}
    score = _object(scored | {STATUS: _STATUS}, [STATUS])
    answer = _object({"scores": _list(score), "findings": _list(finding)}, ["scores"])
    refusal = _object({"detail": _TEXT, "field": _TEXT}, ["detail"])
    return {
        "operationId": f"score_{name}",
        "summary": QUESTIONS[model.question],
        "description": f"The {model.question} model '{name}', version {model_version.version}.",
        "parameters": [{"name": k, "in": "query", "schema": own} for k, own in options.items()],
        "requestBody": {"required": True, "content": content},
        "responses": {
            "200": _answer("The rows that `runout score` would write.", answer),
            **{status: _answer(text, refusal) for status, text in _REFUSALS.items()},
        },
    }


def _input(needs: Sequence[InputTable]) -> Schema:
    tables = {}
    for need in needs:
        required = [column.name for column in need.columns if column.required]
        tables[need.name] = _list(_object({c.name: _cell(c) for c in need.columns}, required))
    return (
        _object(tables, [need.name for need in needs if need.required])
        if len(needs) > 1
        else tables[needs[0].name]
    )


def _cell(column: InputColumn) -> Schema:
    if column.kind == "number":
        return {"type": ["number", "null"]}
    if column.kind == "time":
        return {"type": ["string", "null"], "description": "A time such as 2026-03-31T14:05:00."}
    examples = {"examples": list(column.labels[:20])} if column.labels else {}
    return {"type": ["string", "number", "boolean", "null"], **examples}


def _object(properties: Schema, required: Sequence[str] = ()) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _answer(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
