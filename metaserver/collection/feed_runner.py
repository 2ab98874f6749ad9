"""Runs a partner that brings models unasked, such as the inbox."""

from __future__ import annotations

from typing import cast

from metaserver.collection.connection import Connection
from metaserver.collection.job_cache import JobCache
from metaserver.collection.partner_runner import GRACE, PartnerRunner
from metaserver.contract.partner import Feed, Offer
from metaserver.errors import InputError, StoreError
from metaserver.season.season import Season
from metaserver.store.records import TargetRecord
from metaserver.structures.model import Receipt


class FeedRunner(PartnerRunner):
    def __init__(self, connection: Connection, season: Season, cache: JobCache) -> None:
        super().__init__(connection, season, cache)
        self._poller = season.scheduler.every(
            self.work, self.settings.poll_interval, self._sweep, self.health
        )

    def try_again(self) -> None:
        super().try_again()
        self._poller.interval = self.settings.poll_interval
        self._poller.run_soon()

    async def stop(self) -> None:
        await self._poller.stop(GRACE)
        await super().stop()

    async def _sweep(self) -> None:
        await self._in_time(cast(Feed, self.connection.partner).sweep(self._deliver))

    async def _deliver(self, offer: Offer) -> list[Receipt]:
        try:
            await self.season.add_target(TargetRecord(id=offer.target_id, source=self.name))
            return await self._store(offer.target_id, offer.files)
        except (InputError, StoreError) as error:
            self.health.erred(f"{offer.target_id}: {error}")
            raise
