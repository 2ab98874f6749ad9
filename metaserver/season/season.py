"""All targets in a data folder. Pages, API, partners and mail all come in through here."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

from metaserver.config.root import Config
from metaserver.errors import Conflict, NotFound, StoreError
from metaserver.runtime.background import CoalescingTasks, in_own_thread, uninterrupted
from metaserver.runtime.clock import now
from metaserver.runtime.scheduler import Poller, Scheduler
from metaserver.scoring.engine import Engine
from metaserver.season.events import Events
from metaserver.season.live_target import LiveTarget
from metaserver.season.new_files import Upload
from metaserver.season.open_targets import OpenTargets
from metaserver.season.regrouping import LONGEST_SERVER_NAME, Regrouping
from metaserver.season.screens import Screens
from metaserver.season.summary import context_digest
from metaserver.store.catalogue import Catalogue
from metaserver.store.database import DamagedFile
from metaserver.store.layout import TARGETS, target_path, target_paths
from metaserver.store.records import TARGET_ID, Summary, TargetRecord, check_target_id
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.reading import ParsedFiles, find_predictions
from metaserver.wording import printable

log = logging.getLogger(__name__)
IDLE_CHECK_INTERVAL = 2
CLOSING_SECONDS = 0.7


class Season:
    def __init__(self, config: Config, engine: Engine, scheduler: Scheduler) -> None:
        self.scheduler, self.holdups = scheduler, scheduler.holdups
        self.config, self.engine, self.registry = config, engine, engine.registry
        self.catalogue = Catalogue(config.data)
        self.events, self.screens = Events(), Screens(self)
        self.records: dict[str, TargetRecord] = {}
        self.removed: dict[str, TargetRecord] = {}  # those are not among the records
        self.summaries: dict[str, Summary] = {}
        self._open = OpenTargets(self, self._save_summary)
        self.open, self.loaded, self.damaged = self._open.open, self._open.loaded, self._open.damaged
        self.upgraded: datetime | None = None  # see `Catalogue.upgraded`
        self._declaring: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks = CoalescingTasks()
        self._closing_idle: Poller | None = None

    async def start(self) -> None:
        await in_own_thread(self._read_catalogue)
        self.upgraded = await in_own_thread(self.catalogue.upgraded)
        self._tasks.request("resume", self._resume)
        self._closing_idle = self.scheduler.every(
            "Closing idle targets", IDLE_CHECK_INTERVAL, self._open.close_idle
        )

    async def stop(self) -> None:
        """A long write is not waited for: no one has been told of it, and the next start undoes it."""
        if self._closing_idle:
            await self._closing_idle.stop()
        self._tasks.cancel()
        for live in self.loaded():
            live.tasks.cancel()
        databases = [self.catalogue.database, *(live.stored.file.database for live in self.loaded())]
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_SECONDS):
                await asyncio.gather(*(in_own_thread(database.close) for database in databases))

    def record(self, target_id: str) -> TargetRecord:
        if target_id in self.removed:
            raise NotFound(f"{target_id} was removed; restore it to use it again")
        if target_id not in self.records:
            raise NotFound(f"there is no target {target_id!r}")
        return self.records[target_id]

    @uninterrupted
    async def add_target(self, record: TargetRecord) -> bool:
        """Returns whether it is new. The same target again is no error, since senders repeat themselves."""
        check_target_id(record.id)
        async with self._declaring[record.id.lower()]:
            everyone = [*self.records.values(), *self.removed.values()]
            known = next((each for each in everyone if each.id.lower() == record.id.lower()), None)
            if known is None:
                await in_own_thread(self._create, record)
                self._announce(record)
                return True
        if known.id != record.id:
            raise Conflict(f"target {known.id} exists, and ids may not differ by case alone")
        self.record(record.id)  # only the operator brings back one that was removed
        if record.id in self.damaged and not target_path(self.config.data, record.id).exists():
            await in_own_thread(self._create, known)  # there was no backup, so it starts afresh
            await self.open(record.id)
        if record.subunits and not known.subunits:
            declared = record.model_dump(include={"subunits", "given_sequence", "given_stoichiometry"})
            await self.update_target(record.id, **declared)
        elif contradicts(record, known):
            raise Conflict(f"target {record.id} exists with another sequence or stoichiometry")
        return False

    @uninterrupted
    async def update_target(self, target_id: str, **changes: Any) -> TargetRecord:
        """Change fields of the record. With new `subunits`, its models are mapped again."""
        live = await self.open(target_id)
        async with self._declaring[target_id.lower()]:
            record = TargetRecord.model_validate(
                self.record(target_id).model_dump() | changes | {"id": target_id}
            )
            if record != self.records[target_id] or record != live.stored.record:
                earlier = live.pool
                await in_own_thread(live.stored.redeclare, record)
                if live.pool is not earlier:  # the former leader must not stand until the new one is known
                    self.summaries[target_id] = Summary(
                        subunits=live.pool.target.subunits, models=len(live.pool.names)
                    )
                live.refresh()
                await in_own_thread(self.catalogue.save_record, record)
                self._announce(record)
        return record

    @uninterrupted
    async def remove(self, target_id: str) -> None:
        """Take a target off the board. Its file stays, and is backed up, so that it can be restored."""
        async with self._declaring[target_id.lower()]:
            await self._save_removal(self.record(target_id).model_copy(update={"removed": now()}))
        self.damaged.pop(target_id, None)
        self.holdups.clear_target(target_id)

    @uninterrupted
    async def restore(self, target_id: str) -> None:
        async with self._declaring[target_id.lower()]:
            if target_id not in self.removed:
                raise NotFound(f"there is no removed target {target_id!r}")
            await self._save_removal(self.removed[target_id].model_copy(update={"removed": None}))
        with suppress(StoreError):  # the board says so
            await self.open(target_id)

    @uninterrupted
    async def regroup(self, target_id: str, regrouping: Regrouping | None) -> None:
        """Say whose some models are, or with None undo all that was said."""
        live = await self.open(target_id)
        await in_own_thread(live.stored.regroup, regrouping)
        self._changed(live)

    @uninterrupted
    async def receive(
        self,
        target_id: str,
        files: Iterable[RawFile],
        server: str | None = None,
        upload: Upload | None = None,
    ) -> list[Receipt]:
        """Take in models, archives or a predictor's folder. They are on disk on return; scoring follows.

        From a partner, new content at a known path is a revision. A user's `upload` says whether it is.
        """
        await self.open(target_id)
        return await self.store(target_id, await self.parse(files, server), upload)

    async def parse(self, files: Iterable[RawFile], server: str | None = None) -> ParsedFiles:
        return await in_own_thread(
            find_predictions,
            files,
            server and printable(server[:LONGEST_SERVER_NAME]),
            predictors=self.engine.registry.known_predictors,
            limits=self.config.limits,
        )

    @uninterrupted
    async def store(self, target_id: str, found: ParsedFiles, upload: Upload | None = None) -> list[Receipt]:
        """The second half of `receive`."""
        live = await self.open(target_id)
        lacks_sequence = found.sequences and not self.record(target_id).subunits
        if lacks_sequence and await in_own_thread(live.stored.fits, found.sequences):
            await self.update_target(target_id, subunits=found.sequences)
        try:
            receipts = await in_own_thread(live.stored.receive, found, upload)
        except DamagedFile as error:
            self._open.note_damage(target_id, error)
            raise
        self._changed(live)
        return receipts

    @uninterrupted
    async def exclude(self, target_id: str, number: int, excluded: bool = True) -> None:
        """Take a model out of the ranking and the jury, or put it back. It stays stored."""
        live = await self.open(target_id)
        await in_own_thread(live.stored.exclude, number, excluded)
        self._changed(live)

    def reconfigure(self, config: Config) -> None:
        """Rank by new settings, or by the same ones after a profile or a track record has changed."""
        self.config = config
        for live in self.loaded():
            live.reconfigure(config)
            self.events.publish(live.id)
        self._tasks.request(Summary, self._update_summaries)

    def _read_catalogue(self) -> None:
        (self.config.data / TARGETS).mkdir(parents=True, exist_ok=True)
        for record, summary in self.catalogue.targets():
            self._index(record)
            self.summaries[record.id] = summary or Summary()
        for path in target_paths(self.config.data):
            if path.stem not in self.summaries:
                self._index_file(TargetFile(path))

    def _index_file(self, file: TargetFile) -> None:
        """Index a target file that the catalogue lacks, such as a colleague's."""
        try:
            record, path = file.record(), file.database.path
            if target_path(self.config.data, record.id) != path or not TARGET_ID.fullmatch(record.id):
                raise StoreError(f"{path.name} holds target {record.id!r} and must be named after it")
            self.catalogue.save_record(record)
            self._index(record)
        except StoreError as error:
            log.warning("Skipped a file in targets/: %s", error)
        finally:
            file.database.close()

    def _create(self, record: TargetRecord) -> None:
        TargetFile.create(target_path(self.config.data, record.id), record)
        self.catalogue.save_record(record)

    async def _save_removal(self, record: TargetRecord) -> None:
        """Save a record that has been removed or restored, even if the target's own file is damaged."""
        await in_own_thread(self.catalogue.save_record, record)
        self._announce(record)
        file = TargetFile(target_path(self.config.data, record.id))
        with suppress(StoreError), closing(file.database):
            await in_own_thread(file.save_record, record)

    def _index(self, record: TargetRecord) -> None:
        (self.records if record.removed else self.removed).pop(record.id, None)
        (self.removed if record.removed else self.records)[record.id] = record
        self.summaries.setdefault(record.id, Summary())

    def _announce(self, record: TargetRecord) -> None:
        self._index(record)
        self.events.publish(record.id)

    def _changed(self, live: LiveTarget) -> None:
        live.refresh()
        self.events.publish(live.id)

    async def _save_summary(self, target_id: str, summary: Summary) -> None:
        if summary != self.summaries[target_id]:
            await in_own_thread(self.catalogue.save_summary, target_id, summary)
            self.summaries[target_id] = summary
            self.events.publish(target_id)

    async def _resume(self) -> None:
        """Opening a target finishes whatever scoring an earlier run left undone."""
        for record in list(self.records.values()):
            if record.is_open:
                with suppress(StoreError, NotFound):
                    await self.open(record.id)
        self._tasks.request(Summary, self._update_summaries)

    async def _update_summaries(self) -> None:
        """Those of targets that aren't loaded, one at a time."""
        context = await in_own_thread(context_digest, self.config)
        for target_id in list(self.records):
            if (summary := self.summaries.get(target_id)) and summary.context_digest != context:
                with suppress(StoreError, NotFound):
                    await self._open.summarise(target_id)


def contradicts(record: TargetRecord, known: TargetRecord) -> bool:
    """Whether both have sequences, and the new record's are others or in other numbers."""
    if not (record.subunits and known.subunits):
        return False
    return len(record.subunits) != len(known.subunits) or not all(
        (new.sequence, new.kind) == (old.sequence, old.kind) and new.copies in (None, old.copies)
        for new, old in zip(record.subunits, known.subunits, strict=True)
    )
