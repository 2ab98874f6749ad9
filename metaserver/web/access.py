"""Who may read and who may change."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from aiohttp import web
from aiohttp.typedefs import Handler

from metaserver.store.sign_ins import SignIns
from metaserver.web.credentials import Credentials
from metaserver.web.keys import SEASON
from metaserver.web.origins import require_known_host, require_own_page, server_config, use_forwarded_client
from metaserver.web.rate_limits import ClientRateLimit

TOKEN = web.AppKey[Credentials | None]("token")  # None opens the site to all, as in the demo
SCORINGS = web.AppKey("anonymous scorings", ClientRateLimit)
SIGNED_IN = web.RequestKey("signed in", bool)

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",  # under "no-referrer", our own forms would send no Origin
    "Cross-Origin-Resource-Policy": "same-origin",
}


def unguarded(handler: Handler) -> Handler:
    """Mark a route that needs no sign-in."""
    handler.__dict__["unguarded"] = True
    return handler


def changes_nothing(handler: Handler) -> Handler:
    """Mark a POST route that any reader may use."""
    handler.__dict__["changes_nothing"] = True
    return handler


def is_signed_in(request: web.Request) -> bool:
    return request.get(SIGNED_IN, False)


def require_sign_in(request: web.Request) -> None:
    """For what even a public site shows only to the operator."""
    if not is_signed_in(request):
        raise web.HTTPUnauthorized(text="this needs the token", headers={"WWW-Authenticate": "Bearer"})


def while_signed_in(request: web.Request) -> AbstractContextManager[None]:
    """For a reply that has no end of its own: it ends with the sign-in."""
    credentials = request.app[TOKEN]
    return credentials.while_signed_in(request) if credentials else nullcontext()


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    credentials = request.app[TOKEN]
    # No browser sends a bearer token unasked, so such a request needs no proof of where it came from.
    has_token = credentials is not None and credentials.has_bearer_token(request)
    has_cookie = credentials is not None and credentials.has_cookie(request)
    request[SIGNED_IN] = credentials is None or has_token or has_cookie
    if not has_token and not hasattr(request.match_info.handler, "unguarded"):
        require_known_host(request)
        if not is_signed_in(request):
            _require_public(request)
        if not _only_gets(request):
            require_own_page(request, may_be_a_script=not has_cookie)
        if not is_signed_in(request):
            _limit_scoring(request)
    return await handler(request)


def _only_gets(request: web.Request) -> bool:
    return request.method in ("GET", "HEAD")


def _require_public(request: web.Request) -> None:
    only_reads = _only_gets(request) or hasattr(request.match_info.handler, "changes_nothing")
    if not (only_reads and server_config(request).public):
        require_sign_in(request)


def _limit_scoring(request: web.Request) -> None:
    most = server_config(request).anonymous_scorings_per_minute
    if not _only_gets(request):
        request.app[SCORINGS].spend(request, most)
    elif any(part := [request.query.get(key) for key in ("range", "interface", "sample", "exact")]):
        # Each new one has pairs compared again.
        request.app[SCORINGS].spend(request, most, (request.match_info.get("id"), *part))


async def _add_headers(request: web.Request, reply: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        reply.headers.setdefault(name, value)
    # Back shows a stored page without asking, even after signing out.
    is_private = is_signed_in(request) and not hasattr(request.match_info.handler, "unguarded")
    reply.headers.setdefault("Cache-Control", "no-store" if is_private else "private, no-cache")
    reply.headers["Server"] = "metaserver"


def install(app: web.Application, token: str | None) -> None:
    async def read_sign_ins(app: web.Application) -> None:
        app[TOKEN] = None if token is None else Credentials(token, SignIns(app[SEASON].config.data))

    app.on_startup.append(read_sign_ins)
    app[SCORINGS] = ClientRateLimit("requests for scoring")
    app.middlewares.insert(0, use_forwarded_client)
    app.middlewares.append(guard)
    app.on_response_prepare.append(_add_headers)
