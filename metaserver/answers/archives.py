"""Fetches the archive of a QA query into a pool of its own."""

from __future__ import annotations

import asyncio
import hashlib
import shutil
from collections.abc import Sequence
from contextlib import aclosing
from io import BufferedIOBase
from itertools import count
from typing import Any, cast

from metaserver.config.queries import QueriesSection
from metaserver.export.qa import file_name
from metaserver.net.errors import Unavailable
from metaserver.net.http import HttpClient, HttpSettings
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.clock import now
from metaserver.season.season import Season
from metaserver.store.layout import UPLOADS
from metaserver.store.outbox import OutboxStore
from metaserver.store.queries import Query
from metaserver.structures.files import RawFile, Receipt

ARCHIVE_NAME = "models.tar.gz"  # its real format shows in its first bytes


def archive_client(queries: QueriesSection) -> HttpClient:
    return HttpClient(
        HttpSettings(
            allowed_hosts=queries.download_hosts, max_download_mb=queries.max_download_mb, proxy=queries.proxy
        )
    )


def unused_pool(season: Season, store: OutboxStore, target_id: str) -> str:
    """T1234-QA, then T1234-QA2. An empty one that no query has was left by a crash, and is reused."""
    taken = {pool for query in store.queries.values() for pool in (query.pool, query.next_pool)} | {
        record.id
        for record in season.records.values()
        if record.asks_partners or season.summaries[record.id].models
    }
    taken |= season.removed.keys()
    names = (f"{target_id}-QA{number if number > 1 else ''}" for number in count(1))
    return next(name for name in names if name not in taken)


class Archives:
    def __init__(self, season: Season, store: OutboxStore) -> None:
        self.season, self.store = season, store
        self._downloads = asyncio.Semaphore(2)

    async def fetch(self, query: Query) -> None:
        config = self.season.config
        folder = config.data / UPLOADS / query.id
        try:
            async with self._downloads, aclosing(archive_client(config.queries)) as http:
                response = await http.request("GET", query.archive or "", save_in=folder)
            await self._store(query, response.as_file(ARCHIVE_NAME))
        finally:
            await in_own_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _store(self, query: Query, archive: RawFile) -> None:
        """An archive that has changed since it was last fetched gets a new pool, and a new answer."""
        digest = await in_own_thread(_digest, archive)
        if query.members and digest == query.archive_digest:
            await self._change(query, fetched=now(), fetched_for=query.repeats)
            return
        pool = await self._pool_for_correction(query) if query.members else query.pool
        members = _members(await self.season.receive(pool, [archive]))
        progress = self.store.queries[query.id].progress
        await self._change(
            query,
            pool=pool,
            next_pool=None,
            members=members,
            archive_digest=digest,
            fetched=now(),
            fetched_for=query.repeats,
            progress=progress.model_copy(update={"answered": None, "final_for": None, "parts": {}}),
        )

    async def _pool_for_correction(self, query: Query) -> str:
        """The query keeps its pool until the new archive has proved usable."""
        pool = query.next_pool or unused_pool(self.season, self.store, query.target)
        await self._change(query, next_pool=pool)
        changes = {"id": pool, "state": "collecting", "created": now()}
        await self.season.add_target(self.season.record(query.pool).model_copy(update=changes))
        return pool

    async def _change(self, query: Query, **changes: Any) -> None:
        """The query may have been repeated meanwhile."""
        await self.store.record(self.store.queries[query.id].model_copy(update=changes))


def _digest(archive: RawFile) -> str:
    with archive.open() as stream:
        return hashlib.file_digest(cast(BufferedIOBase, stream), "sha256").hexdigest()


def _members(receipts: Sequence[Receipt]) -> dict[str, str]:
    """All the archive's members, as `qa_text` takes them."""
    # An archive that is cut short has a receipt of its own, beside those of its first members.
    whole = [each.detail for each in receipts if each.path == ARCHIVE_NAME and each.status == "refused"]
    if whole or not any(receipt.status in ("accepted", "duplicate") for receipt in receipts):
        raise Unavailable(f"the archive can't be used: {(whole or [receipts[0].detail])[0]}")
    names = sorted({file_name(receipt.path) for receipt in receipts})
    originals = {
        file_name(receipt.path): file_name(receipt.duplicate_of)
        for receipt in receipts
        if receipt.duplicate_of
    }
    return {name: originals.get(name, name) for name in names if not name.startswith(".")}
