"""Turns errors into replies: a page for a browser, JSON for everyone else."""

from __future__ import annotations

from collections.abc import Mapping
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from metaserver.errors import (
    Conflict,
    InputError,
    MetaserverError,
    NotFound,
    TooLarge,
    Unconfirmed,
    first_mistake,
)
from metaserver.web.replies import json_reply, render

STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, InputError: 400, MetaserverError: 503}


@web.middleware
async def explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        return _failure(request, 400, first_mistake(error))
    except Unconfirmed as error:
        return json_reply({"error": str(error), "needs_confirmation": True}, 409)
    except MetaserverError as error:
        status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
        return _failure(request, status, str(error))
    except web.HTTPError as error:
        message = (error.text or error.reason).removeprefix(f"{error.status}: ")
        return _failure(request, error.status, message, error.headers)


def _failure(
    request: web.Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> web.Response:
    if request.path.startswith("/api/") or "text/html" not in request.headers.get("Accept", ""):
        reply = json_reply({"error": message}, status)
    elif status == HTTPStatus.UNAUTHORIZED:
        reply = render(request, "sign_in.html", status, next=request.path_qs)
    else:
        reply = render(request, "error.html", status, heading=HTTPStatus(status).phrase, message=message)
    reply.headers.update({name: value for name, value in (headers or {}).items() if name != "Content-Type"})
    return reply
