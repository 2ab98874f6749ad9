"""Partners and plugins, and the operator's actions."""

from __future__ import annotations

from aiohttp import web

from metaserver.web.access import is_signed_in
from metaserver.web.keys import COLLECTOR, RELOAD, SEASON
from metaserver.web.openapi import described
from metaserver.web.replies import json_reply
from metaserver.web.views.partners import JobRow, PartnerRow, Plugins, job_of, partner_row, plugins_of

routes = web.RouteTableDef()


def partners_in(request: web.Request) -> list[PartnerRow]:
    return [partner_row(report, is_signed_in(request)) for report in request.app[COLLECTOR].partners()]


def plugins_in(app: web.Application) -> Plugins:
    season = app[SEASON]
    return plugins_of(season.registry, {live.id: live.plugin_failures.reasons() for live in season.loaded()})


@routes.get("/api/partners")
@described(list[PartnerRow])
async def partners(request: web.Request) -> web.Response:
    """Each enabled partner's health, response times and jobs."""
    return json_reply(partners_in(request))


@routes.get("/api/plugins")
@described(Plugins)
async def plugins(request: web.Request) -> web.Response:
    """What is registered, each method's parameters, and the plugins that fail."""
    return json_reply(plugins_in(request.app))


@routes.post("/api/partners/{name}/pause")
@described(dict[str, bool])
async def pause(request: web.Request) -> web.Response:
    """Stop calling a partner."""
    await request.app[COLLECTOR].pause(request.match_info["name"])
    return json_reply({"paused": True})


@routes.post("/api/partners/{name}/resume")
@described(dict[str, bool])
async def resume(request: web.Request) -> web.Response:
    """Call it again at once, even after a back-off or refused credentials."""
    await request.app[COLLECTOR].resume(request.match_info["name"])
    return json_reply({"paused": False})


@routes.post("/api/targets/{id}/jobs/{partner}/retry")
@described(JobRow)
async def retry(request: web.Request) -> web.Response:
    """Ask a partner about a target again."""
    job = await request.app[COLLECTOR].retry(request.match_info["id"], request.match_info["partner"])
    return json_reply(job_of(job, is_signed_in(request), request.app[COLLECTOR].is_paused(job.partner)))


@routes.post("/api/reload")
@described(dict[str, bool])
async def reload(request: web.Request) -> web.Response:
    """Read config.toml again. If it has a mistake, the running configuration stays."""
    await request.app[RELOAD]()
    return json_reply({"reloaded": True})
