"""Numbers the changes to each target, and tells viewers of them at a pace that they can follow."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from metaserver.runtime.cache import ResultCache
from metaserver.season.events import Changes, Events
from metaserver.web import access
from metaserver.web.replies import html_reply

SHORTEST_ROUND = 0.3  # seconds between announcements
SECONDS_PER_VIEWER = 0.005  # a crowd is told less often and in turns, as each viewer then asks for its page
LONGEST_REUSE = 10  # seconds; it bounds the age of whatever changes without an event


class Revisions:
    """The target id None stands for the whole season."""

    def __init__(self) -> None:
        # From the clock, so that a page served before a restart counts as older than any after it.
        self._first = self._last = time.time_ns() // 1000
        self._data: dict[str | None, int] = {}
        self._pages: dict[str | None, int] = {}
        self._announced: dict[str | None, int] = {}
        self._unannounced = Changes(None)
        self.announcements = Events()
        self.streams: set[asyncio.Task[object]] = set()

    @property
    def crowd_seconds(self) -> float:
        return SECONDS_PER_VIEWER * len(self.streams)

    def of_data(self, target_id: str | None) -> int:
        return self._data.get(target_id, self._first)

    def of_pages(self, target_id: str | None) -> int:
        """It also moves when a late part of a page is ready."""
        return self._pages.get(target_id, self._first)

    def announced(self, target_id: str | None) -> int:
        return self._announced.get(target_id, self._first)

    def page_changed(self, target_id: str) -> None:
        self._last += 1
        self._pages[target_id] = self._last
        self._unannounced.add(target_id)

    def all_pages_changed(self, target_ids: Iterable[str]) -> None:
        for target_id in target_ids:
            self.page_changed(target_id)
        self._pages[None] = self._last = self._last + 1

    @asynccontextmanager
    async def following(self, events: Events) -> AsyncIterator[None]:
        with events.subscribe() as changes:
            tasks = [asyncio.create_task(self._count(changes)), asyncio.create_task(self._announce())]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()

    async def _count(self, changes: Changes) -> None:
        while True:
            for target_id in await changes.next():
                self.page_changed(target_id)
                self._data[target_id] = self._pages[None] = self._last

    async def _announce(self) -> None:
        while True:
            for target_id in await self._unannounced.next():
                self._announced |= {target_id: self.of_pages(target_id), None: self.of_pages(None)}
                self.announcements.publish(target_id)
            await asyncio.sleep(max(SHORTEST_ROUND, self.crowd_seconds))


REVISIONS = web.AppKey("revisions", Revisions)


def epoch() -> int:
    return int(time.monotonic() // LONGEST_REUSE)


async def cached_page(
    request: web.Request, cache: ResultCache, target_id: str | None, draw: Callable[[int], Awaitable[str]]
) -> web.Response:
    """A page is drawn once for each revision. A viewer who names one takes any that is at least as new.

    Whoever joins a crowd may get the page that it has just been given, and hears of the rest as it does.
    """
    revisions, now = request.app[REVISIONS], time.monotonic()
    revision, named = revisions.of_pages(target_id), request.headers.get("X-Revision", "")

    def accepts(earlier: tuple[int, float]) -> bool:
        its_revision, age = earlier[0], now - earlier[1]
        if age > LONGEST_REUSE:
            return False
        if named.isdecimal() and len(named) < 20:
            return its_revision >= int(named)
        return its_revision == revision or age < revisions.crowd_seconds

    async def encoded() -> bytes:
        return (await draw(revision)).encode()

    key = request.path_qs, access.is_signed_in(request)
    return html_reply(await cache.result(key, (revision, now), encoded, accepts))
