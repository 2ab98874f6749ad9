"""What it takes to run any partner: its plugin, its tools, its health and its calls in flight."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Coroutine
from datetime import datetime
from typing import Any, TypeVar

from metaserver.collection.connection import Connection
from metaserver.collection.deliveries import Deliveries
from metaserver.collection.job_cache import JobCache
from metaserver.contract.failures import TryLater
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.clock import now
from metaserver.season.season import Season

Result = TypeVar("Result")
GRACE = 1.2  # seconds that calls in flight get to finish when the runner stops


class PartnerRunner:
    def __init__(self, connection: Connection, season: Season, cache: JobCache) -> None:
        self.connection, self.season, self.cache = connection, season, cache
        self.name = connection.setup.name
        self.settings = connection.setup.settings
        self.name_of_work = f"Collecting from {self.name}"
        backoff = Backoff(self.settings.backoff, self.settings.max_backoff)
        self.health = cache.stored_health(self.name, f"partner {self.name}", backoff)
        self.deliveries = Deliveries(season, self.name)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._connections = {connection}
        self._stopping = False
        self.open_calls: dict[str, datetime] = {}  # since when each has been going on

    def try_again(self) -> None:
        """End every wait that a failure has caused."""
        self.health.try_again()

    def reconnect(self, connection: Connection) -> None:
        if connection is not self.connection:
            self._launch(self._retire(self.connection, set(self._tasks)))
        self.connection, self.settings = connection, connection.setup.settings
        self._connections.add(connection)
        self.health.backoff = Backoff(self.settings.backoff, self.settings.max_backoff)
        self.try_again()

    async def stop(self) -> None:
        self._stopping = True
        self.season.holdups.clear(self.name_of_work)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=GRACE)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.2)
        await asyncio.gather(*(connection.aclose() for connection in self._connections))

    async def _retire(self, connection: Connection, calls_in_flight: set[asyncio.Task[Any]]) -> None:
        if calls_in_flight:
            await asyncio.wait(calls_in_flight)
        await connection.aclose()
        self._connections.discard(connection)

    def _launch(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _in_time(self, call: Awaitable[Result], work: str, target_id: str | None = None) -> Result:
        limit = self.settings.call_timeout
        why = f"the call hasn't ended yet, and may take up to call_timeout ({limit:g} s)"
        self.season.holdups.report(work, why, target_id)
        self.open_calls[work] = now()
        try:
            async with asyncio.timeout(limit):
                return await call
        except TimeoutError:
            raise TryLater(f"no answer within call_timeout ({limit:g} s)") from None
        finally:
            self.open_calls.pop(work, None)
            self.season.holdups.clear(work)

    @property
    def _server(self) -> str | None:
        return None if self.settings.many_servers else self.name
