"""The pages about the season as a whole."""

from __future__ import annotations

from collections import Counter

from aiohttp import web

from metaserver.runtime.cache import ResultCache
from metaserver.web.access import is_signed_in
from metaserver.web.api.corrections import removed_targets
from metaserver.web.api.partners import partners_in, plugins_in
from metaserver.web.api.targets import board_of
from metaserver.web.keys import SEASON
from metaserver.web.replies import page_text, render
from metaserver.web.revisions import cached_page
from metaserver.web.target_view import query_of
from metaserver.web.views.board import listed_targets
from metaserver.web.views.query_string import Listing

routes = web.RouteTableDef()
BOARDS = web.AppKey("boards", ResultCache)


def install(app: web.Application) -> None:
    app[BOARDS] = ResultCache()


@routes.get("/")
async def board(request: web.Request) -> web.Response:
    async def draw(revision: int) -> str:
        rows, listing = board_of(request.app), Listing.read(query_of(request), page=1)
        season = request.app[SEASON]
        counted = (
            [row for row in rows if row.screen == listing.screen]
            if listing.screen in season.screens.sizes()
            else rows
        )
        return page_text(
            request,
            "board.html",
            revision=revision,
            listing=listing,
            shown=listed_targets(rows, listing),
            states=Counter(row.state for row in counted),
            models=sum(row.models for row in counted),
            removed=removed_targets(request.app) if is_signed_in(request) else [],
            screens=season.screens.sizes(),
            methods=season.registry.methods,
            default_method=season.config.scoring.method,
        )

    return await cached_page(request, request.app[BOARDS], None, draw)


@routes.get("/partners")
async def partners(request: web.Request) -> web.Response:
    return render(request, "partners.html", partners=partners_in(request), plugins=plugins_in(request.app))


@routes.get("/tutorial")
async def tutorial(request: web.Request) -> web.Response:
    demos = {each.id: each for each in request.app[SEASON].records.values() if each.source == "demo"}
    complexes = [name for name, record in demos.items() if len(record.subunits) > 1]
    return render(
        request, "tutorial.html", demo=min(demos, default=None), demo_complex=min(complexes, default=None)
    )
