"""The daemon's screens: groups of targets, among which arriving files find their own by sequence."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from metaserver.errors import InputError, NotFound, StoreError
from metaserver.runtime.background import in_own_thread, uninterrupted
from metaserver.season.new_files import Upload
from metaserver.season.screen_index import Delivery, ScreenIndex
from metaserver.store.records import TargetRecord, check_target_id
from metaserver.structures.files import Receipt
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import ParsedFiles

if TYPE_CHECKING:
    from metaserver.season.season import Season

MOST_BUSY, LONGEST_PAUSE = 24, 3.0  # targets, and seconds before each further one


class Screens:
    def __init__(self, season: Season) -> None:
        self._season = season
        self._indexes: dict[str, ScreenIndex] = {}

    def sizes(self) -> dict[str, int]:
        """How many targets each screen has."""
        sizes: dict[str, int] = defaultdict(int)
        for record in self._season.records.values():
            sizes[record.screen] += 1
        return {name: size for name, size in sorted(sizes.items()) if name}

    def targets(self, screen: str, *, with_removed: bool = False) -> list[str]:
        records = self._season.records | (self._season.removed if with_removed else {})
        return [record.id for record in records.values() if screen and record.screen == screen]

    def require(self, screen: str) -> list[str]:
        if not (targets := self.targets(screen)):
            raise NotFound(f"there is no screen {screen!r}")
        return targets

    @uninterrupted
    async def receive(
        self,
        screen: str,
        parsed: ParsedFiles,
        source: str,
        upload: Upload | None = None,
        waiting: Sequence[ScoreFile] = (),
    ) -> Delivery:
        """Store each model in its target, which is made if need be. `waiting` were unclaimed before."""
        check_target_id(screen, "screen name")
        index, delivery = self._indexes.setdefault(screen, ScreenIndex(screen, self._season)), Delivery()
        async with index.lock:
            unknown = set(self.targets(screen, with_removed=True)) - index.files.keys()
            await in_own_thread(index.read, unknown)
            parts = await in_own_thread(index.split, parsed, waiting, delivery)
            for target_id, part in parts.items():
                paths = [
                    *(one.facts.file for one in part.predictions),
                    *(one.path for one in part.score_files),
                ]
                await self._let_scoring_catch_up()
                try:
                    record = TargetRecord(id=target_id, screen=screen, source=source, asks_partners=False)
                    await self._season.add_target(record)
                    delivery.receipts += await self._season.store(target_id, part, upload)
                    delivery.paths[target_id] = paths
                except NotFound as error:  # the operator has removed it
                    delivery.receipts += [Receipt(path, "", "set aside", str(error)) for path in paths]
                except (InputError, StoreError) as error:
                    delivery.failures[target_id] = error
                    delivery.unstored += paths
                    delivery.receipts += [Receipt(path, "", "refused", str(error)) for path in paths]
            await in_own_thread(index.read, delivery.paths)
        return delivery

    async def ask_partners(self, screen: str, target_ids: Sequence[str] | None = None) -> list[str]:
        """Let the partners have some of its targets, or all. Their models' sequences become the declared."""
        members = self.require(screen)
        if unknown := set(target_ids or ()) - set(members):
            raise NotFound(f"{screen} has no target {min(unknown)!r}")
        for target_id in (asked := list(members if target_ids is None else target_ids)):
            subunits = (await self._season.open(target_id)).pool.target.subunits
            await self._season.update_target(target_id, subunits=subunits, asks_partners=True)
        return asked

    async def _let_scoring_catch_up(self) -> None:
        """Each target that is being scored holds threads and open files. A stuck one only slows the rest."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_PAUSE):
                while sum(live.tasks.busy for live in self._season.loaded()) > MOST_BUSY:
                    await asyncio.sleep(LONGEST_PAUSE / 100)
