"""Stylesheets, scripts and the icon."""

from __future__ import annotations

from aiohttp import web

from metaserver.web.access import unguarded
from metaserver.web.templating import STATIC

routes = web.RouteTableDef()
FILES = {file.relative_to(STATIC).as_posix(): file for file in STATIC.rglob("*") if file.is_file()}


@routes.get("/static/{name:.+}")
@unguarded
async def static_file(request: web.Request) -> web.StreamResponse:
    if (file := FILES.get(request.match_info["name"])) is None:
        raise web.HTTPNotFound
    return web.FileResponse(file, headers={"Cache-Control": "no-cache"})
