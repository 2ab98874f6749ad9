"""Screens: groups of targets that came as one tree of files."""

from __future__ import annotations

from dataclasses import dataclass

from aiohttp import web
from pydantic import BaseModel

from metaserver.export.screen_rows import best_first
from metaserver.store.records import ScreenRow, check_target_id
from metaserver.structures.files import Receipt
from metaserver.web.api.models import REPLACE_KEY, SERVER_KEY, named_server, nothing_usable, upload_kind
from metaserver.web.keys import SEASON
from metaserver.web.openapi import described
from metaserver.web.replies import FORMAT_KEY, json_reply, table_reply, wanted_format
from metaserver.web.uploads import uploaded_files

routes = web.RouteTableDef()


class Asking(BaseModel, extra="forbid"):
    targets: list[str] | str | None = None  # all by default


@dataclass(frozen=True)
class ScreenReceipts:
    id: str
    targets: list[str]  # those that got files
    receipts: list[Receipt]


@dataclass(frozen=True)
class ScreenTable:
    screen: str
    targets: list[ScreenRow]
    unranked: list[str]


@routes.get("/api/screens")
@described(dict[str, int])
async def screens(request: web.Request) -> web.Response:
    """Each screen's number of targets."""
    return json_reply(request.app[SEASON].screens.sizes())


@routes.get("/api/screens/{name}")
@described(ScreenTable, query=FORMAT_KEY)
async def screen(request: web.Request) -> web.Response:
    """A row for each of its targets, best first, as `metaserver screen` prints them."""
    season, name = request.app[SEASON], request.match_info["name"]
    stored = {target_id: season.summaries[target_id].screen_row for target_id in season.screens.require(name)}
    rows = best_first(row for row in stored.values() if row)
    if wanted_format(request) == "json":
        return json_reply(
            ScreenTable(name, rows, [target_id for target_id, row in stored.items() if not row])
        )
    return table_reply(request, [row.cells for row in rows], name)


@routes.post("/api/screens")
@described(ScreenReceipts, query={"name": "The screen's name."} | SERVER_KEY | REPLACE_KEY, files=True)
async def add_models(request: web.Request) -> web.Response:
    """Add models or archives to a screen, which may be new. No partner is asked for its targets."""
    season, name, kind = request.app[SEASON], request.query.get("name", "").strip(), upload_kind(request)
    check_target_id(name, "screen name")
    parsed = await season.parse(await uploaded_files(request), named_server(request))
    delivery = await season.screens.receive(name, parsed, "api", kind)
    if not delivery.paths:
        return nothing_usable(delivery.receipts)
    return json_reply(ScreenReceipts(name, list(delivery.paths), delivery.receipts))


@routes.post("/api/screens/{name}/ask")
@described(dict[str, list[str]], body=Asking)
async def ask_partners(request: web.Request) -> web.Response:
    """Send some of its targets' sequences, or all, to every enabled partner."""
    asking = Asking.model_validate_json(await request.read())
    targets = [asking.targets] if isinstance(asking.targets, str) else asking.targets
    asked = await request.app[SEASON].screens.ask_partners(request.match_info["name"], targets)
    return json_reply({"targets": asked})
