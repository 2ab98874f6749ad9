"""Puts the web application together."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from aiohttp import web

from metaserver.collection.collector import Collector
from metaserver.season.season import Season
from metaserver.web import access
from metaserver.web.api import targets
from metaserver.web.failures import explain_failures
from metaserver.web.keys import COLLECTOR, RELOAD, SEASON


def make_app(
    season: Season, collector: Collector, reload: Callable[[], Awaitable[None]], token: str | None
) -> web.Application:
    app = web.Application(middlewares=[explain_failures], client_max_size=1 << 30)
    app[SEASON], app[COLLECTOR], app[RELOAD] = season, collector, reload
    access.install(app, token)
    app.add_routes(targets.routes)
    return app
