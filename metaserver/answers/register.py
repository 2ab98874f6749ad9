"""Every query, letter and alert: in memory, and written through to the store."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from metaserver.errors import StoreError
from metaserver.runtime.background import in_own_thread
from metaserver.store.outbox import Alert, Letter, OutboxStore, Record
from metaserver.store.queries import Query


class Register:
    def __init__(self, store: OutboxStore) -> None:
        self._store = store
        self.queries: dict[str, Query] = {}
        self.letters: dict[str, Letter] = {}
        self.alerts: dict[str, Alert] = {}
        self._queued: dict[str, Letter] = {}
        self._answers: defaultdict[str, dict[str, Letter]] = defaultdict(dict)  # by query
        self._unsaved: dict[tuple[type, str], Record] = {}
        self._unsaved_contents: dict[str, bytes] = {}
        self._writing = asyncio.Lock()

    async def load(self) -> None:
        for record in await in_own_thread(self._store.load):
            self._remember(record)

    async def record(self, *records: Record, contents: Mapping[str, bytes] | None = None) -> None:
        """Save changes together. On a full disk they wait in memory, and answers still go out, once."""
        for record in records:
            self._remember(record)
            self._unsaved[type(record), record.id] = record
        self._unsaved_contents.update(contents or {})
        with suppress(StoreError):
            await self.save()

    async def save(self) -> None:
        """Everything recorded so far is on disk on return, or else StoreError is raised."""
        async with self._writing:
            records, contents = dict(self._unsaved), dict(self._unsaved_contents)
            if not records:
                return
            await in_own_thread(self._store.save, records.values(), contents)
            self._unsaved = {key: each for key, each in self._unsaved.items() if records.get(key) is not each}
            for letter_id in contents:
                del self._unsaved_contents[letter_id]

    async def content(self, letter: Letter) -> bytes:
        """It is saved first, or a restart would know nothing of a letter that has left, and answer again."""
        if content := self._unsaved_contents.get(letter.id):
            with suppress(StoreError):
                await self.save()
            return content
        return await in_own_thread(self._store.content, letter.id)

    def queued(self) -> list[Letter]:
        return list(self._queued.values())

    def answers_to(self, query: Query) -> list[Letter]:
        """Oldest first."""
        return list(self._answers[query.id].values())

    def undelivered(self, query: Query) -> list[Letter]:
        """The mails of its answer that didn't arrive, and that no newer one replaces."""
        newest = {letter.part: letter for letter in self.answers_to(query)}
        return [letter for letter in newest.values() if letter.state in ("failed", "bounced", "expired")]

    def _remember(self, record: Record) -> None:
        if isinstance(record, Query):
            self.queries[record.id] = record
        elif isinstance(record, Letter):
            self.letters[record.id] = self._queued[record.id] = record
            if record.state != "queued":
                del self._queued[record.id]
            if record.kind == "answer" and record.query:
                self._answers[record.query][record.id] = record
        else:
            self.alerts[record.id] = record
