"""Turns errors into replies."""

from __future__ import annotations

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from metaserver.errors import Conflict, InputError, MetaserverError, NotFound, TooLarge, first_mistake

STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, InputError: 400, MetaserverError: 503}


@web.middleware
async def explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        return web.json_response({"error": first_mistake(error)}, status=400)
    except MetaserverError as error:
        status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
        return web.json_response({"error": str(error)}, status=status)
