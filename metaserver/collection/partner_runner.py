"""What it takes to run any partner: its plugin, its tools, its health and its calls in flight."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Coroutine, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from metaserver.collection.connection import Connection
from metaserver.collection.health import Health
from metaserver.collection.ledger import Ledger
from metaserver.contract.failures import JobRejected, TryLater, Unsuitable
from metaserver.contract.partner import Reply
from metaserver.contract.secrets import scrubbed_data
from metaserver.season.season import Season
from metaserver.structures.model import RawFile, Receipt

Result = TypeVar("Result")
GRACE = 1.2  # seconds that calls in flight get to finish when the runner stops


class PartnerRunner(ABC):
    def __init__(self, connection: Connection, season: Season, ledger: Ledger) -> None:
        self.connection, self.season, self.ledger = connection, season, ledger
        self.name = connection.setup.name
        self.settings = connection.setup.settings
        self.health = Health(f"partner {self.name}", ledger.health[self.name], ledger.note_health)
        self._tasks: set[asyncio.Task[None]] = set()
        self._connections = {connection}
        self._stopping = False

    @abstractmethod
    def dispatch(self) -> None:
        """Start the calls that are due. It never waits, so no partner can delay another."""

    def reconnect(self, connection: Connection) -> None:
        self.connection, self.settings = connection, connection.setup.settings
        self._connections.add(connection)
        self.health.try_again()

    async def stop(self) -> None:
        self._stopping = True
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=GRACE)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.2)
        for connection in self._connections:
            await connection.http.aclose()

    def _launch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _called(self, call: Awaitable[Result]) -> Result:
        """Wait for the plugin, but not for ever, and count its answer towards the partner's health."""
        started, limit = time.monotonic(), self.settings.call_timeout
        try:
            async with asyncio.timeout(limit):
                result = await call
        except TimeoutError:
            raise TryLater(f"no answer within call_timeout ({limit:g} s)") from None
        except JobRejected as error:
            if not isinstance(error, Unsuitable):  # a no is an answer too
                self.health.answered(time.monotonic() - started)
            raise
        if not isinstance(result, Reply) or result.contact:
            self.health.answered(time.monotonic() - started)
        return result

    async def _store(self, target_id: str, files: Sequence[RawFile]) -> list[Receipt]:
        clean = await asyncio.to_thread(_without_secrets, files)
        return await self.season.receive(target_id, clean, None if self.settings.many_servers else self.name)


def _without_secrets(files: Sequence[RawFile]) -> list[RawFile]:
    """An error page may quote the request, token and all."""
    return [
        replace(file, path=scrubbed_data(file.path), content=scrubbed_data(file.content)) for file in files
    ]
