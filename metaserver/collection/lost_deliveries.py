"""Finds the jobs whose models a target's file lacks, as after it was restored from a backup."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from metaserver.errors import StoreError
from metaserver.runtime.background import in_own_thread
from metaserver.season.season import Season
from metaserver.store.collected import read_collected
from metaserver.store.jobs import JobRecord
from metaserver.store.layout import target_path


class LostDeliveries:
    def __init__(
        self, season: Season, jobs_of: Callable[[str], list[JobRecord]], on_loss: Callable[[JobRecord], None]
    ) -> None:
        self._season, self._jobs_of, self._on_loss = season, jobs_of, on_loss
        self.unchecked: set[str] = set()  # targets whose files may have been replaced

    async def check(self) -> None:
        for target_id in list(self.unchecked):
            with suppress(StoreError):  # it is checked once its file can be read
                await self._check_target(target_id)
                self.unchecked.discard(target_id)
        self.unchecked |= self._season.damaged.keys()

    async def _check_target(self, target_id: str) -> None:
        # Listed before the file is read, since a job may deliver more meanwhile.
        expected = [(job, set(job.deliveries)) for job in self._jobs_of(target_id) if job.deliveries]
        if not expected:
            return
        stored = await in_own_thread(read_collected, target_path(self._season.config.data, target_id))
        for job, deliveries in expected:
            is_current = target_id in self._season.records and job in self._jobs_of(target_id)
            if is_current and not deliveries.issubset(stored):
                self._on_loss(job)
