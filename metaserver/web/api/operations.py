"""For the operator: the season's status, the metrics and the outbox."""

from __future__ import annotations

from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from metaserver.answers.desk import Desk
from metaserver.answers.metrics import metrics_text
from metaserver.answers.status import Status, status_of
from metaserver.store.outbox import Alert, Letter
from metaserver.web import access
from metaserver.web.keys import DESK
from metaserver.web.openapi import described
from metaserver.web.replies import download, json_reply, render

SHOWN = 200  # of the newest letters and alerts, on the page
routes = web.RouteTableDef()


@dataclass(frozen=True)
class Correspondence:
    letters: list[Letter]
    alerts: list[Alert]


@routes.get("/api/status")
@described(Status)
async def status(request: web.Request) -> web.Response:
    """Deadlines, queries, the health of partners, and what is at risk."""
    return json_reply(status_of(_desk(request)))


@routes.get("/metrics")
@described("text/plain")
async def metrics(request: web.Request) -> web.Response:
    """The status for Prometheus."""
    return web.Response(body=metrics_text(_desk(request)), headers={"Content-Type": CONTENT_TYPE_LATEST})


@routes.get("/api/outbox")
@described(Correspondence, query={"target": "Only what concerns this target."})
async def outbox(request: web.Request) -> web.Response:
    """Every letter and alert, the newest first."""
    return json_reply(_correspondence(request))


@routes.get("/outbox")
async def outbox_page(request: web.Request) -> web.Response:
    desk = _desk(request)
    return render(
        request,
        "outbox.html",
        season=status_of(desk),
        correspondence=_correspondence(request),
        only=request.query.get("target"),
        shown=SHOWN,
        why_not_again=desk.outbox.why_not_again,
    )


@routes.get("/api/outbox/{letter}")
@described("message/rfc822")
async def letter_content(request: web.Request) -> web.Response:
    """A letter exactly as it goes out."""
    desk = _desk(request)
    letter = desk.outbox.letter(request.match_info["letter"])
    content = await desk.register.content(letter)
    if letter.channel == "webhook":
        return json_reply(content)
    return download(content, f"{letter.id}.eml", "message/rfc822")


@routes.post("/api/outbox/{letter}/retry")
@described(Letter)
async def retry_letter(request: web.Request) -> web.Response:
    """Send a letter again, unless its deadline has passed or a newer answer has replaced it."""
    return json_reply(await _desk(request).outbox.retry(request.match_info["letter"]))


def _desk(request: web.Request) -> Desk:
    """Not even on a public site is this for everyone: answers hold the group's registration code."""
    if not access.is_signed_in(request):
        raise web.HTTPUnauthorized(text="this needs the token", headers={"WWW-Authenticate": "Bearer"})
    return request.app[DESK]


def _correspondence(request: web.Request) -> Correspondence:
    register, only = _desk(request).register, request.query.get("target")
    return Correspondence(
        [letter for letter in reversed(register.letters.values()) if only in (None, letter.target)],
        [alert for alert in reversed(register.alerts.values()) if only in (None, alert.target)],
    )
