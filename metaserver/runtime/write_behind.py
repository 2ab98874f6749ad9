"""Changes that are kept in memory until the store has them, so that a full disk loses none."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Hashable
from copy import copy
from typing import Generic, TypeVar

from metaserver.errors import StoreError
from metaserver.runtime.background import in_own_thread, uninterrupted
from metaserver.runtime.holdups import Holdups

log = logging.getLogger(__name__)
Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class WriteBehind(Generic[Key, Value]):
    """`write` stores a batch in one transaction, off the event loop. `what` names the things it stores."""

    def __init__(self, what: str, write: Callable[[dict[Key, Value]], None], holdups: Holdups) -> None:
        self._work, self._write, self._holdups = f"Saving {what}", write, holdups
        self._waiting: dict[Key, Value] = {}
        self._being_written: dict[Key, Value] = {}
        self._turn = asyncio.Lock()
        self._is_failing = False

    def put(self, key: Key, value: Value) -> None:
        """The next `save` writes the value as it is then."""
        self._waiting[key] = value

    def get(self, key: Key) -> Value | None:
        """A value that isn't on disk yet."""
        return self._waiting.get(key, self._being_written.get(key))

    @uninterrupted
    async def save(self) -> None:
        """All that was put so far is on disk on return, or else StoreError is raised."""
        async with self._turn:
            if not self._waiting:
                return
            batch = self._being_written = self._waiting
            self._waiting = {}
            try:
                await in_own_thread(self._write, {key: copy(value) for key, value in batch.items()})
            except BaseException as error:
                self._waiting = batch | self._waiting
                if isinstance(error, StoreError):
                    self._note_failure(error)
                raise
            finally:
                self._being_written = {}
            self._is_failing = False
            self._holdups.clear(self._work)

    async def try_save(self) -> bool:
        """Whether all that was put so far is now on disk."""
        try:
            await self.save()
        except StoreError:
            return False
        return True

    def _note_failure(self, error: StoreError) -> None:
        if not self._is_failing:
            log.error("%s is held up: %s", self._work, error)
        self._is_failing = True
        self._holdups.report(self._work, error)
