"""Tells listeners which targets have changed."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Changes:
    """Changes merge while a listener is busy, so a slow one builds up no backlog."""

    def __init__(self, target_id: str | None) -> None:
        self._only = target_id
        self._changed: set[str] = set()
        self._woken = asyncio.Event()

    def add(self, target_id: str) -> None:
        if self._only in (None, target_id):
            self._changed.add(target_id)
            self._woken.set()

    async def next(self) -> set[str]:
        """Wait for the ids of the targets that have changed since the last call."""
        await self._woken.wait()
        self._woken.clear()
        changed, self._changed = self._changed, set()
        return changed


class Events:
    def __init__(self) -> None:
        self._listeners: set[Changes] = set()

    def publish(self, target_id: str) -> None:
        for listener in self._listeners:
            listener.add(target_id)

    @contextmanager
    def subscribe(self, target_id: str | None = None) -> Iterator[Changes]:
        """Listen to one target, or to all."""
        changes = Changes(target_id)
        self._listeners.add(changes)
        try:
            yield changes
        finally:
            self._listeners.remove(changes)
