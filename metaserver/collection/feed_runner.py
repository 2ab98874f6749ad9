"""Runs a partner that brings models unasked, such as the inbox."""

from __future__ import annotations

import asyncio
import uuid
from contextlib import suppress
from pathlib import Path

from metaserver.collection.connection import Connection
from metaserver.collection.job_cache import JobCache
from metaserver.collection.partner_runner import GRACE, PartnerRunner
from metaserver.contract.failures import TryLater
from metaserver.contract.partner import Offer
from metaserver.errors import InputError, StoreError
from metaserver.runtime.background import in_own_thread
from metaserver.season.season import Season
from metaserver.store.records import TargetRecord
from metaserver.structures.files import Receipt

CHECK_INTERVAL = 30
# A feed that gives no versions may remember its deliveries in its folder. The id of its last one to each
# target is kept there too, and so is forgotten together with the rest.
LAST_DELIVERIES = ".delivered"


class FeedRunner(PartnerRunner):
    def __init__(self, connection: Connection, season: Season, cache: JobCache) -> None:
        super().__init__(connection, season, cache)
        every = season.scheduler.every
        self._poller = every(self.name_of_work, self.settings.poll_interval, self._sweep, self.health)
        self._checker = every(f"Checking what {self.name} delivered", CHECK_INTERVAL, self._check)
        self._complete: set[str] = set()  # targets whose files hold all that the feed remembers delivering
        self._incomplete: set[str] = set()

    def try_again(self) -> None:
        super().try_again()
        self._poller.interval = self.settings.poll_interval
        self._poller.run_soon()

    async def stop(self) -> None:
        await asyncio.gather(self._checker.stop(), self._poller.stop(GRACE), super().stop())

    async def _sweep(self) -> None:
        await self._launch(self._in_time(self.connection.sweep(self._deliver), f"A sweep of {self.name}"))

    async def _deliver(self, offer: Offer) -> list[Receipt]:
        if self._stopping:
            raise TryLater("the partner is being stopped")
        return await self._launch(self._take(offer))

    async def _take(self, offer: Offer) -> list[Receipt]:
        target_id, delivery = offer.target_id, uuid.uuid4().hex
        try:
            if offer.versions:
                return await self.deliveries.store_folder(
                    target_id, offer.files, self._server, offer.versions
                )
            if target_id not in self.season.records:
                await self.season.add_target(TargetRecord(id=target_id, source=self.name))
            is_complete = await self._check_target(target_id)
            receipts = await self.deliveries.store(target_id, offer.files, self._server, {delivery: ""})
        except (InputError, StoreError) as error:
            self.health.erred(f"{target_id}: {error}")
            raise
        if is_complete:
            with suppress(OSError):
                await in_own_thread(_write, self._last_delivery(target_id), delivery)
        return receipts

    async def _check(self) -> None:
        folder = self.connection.folder / LAST_DELIVERIES
        delivered_to = await in_own_thread(lambda: {file.name for file in folder.glob("*")})
        for target_id in sorted((delivered_to | self._incomplete) & self.season.records.keys()):
            with suppress(StoreError):  # it is checked once its file can be read
                await self._check_target(target_id)

    async def _check_target(self, target_id: str) -> bool:
        """Whether nothing is lost. If something is, only the operator can make the feed forget."""
        work = f"Collecting {target_id} again from {self.name}"
        if target_id not in self._complete:
            last = await in_own_thread(_read, self._last_delivery(target_id))
            if last and last not in await self.deliveries.collected(target_id):
                advice = f"clear {self.connection.folder} and restart, so that the feed delivers them again"
                self.season.holdups.report(work, f"the target's file lacks some models; {advice}", target_id)
                self._incomplete.add(target_id)
                return False
            self.season.holdups.clear(work)
            self._incomplete.discard(target_id)
            self._complete.add(target_id)
        return True

    def _last_delivery(self, target_id: str) -> Path:
        return self.connection.folder / LAST_DELIVERIES / target_id


def _read(file: Path) -> str | None:
    return file.read_text() if file.exists() else None


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
