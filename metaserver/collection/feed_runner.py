"""Runs a partner that brings models unasked, such as the inbox."""

from __future__ import annotations

import time
from typing import cast

from metaserver.collection.partner_runner import PartnerRunner
from metaserver.contract.failures import CredentialsRefused, TryLater
from metaserver.contract.partner import Feed, Offer
from metaserver.errors import InputError, StoreError
from metaserver.store.records import TargetRecord
from metaserver.structures.model import Receipt


class FeedRunner(PartnerRunner):
    _due = 0.0

    def dispatch(self) -> None:
        if not self._tasks and self.health.is_ready and time.time() >= self._due:
            self._launch(self._sweep())

    async def _sweep(self) -> None:
        try:
            await self._called(cast(Feed, self.connection.partner).sweep(self._deliver))
        except (TryLater, CredentialsRefused) as error:
            self.health.failed(error, self.settings)
        except (Exception, SystemExit) as error:
            self.health.erred(error)
        self._due = time.time() + self.settings.poll_interval

    async def _deliver(self, offer: Offer) -> list[Receipt]:
        try:
            await self.season.add_target(TargetRecord(id=offer.target_id, source=self.name))
            return await self._store(offer.target_id, offer.files)
        except (InputError, StoreError) as error:
            self.health.erred(f"{offer.target_id}: {error}")
            raise
