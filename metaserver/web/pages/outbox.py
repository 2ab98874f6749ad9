"""The outbox, and one of its mails."""

from __future__ import annotations

from aiohttp import web

from metaserver.answers.status import status_of
from metaserver.runtime.background import in_own_thread
from metaserver.web.api.operations import outbox_listing, query_service
from metaserver.web.replies import render
from metaserver.web.views.mail import readable_mail

SHOWN = 200  # of the newest messages and alerts
routes = web.RouteTableDef()


@routes.get("/outbox")
async def outbox_page(request: web.Request) -> web.Response:
    service = query_service(request)
    return render(
        request,
        "outbox.html",
        season=status_of(service),
        listing=outbox_listing(request),
        only=request.query.get("target"),
        shown=SHOWN,
        answerable={state.query.id for state in service.states() if not state.why_not_now},
        why_not_again=service.outbox.why_not_again,
    )


@routes.get("/outbox/{letter}")
async def message_page(request: web.Request) -> web.Response:
    service = query_service(request)
    message = service.outbox.message(request.match_info["letter"])
    mail = await in_own_thread(readable_mail, message, await service.store.content(message))
    return render(request, "mail.html", message=message, mail=mail)
