"""Counts what each client has done in the last minute."""

from __future__ import annotations

import time
from collections.abc import Hashable
from ipaddress import IPv6Address

from aiohttp import web

from metaserver.runtime.lru import LruDict
from metaserver.web.origins import as_address

WINDOW_SECONDS = 60
MOST_CLIENTS = 10_000


class ClientRateLimit:
    def __init__(self, actions: str) -> None:
        self.actions = actions  # as the refusal calls them
        self._recent: LruDict[Hashable, dict[Hashable, float]] = LruDict(MOST_CLIENTS)

    def check(self, request: web.Request, most: int) -> None:
        """Refuse a client that has done `most` things in the last minute."""
        if len(times := self._of(request)) >= most:
            seconds = int(min(times.values()) + WINDOW_SECONDS - time.monotonic()) + 1
            raise web.HTTPTooManyRequests(
                text=f"too many {self.actions}; try again in {seconds} s",
                headers={"Retry-After": str(seconds)},
            )

    def spend(self, request: web.Request, most: int, action: Hashable = None) -> None:
        """Count one more, or refuse it. The same `action` again is free."""
        action = object() if action is None else hash(action)
        if action not in self._of(request):
            self.check(request, most)
        self._of(request)[action] = time.monotonic()

    def _of(self, request: web.Request) -> dict[Hashable, float]:
        client, oldest = _client(request), time.monotonic() - WINDOW_SECONDS
        times = {action: when for action, when in self._recent.get(client, {}).items() if when > oldest}
        self._recent[client] = times
        return times


def _client(request: web.Request) -> Hashable:
    """One IPv6 subscriber has a whole /64 to choose from."""
    address = as_address(request.remote or "")
    return address.packed[:8] if isinstance(address, IPv6Address) else address
