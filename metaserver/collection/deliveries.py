"""Stores what a partner brings, and notes that in the target's own file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from metaserver.collection.delivered_files import ready_to_store
from metaserver.collection.screen_deliveries import ScreenDeliveries, without_job_input
from metaserver.runtime.background import in_own_thread
from metaserver.season.season import Season
from metaserver.store.collected import add_collected, read_collected
from metaserver.store.layout import target_path
from metaserver.store.records import TargetRecord, check_target_id
from metaserver.structures.files import RawFile, Receipt


class Deliveries:
    def __init__(self, season: Season, partner: str) -> None:
        self._season, self._partner = season, partner
        self._screens = ScreenDeliveries(season, partner)

    async def store(
        self, target_id: str, files: Sequence[RawFile], server: str | None, versions: Mapping[str, str]
    ) -> list[Receipt]:
        """The note comes last: after a crash in between, the files come again and are duplicates."""
        receipts = await self._season.receive(target_id, await in_own_thread(ready_to_store, files), server)
        await self._note(target_id, versions)
        return receipts

    async def store_folder(
        self, name: str, files: Sequence[RawFile], server: str | None, versions: Mapping[str, str]
    ) -> list[Receipt]:
        """Under a name that may be a target's or a screen's, and may be new."""
        check_target_id(name)
        screen = self._screens.screen_called(name)
        if not screen and name in self._season.summaries:
            await self._season.open(name)  # fails before any reading if it is damaged or removed
        parsed = await self._season.parse(await in_own_thread(ready_to_store, files), server)
        if screen or await self._screens.reveals_screen(name, parsed):
            return await self._screens.store(screen or name, parsed, versions)
        if name not in self._season.records:
            await self._season.add_target(TargetRecord(id=name, source=self._partner))
        receipts = await self._season.store(name, without_job_input(parsed))
        await self._note(name, versions)
        return receipts

    async def collected(self, target_id: str) -> dict[str, str]:
        """The `versions` of all that the target's file holds from this partner."""
        if screen := self._screens.screen_called(target_id):
            return await self._screens.collected(screen)
        if target_id not in self._season.summaries:
            return {}
        file = target_path(self._season.config.data, target_id)
        return await in_own_thread(read_collected, file, self._partner)

    async def _note(self, target_id: str, versions: Mapping[str, str]) -> None:
        live = await self._season.open(target_id)
        await in_own_thread(add_collected, live.stored.file.database, self._partner, versions)
