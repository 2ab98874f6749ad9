"""Exchanges the token for a cookie, by the form or by the link that the first start prints."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from metaserver.web.access import TOKEN, guard, is_signed_in, unguarded
from metaserver.web.origins import require_known_host, require_own_page
from metaserver.web.replies import render, site_root

routes = web.RouteTableDef()
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # to a browser, "//host" and "/\host" are other sites


@routes.get("/sign-in")
@unguarded
async def form(request: web.Request) -> web.Response:
    require_known_host(request)
    destination = request.query.get("next", "/")
    if is_signed_in(request):
        return _redirect(request, destination)
    return render(request, "sign_in.html", next=destination)


@routes.post("/sign-in")
@unguarded
async def sign_in(request: web.Request) -> web.Response:
    require_own_page(request, may_be_a_script=True)
    fields = dict(parse_qsl((await request.read()).decode(errors="replace")))
    return await _admit(request, fields.get("token", ""), fields.get("next", "/"))


@routes.post("/sign-out")
@unguarded
async def sign_out(request: web.Request) -> web.Response:
    require_own_page(request, may_be_a_script=True)
    reply = _redirect(request, "/")
    if credentials := request.app[TOKEN]:
        await credentials.sign_out(request, reply)
    return reply


@web.middleware
async def follow_link(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method == "GET" and request.path == "/" and "token" in request.query:
        return await _admit(request, request.query["token"], "/")
    return await handler(request)


def install(app: web.Application) -> None:
    app.middlewares.insert(app.middlewares.index(guard), follow_link)


async def _admit(request: web.Request, offered: str, destination: str) -> web.Response:
    require_known_host(request)
    reply = _redirect(request, destination)
    if credentials := request.app[TOKEN]:
        if not credentials.is_token(request, offered):
            return render(request, "sign_in.html", 401, error="That is not the token.", next=destination)
        await credentials.sign_in(request, reply)
    return reply


def _redirect(request: web.Request, path: str) -> web.Response:
    location = site_root(request) + (path if OWN_PATH.fullmatch(path) else "/")
    return web.Response(status=303, headers={"Location": location})
