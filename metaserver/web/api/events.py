"""Server-sent events: they say that something changed, and the reader asks for what it needs."""

from __future__ import annotations

import asyncio
import json
import random
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from metaserver.season.events import Changes
from metaserver.web.access import while_signed_in
from metaserver.web.keys import SEASON
from metaserver.web.openapi import described
from metaserver.web.revisions import REVISIONS, Revisions

routes = web.RouteTableDef()
HEARTBEAT = 15  # seconds; proxies drop a silent connection
HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def install(app: web.Application) -> None:
    app[REVISIONS] = Revisions()
    app.cleanup_ctx.append(_count_revisions)
    app.cleanup_ctx.append(_follow_holdups)
    app.on_shutdown.append(_end_streams)


@routes.get("/api/events", allow_head=False)
@described("text/event-stream", query={"target": "Only this target's changes."})
async def events(request: web.Request) -> web.StreamResponse:
    """A stream of `{"revision", "targets"}`: at once, after each change, and every 15 seconds."""
    target_id, revisions = request.query.get("target") or None, request.app[REVISIONS]
    if target_id:
        request.app[SEASON].record(target_id)
    reply = web.StreamResponse(headers=HEADERS)
    this = asyncio.current_task()
    assert this
    revisions.streams.add(this)
    this.add_done_callback(revisions.streams.discard)
    with (
        suppress(ConnectionError),
        while_signed_in(request),
        revisions.announcements.subscribe(target_id) as changes,
    ):
        await reply.prepare(request)
        changed: set[str] = set()
        while True:
            news = {"revision": revisions.announced(target_id), "targets": sorted(changed)}
            await reply.write(f"data: {json.dumps(news)}\n\n".encode())
            changed = await _next_or_nothing(changes)
            await asyncio.sleep(random.uniform(0, revisions.crowd_seconds))
    return reply


async def _next_or_nothing(changes: Changes) -> set[str]:
    with suppress(TimeoutError):
        async with asyncio.timeout(HEARTBEAT):
            return await changes.next()
    return set()


async def _count_revisions(app: web.Application) -> AsyncIterator[None]:
    async with app[REVISIONS].following(app[SEASON].events):
        yield


async def _follow_holdups(app: web.Application) -> AsyncIterator[None]:
    """Every page shows them."""
    season, shown = app[SEASON], set[str]()

    async def look() -> None:
        nonlocal shown
        if (overdue := {holdup.what for holdup in season.holdups.overdue()}) != shown:
            shown = overdue
            app[REVISIONS].all_pages_changed(season.records)

    poller = season.scheduler.every("Showing hold-ups", 1, look)
    yield
    await poller.stop()


async def _end_streams(app: web.Application) -> None:
    for stream in app[REVISIONS].streams:
        stream.cancel()
