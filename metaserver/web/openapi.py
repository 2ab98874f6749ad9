"""The OpenAPI description, built from the routes themselves."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter

OVERVIEW = """\
Everything that a page shows is here as JSON. Send the daemon's token as `Authorization: Bearer <token>`.
Files are uploaded as multipart fields called `file`. JSON and forms may have up to 4 MiB.

A failure is `{"error": "one line"}`, with status 400 for a mistake, 401 without the token, 404 for an
unknown name, 409 for a conflict, 413 past a size limit, 422 if no uploaded file can be used, 429 past a rate
limit, and 503 if a plugin or the disk fails."""
JSON = "application/json"
UPLOAD = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "array", "items": {"type": "string", "contentMediaType": "application/octet-stream"}}
    },
}
FAILURE = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}


@dataclass(frozen=True)
class Operation:
    returns: Any = dict  # the type of a JSON reply, or the media type of any other
    query: Mapping[str, str] = field(default_factory=dict)  # key -> meaning
    body: Any = None  # the type of a JSON body
    files: bool = False  # whether it takes multipart fields called `file`


def described(returns: Any = dict, **details: Any) -> Callable[[Handler], Handler]:
    """List a route in the description, with its docstring as the summary. See `Operation`."""

    def mark(handler: Handler) -> Handler:
        handler.__dict__["operation"] = Operation(returns, **details)
        return handler

    return mark


def description_of(app: web.Application, root: str) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    schemas: dict[str, Any] = {}
    for route in app.router.routes():
        if route.resource and route.method != "HEAD" and hasattr(route.handler, "operation"):
            path = route.resource.canonical
            paths.setdefault(path, {})[route.method.lower()] = _operation(path, route.handler, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "metaserver", "version": version("metaserver"), "description": OVERVIEW},
        "servers": [{"url": root or "/"}],
        "security": [{"token": []}],
        "paths": dict(sorted(paths.items())),
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(path: str, handler: Any, schemas: dict[str, Any]) -> dict[str, Any]:
    operation: Operation = handler.operation
    summary, _, more = (inspect.getdoc(handler) or "").partition("\n")
    text = {"schema": {"type": "string"}}
    reply = (
        {operation.returns: text}
        if isinstance(operation.returns, str)
        else {JSON: _schema(operation.returns, "serialization", schemas)}
    )
    described = {
        "summary": summary,
        "description": more.strip(),
        "parameters": [
            *({"name": name, "in": "path", "required": True} | text for name in re.findall(r"{(\w+)}", path)),
            *(
                {"name": key, "in": "query", "description": hint} | text
                for key, hint in operation.query.items()
            ),
        ],
        "responses": {
            "2XX": {"description": "Done.", "content": reply},
            "default": {"description": "What went wrong.", "content": {JSON: {"schema": FAILURE}}},
        },
    }
    bodies = {"multipart/form-data": {"schema": UPLOAD}} if operation.files else {}
    bodies |= {JSON: _schema(operation.body, "validation", schemas)} if operation.body else {}
    return (
        described
        | ({"requestBody": {"content": bodies}} if bodies else {})
        | ({"security": []} if hasattr(handler, "unguarded") else {})
    )


def _schema(kind: Any, mode: Any, schemas: dict[str, Any]) -> dict[str, Any]:
    schema = TypeAdapter(kind).json_schema(mode=mode, ref_template="#/components/schemas/{model}")
    schemas |= schema.pop("$defs", {})
    return {"schema": schema}
