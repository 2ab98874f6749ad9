"""For the operator: the season's status, the metrics and the outbox."""

from __future__ import annotations

from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from metaserver.answers.service import QueryService
from metaserver.answers.status import Status, status_of
from metaserver.store.outbox import Alert, Message
from metaserver.web import access
from metaserver.web.keys import QUERIES
from metaserver.web.metrics import metrics_text
from metaserver.web.openapi import described
from metaserver.web.replies import download, json_reply

routes = web.RouteTableDef()


@dataclass(frozen=True)
class OutboxListing:
    letters: list[Message]
    alerts: list[Alert]


@routes.get("/api/status")
@described(Status)
async def status(request: web.Request) -> web.Response:
    """Deadlines, queries, the health of partners, and what is at risk."""
    return json_reply(status_of(query_service(request)))


@routes.get("/metrics")
@described("text/plain")
async def metrics(request: web.Request) -> web.Response:
    """The status for Prometheus."""
    return web.Response(
        body=metrics_text(query_service(request)), headers={"Content-Type": CONTENT_TYPE_LATEST}
    )


@routes.get("/api/outbox")
@described(OutboxListing, query={"target": "Only what concerns this target."})
async def outbox(request: web.Request) -> web.Response:
    """Every message and alert, the newest first."""
    return json_reply(outbox_listing(request))


@routes.get("/api/outbox/{letter}")
@described("message/rfc822")
async def message_content(request: web.Request) -> web.Response:
    """A message exactly as it goes out."""
    service = query_service(request)
    message = service.outbox.message(request.match_info["letter"])
    content = await service.store.content(message)
    if message.channel == "webhook":
        return json_reply(content)
    return download(content, f"{message.id}.eml", "message/rfc822")


@routes.post("/api/outbox/{letter}/retry")
@described(Message)
async def retry_message(request: web.Request) -> web.Response:
    """Send a message again, unless its deadline has passed or a newer answer has replaced it."""
    return json_reply(await query_service(request).outbox.retry(request.match_info["letter"]))


def query_service(request: web.Request) -> QueryService:
    """Not even on a public site is this for everyone: answers hold the group's registration code."""
    access.require_sign_in(request)
    return request.app[QUERIES]


def outbox_listing(request: web.Request) -> OutboxListing:
    store, only = query_service(request).store, request.query.get("target")
    return OutboxListing(
        [message for message in reversed(store.messages.values()) if only in (None, message.target)],
        [alert for alert in reversed(store.alerts.values()) if only in (None, alert.target)],
    )
