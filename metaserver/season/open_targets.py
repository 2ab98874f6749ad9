"""Which targets are in memory: loading them, closing the idle ones, and reporting those that fail."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from metaserver.errors import StoreError, TargetRemapped
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.clock import monotonic
from metaserver.scoring.context import configured_context
from metaserver.season.live_target import LiveTarget
from metaserver.season.stored_pool import StoredPool
from metaserver.store.database import DamagedFile
from metaserver.store.layout import target_path
from metaserver.store.records import Summary, TargetRecord
from metaserver.store.target_file import TargetFile

if TYPE_CHECKING:
    from metaserver.season.season import Season

log = logging.getLogger(__name__)
MOST_OPEN = 32
IDLE_SECONDS = 600


class OpenTargets:
    def __init__(self, season: Season, on_summary: Callable[[str, Summary], Awaitable[None]]) -> None:
        self._season, self._holdups, self._on_summary = season, season.holdups, on_summary
        self.damaged: dict[str, str] = {}  # target id -> why its file can't be used
        self._stalled: set[str] = set()
        self._failing_plugins: set[str] = set()
        # A target stays loaded while anyone holds it, so that it never has two writers.
        self._loaded: WeakValueDictionary[str, LiveTarget] = WeakValueDictionary()
        self._recent: dict[LiveTarget, float] = {}  # when each was last used, oldest first
        self._opening: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open(self, target_id: str) -> LiveTarget:
        live = await self._loaded_target(target_id)
        self._recent.pop(live, None)
        self._recent[live] = monotonic()
        for stale in list(self._recent)[:-MOST_OPEN]:
            await self._release(stale)
        return live

    def loaded(self) -> list[LiveTarget]:
        return list(self._loaded.values())

    async def summarise(self, target_id: str) -> None:
        """Load a target just for that, so that none in use loses its place."""
        live = await self._loaded_target(target_id)
        if live not in self._recent:
            await live.tasks.finished()
            await _close_file(live)

    async def close_idle(self) -> None:
        """It also tries stalled scoring again, and reports what is held up."""
        self._report_failing_plugins()
        for live in self.loaded():
            if live.id in self._season.removed:
                await self._release(live)
                continue
            last_used = self._recent.get(live)
            self._report_stall(live)
            if isinstance(live.stalled, DamagedFile):
                self.note_damage(live.id, live.stalled)
                await self._release(live)
            elif live.stalled:
                self._recent.setdefault(live, monotonic())
                live.refresh()
            elif last_used is None or monotonic() - last_used > IDLE_SECONDS:
                await self._release(live)
            elif not self._season.records[live.id].is_open and not live.tasks.busy:
                await _close_file(live)

    def _report_failing_plugins(self) -> None:
        reasons = {
            f"Scoring by the plugin {plugin}": f"on {live.id}, {reason}"
            for live in self.loaded()
            for plugin, reason in live.plugin_failures.reasons().items()
        }
        for work in self._failing_plugins - reasons.keys():
            self._holdups.clear(work)
        for work, reason in reasons.items():
            self._holdups.report(work, reason)
        self._failing_plugins = set(reasons)

    def _report_stall(self, live: LiveTarget) -> None:
        work = f"Scoring {live.id}"
        if live.stalled and not isinstance(live.stalled, TargetRemapped):
            if not isinstance(live.stalled, DamagedFile):  # that holds up more than scoring
                self._holdups.report(work, live.stalled, live.id)
            if live.id not in self._stalled:
                log.error("%s: scoring is held up: %s", live.id, live.stalled)
                self._stalled.add(live.id)
        elif not live.stalled and not live.tasks.busy and live.id in self._stalled:
            log.info("%s: scoring has caught up", live.id)
            self._stalled.remove(live.id)
            self._holdups.clear(work)

    async def _release(self, live: LiveTarget) -> None:
        self._recent.pop(live, None)
        if not live.tasks.busy:
            await _close_file(live)

    async def _loaded_target(self, target_id: str) -> LiveTarget:
        self._season.record(target_id)
        async with self._opening[target_id]:
            return self._loaded.get(target_id) or await self._load(target_id)

    async def _load(self, target_id: str) -> LiveTarget:
        try:
            stored = await in_own_thread(self._read_stored, self._season.record(target_id))
        except StoreError as error:
            self.note_damage(target_id, error)
            raise
        self.damaged.pop(target_id, None)
        self._holdups.clear(f"All work on {target_id}")
        on_change = partial(self._season.events.publish, target_id)
        on_summary = partial(self._on_summary, target_id)
        live = self._loaded[target_id] = LiveTarget(stored, self._season.config, on_change, on_summary)
        live.refresh()
        return live

    def _read_stored(self, record: TargetRecord) -> StoredPool:
        file = TargetFile(target_path(self._season.config.data, record.id))
        with closing(file.database):
            stored = StoredPool(file, self._season.engine, self._season.config.limits)
            stored.families = configured_context(self._season.config).families
            if stored.record.id != record.id:
                raise StoreError(f"{file.database.path.name} holds target {stored.record.id!r}")
            if stored.record != record:  # a change was cut short, or the file comes from a backup
                stored.redeclare(record)
        return stored

    def note_damage(self, target_id: str, error: StoreError) -> None:
        if target_id not in self.damaged:
            log.error("Target %s is unavailable: %s", target_id, error)
            self._season.events.publish(target_id)
        self.damaged[target_id] = str(error)
        self._holdups.report(f"All work on {target_id}", error, target_id)


async def _close_file(live: LiveTarget) -> None:
    await in_own_thread(live.stored.file.database.close)
