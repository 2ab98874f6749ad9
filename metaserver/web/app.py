"""Puts the web application together."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

from metaserver.collection.collector import Collector
from metaserver.runtime.background import in_own_thread
from metaserver.season.season import Season
from metaserver.web import access
from metaserver.web.api import (
    about,
    corrections,
    downloads,
    evaluation,
    events,
    models,
    operations,
    partners,
    queries,
    rankings,
    screens,
    targets,
)
from metaserver.web.failures import explain_failures
from metaserver.web.keys import COLLECTOR, RELOAD, SEASON
from metaserver.web.pages import edit, outbox, sign_in, static
from metaserver.web.pages import evaluation as evaluation_pages
from metaserver.web.pages import season as season_pages
from metaserver.web.pages import target as target_pages
from metaserver.web.templating import environment

API = (
    about,
    corrections,
    downloads,
    evaluation,
    events,
    models,
    operations,
    partners,
    queries,
    rankings,
    screens,
    targets,
)
PAGES = (edit, evaluation_pages, outbox, season_pages, sign_in, static, target_pages)
START_SECONDS = 5  # in which the daemon has more urgent work


def make_app(
    season: Season, collector: Collector, reload: Callable[[], Awaitable[None]], token: str | None
) -> web.Application:
    app = web.Application(middlewares=[explain_failures], client_max_size=4 << 20)
    app[SEASON], app[COLLECTOR], app[RELOAD] = season, collector, reload
    access.install(app, token)
    app.cleanup_ctx.append(_compile_templates)
    events.install(app)
    targets.install(app)
    season_pages.install(app)
    sign_in.install(app)
    for module in (*API, *PAGES):
        app.add_routes(module.routes)
    return app


async def _compile_templates(app: web.Application) -> AsyncIterator[None]:
    """In the background, since a page's first view would otherwise hold up the event loop for it."""

    async def compile_all() -> None:
        await asyncio.sleep(START_SECONDS)
        for name in environment.list_templates(["html"]):
            await in_own_thread(environment.get_template, name)

    task = asyncio.create_task(compile_all())
    yield
    task.cancel()
