"""How long to wait between requests."""

from __future__ import annotations

import asyncio
import time


class RateLimit:
    """Spaces requests evenly."""

    def __init__(self, per_minute: float | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next_request = 0.0
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        async with self._queue:
            while (left := self._next_request - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self._next_request = time.monotonic() + self._gap
