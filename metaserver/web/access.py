"""Who may read and who may change."""

from __future__ import annotations

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from metaserver.web.keys import SEASON

TOKEN = web.AppKey[str | None]("token")  # None opens the site to all, as in the demo
routes = web.RouteTableDef()


def unguarded(handler: Handler) -> Handler:
    """Mark a route that needs no sign-in."""
    handler.__dict__["unguarded"] = True
    return handler


def changes_nothing(handler: Handler) -> Handler:
    """Mark a POST route that any reader may use."""
    handler.__dict__["changes_nothing"] = True
    return handler


def is_signed_in(request: web.Request) -> bool:
    token = request.app[TOKEN]
    offered = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return token is None or secrets.compare_digest(offered.encode(errors="replace"), token.encode())


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    marks = getattr(request.match_info.handler, "__dict__", {})
    only_reads = request.method in ("GET", "HEAD") or "changes_nothing" in marks
    if (
        "unguarded" in marks
        or is_signed_in(request)
        or (only_reads and request.app[SEASON].config.server.public)
    ):
        return await handler(request)
    raise web.HTTPUnauthorized(text="this needs the token", headers={"WWW-Authenticate": "Bearer"})


def install(app: web.Application, token: str | None) -> None:
    app[TOKEN] = token
    app.middlewares.append(guard)
    app.add_routes(routes)
