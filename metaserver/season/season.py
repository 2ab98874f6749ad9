"""All targets in a data folder. Pages, API, partners and mail all come in through here."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from metaserver.config.root import Config
from metaserver.errors import Conflict, NotFound, StoreError, TargetRemapped
from metaserver.runtime.background import CoalescingTasks, in_own_thread, uninterrupted
from metaserver.runtime.clock import monotonic, now
from metaserver.runtime.scheduler import Poller, Scheduler
from metaserver.scoring.context import configured_context
from metaserver.scoring.engine import Engine
from metaserver.season.events import Events
from metaserver.season.live_target import LiveTarget
from metaserver.season.new_files import Upload
from metaserver.season.regrouping import LONGEST_SERVER_NAME, Regrouping
from metaserver.season.screens import Screens
from metaserver.season.stored_pool import StoredPool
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
MOST_OPEN = 32
IDLE_SECONDS = 600
TIDY_INTERVAL = 2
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
        self.damaged: dict[str, str] = {}  # target id -> why its file can't be used
        self.upgraded: datetime | None = None  # see `Catalogue.upgraded`
        self._stalled: set[str] = set()
        self._failing_plugins: set[str] = set()
        # A target stays loaded while anyone holds it, so that it never has two writers.
        self._loaded: WeakValueDictionary[str, LiveTarget] = WeakValueDictionary()
        self._recent: dict[LiveTarget, float] = {}
        self._opening: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._declaring: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks = CoalescingTasks()
        self._tidying: Poller | None = None

    async def start(self) -> None:
        await in_own_thread(self._read_catalogue)
        self.upgraded = await in_own_thread(self.catalogue.upgraded)
        self._tasks.request("resume", self._resume)
        self._tidying = self.scheduler.every("Closing idle targets", TIDY_INTERVAL, self._tidy)

    async def stop(self) -> None:
        """A long write is not waited for: no one has been told of it, and the next start undoes it."""
        if self._tidying:
            await self._tidying.stop()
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

    def loaded(self) -> list[LiveTarget]:
        return list(self._loaded.values())

    @uninterrupted
    async def add_target(self, record: TargetRecord) -> bool:
        """Returns whether it is new. The same target again is no error, since senders repeat themselves."""
        check_target_id(record.id)
        async with self._declaring[record.id.lower()]:
            everyone = [*self.records.values(), *self.removed.values()]
            known = next((each for each in everyone if each.id.lower() == record.id.lower()), None)
            if known is None:
                await in_own_thread(self._create, record)
                self._remember(record)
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
                self._remember(record)
        return record

    @uninterrupted
    async def remove(self, target_id: str) -> None:
        """Take a target off the board. Its file stays, and is backed up, so that it can be restored."""
        async with self._declaring[target_id.lower()]:
            await self._file_under(self.record(target_id).model_copy(update={"removed": now()}))
        self.damaged.pop(target_id, None)
        self.holdups.clear_target(target_id)

    @uninterrupted
    async def restore(self, target_id: str) -> None:
        async with self._declaring[target_id.lower()]:
            if target_id not in self.removed:
                raise NotFound(f"there is no removed target {target_id!r}")
            await self._file_under(self.removed[target_id].model_copy(update={"removed": None}))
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
        is_open = found.sequences and not self.record(target_id).subunits
        if is_open and await in_own_thread(live.stored.fits, found.sequences):
            await self.update_target(target_id, subunits=found.sequences)
        try:
            receipts = await in_own_thread(live.stored.receive, found, upload)
        except DamagedFile as error:
            self._note_damage(target_id, error)
            raise
        self._changed(live)
        return receipts

    @uninterrupted
    async def exclude(self, target_id: str, number: int, excluded: bool = True) -> None:
        """Take a model out of the ranking and the jury, or put it back. It stays stored."""
        live = await self.open(target_id)
        await in_own_thread(live.stored.exclude, number, excluded)
        self._changed(live)

    async def open(self, target_id: str) -> LiveTarget:
        live = await self._loaded_target(target_id)
        self._recent.pop(live, None)
        self._recent[live] = monotonic()
        for stale in list(self._recent)[:-MOST_OPEN]:
            await self._release(stale)
        return live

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
                self._adopt(TargetFile(path))

    def _adopt(self, file: TargetFile) -> None:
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

    async def _file_under(self, record: TargetRecord) -> None:
        """Save a record that has been removed or restored, even if the target's own file is damaged."""
        await in_own_thread(self.catalogue.save_record, record)
        self._remember(record)
        file = TargetFile(target_path(self.config.data, record.id))
        with suppress(StoreError), closing(file.database):
            await in_own_thread(file.save_record, record)

    def _index(self, record: TargetRecord) -> None:
        (self.records if record.removed else self.removed).pop(record.id, None)
        (self.removed if record.removed else self.records)[record.id] = record
        self.summaries.setdefault(record.id, Summary())

    def _remember(self, record: TargetRecord) -> None:
        self._index(record)
        self.events.publish(record.id)

    def _changed(self, live: LiveTarget) -> None:
        live.refresh()
        self.events.publish(live.id)

    async def _loaded_target(self, target_id: str) -> LiveTarget:
        self.record(target_id)
        async with self._opening[target_id]:
            return self._loaded.get(target_id) or await self._load(target_id)

    async def _load(self, target_id: str) -> LiveTarget:
        try:
            stored = await in_own_thread(self._read_stored, self.record(target_id))
        except StoreError as error:
            self._note_damage(target_id, error)
            raise
        self.damaged.pop(target_id, None)
        self.holdups.clear(f"All work on {target_id}")
        on_change = partial(self.events.publish, target_id)
        on_summary = partial(self._save_summary, target_id)
        live = self._loaded[target_id] = LiveTarget(stored, self.config, on_change, on_summary)
        live.refresh()
        return live

    def _read_stored(self, record: TargetRecord) -> StoredPool:
        file = TargetFile(target_path(self.config.data, record.id))
        with closing(file.database):
            stored = StoredPool(file, self.engine, self.config.limits)
            stored.families = configured_context(self.config).families
            if stored.record.id != record.id:
                raise StoreError(f"{file.database.path.name} holds target {stored.record.id!r}")
            if stored.record != record:  # a change was cut short, or the file comes from a backup
                stored.redeclare(record)
        return stored

    def _note_damage(self, target_id: str, error: StoreError) -> None:
        if target_id not in self.damaged:
            log.error("Target %s is unavailable: %s", target_id, error)
            self.events.publish(target_id)
        self.damaged[target_id] = str(error)
        self.holdups.report(f"All work on {target_id}", error, target_id)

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
        """Those of targets that aren't loaded, one at a time, so that no target in use loses its place."""
        context = await in_own_thread(context_digest, self.config)
        for target_id in list(self.records):
            if (summary := self.summaries.get(target_id)) and summary.context_digest != context:
                with suppress(StoreError, NotFound):
                    live = await self._loaded_target(target_id)
                    if live not in self._recent:
                        await live.tasks.finished()
                        await in_own_thread(live.stored.file.database.close)

    async def _tidy(self) -> None:
        self._report_failing_plugins()
        for live in self.loaded():
            if live.id in self.removed:
                await self._release(live)
                continue
            last_used = self._recent.get(live)
            self._report_stall(live)
            if isinstance(live.stalled, DamagedFile):
                self._note_damage(live.id, live.stalled)
                await self._release(live)
            elif live.stalled:
                self._recent.setdefault(live, monotonic())
                live.refresh()
            elif last_used is None or monotonic() - last_used > IDLE_SECONDS:
                await self._release(live)
            elif not self.records[live.id].is_open and not live.tasks.busy:
                await in_own_thread(live.stored.file.database.close)

    def _report_failing_plugins(self) -> None:
        reasons = {
            f"Scoring by the plugin {plugin}": f"on {live.id}, {reason}"
            for live in self.loaded()
            for plugin, reason in live.plugin_failures.reasons().items()
        }
        for work in self._failing_plugins - reasons.keys():
            self.holdups.clear(work)
        for work, reason in reasons.items():
            self.holdups.report(work, reason)
        self._failing_plugins = set(reasons)

    def _report_stall(self, live: LiveTarget) -> None:
        work = f"Scoring {live.id}"
        if live.stalled and not isinstance(live.stalled, TargetRemapped):
            if not isinstance(live.stalled, DamagedFile):  # that holds up more than scoring
                self.holdups.report(work, live.stalled, live.id)
            if live.id not in self._stalled:
                log.error("%s: scoring is held up: %s", live.id, live.stalled)
                self._stalled.add(live.id)
        elif not live.stalled and not live.tasks.busy and live.id in self._stalled:
            log.info("%s: scoring has caught up", live.id)
            self._stalled.remove(live.id)
            self.holdups.clear(work)

    async def _release(self, live: LiveTarget) -> None:
        self._recent.pop(live, None)
        if not live.tasks.busy:
            await in_own_thread(live.stored.file.database.close)


def contradicts(record: TargetRecord, known: TargetRecord) -> bool:
    """Whether both have sequences, and the new record's are others or in other numbers."""
    if not (record.subunits and known.subunits):
        return False
    return len(record.subunits) != len(known.subunits) or not all(
        (new.sequence, new.kind) == (old.sequence, old.kind) and new.copies in (None, old.copies)
        for new, old in zip(record.subunits, known.subunits, strict=True)
    )
