"""What the server says about itself."""

from __future__ import annotations

from aiohttp import web

from metaserver.web.access import unguarded
from metaserver.web.openapi import described, description_of
from metaserver.web.replies import json_reply, site_root

routes = web.RouteTableDef()


@routes.get("/healthz")
@unguarded
@described(dict[str, str])
async def health(request: web.Request) -> web.Response:
    """200 once it serves. It needs no token."""
    return json_reply({"status": "ok"})


@routes.get("/api/openapi.json")
@described()
async def description(request: web.Request) -> web.Response:
    """This API in OpenAPI 3.1."""
    return json_reply(description_of(request.app, site_root(request)))
