"""Every job, its unread mail, and every partner's health: in memory, and written through to the store."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from email.message import EmailMessage

from metaserver.collection.mail.message import parse_mail
from metaserver.contract.secrets import scrubbed_data
from metaserver.errors import StoreError
from metaserver.store.jobs import HealthRecord, JobRecord, JobStore

log = logging.getLogger(__name__)


class Ledger:
    """While the disk is full, changes wait in memory, so that no target is submitted twice."""

    def __init__(self, store: JobStore, on_change: Callable[[str], None]) -> None:
        self.store = store
        self.jobs: defaultdict[str, dict[str, JobRecord]] = defaultdict(dict)  # by partner, then target
        self.health: defaultdict[str, HealthRecord] = defaultdict(HealthRecord)
        self._newest_mail: dict[str, int] = {}  # by token, for jobs with unread mail
        self._mail_shown: dict[str, int] = {}
        self._on_change = on_change
        self._unsaved: set[tuple[str, str]] = set()
        self._health_unsaved = False
        self._writing = asyncio.Lock()
        self._failing = False

    async def load(self) -> None:
        for job in await asyncio.to_thread(self.store.jobs):
            self.jobs[job.partner][job.target] = job
        self.health.update(await asyncio.to_thread(self.store.health))
        self._newest_mail = await asyncio.to_thread(self.store.newest_mails)

    def note(self, job: JobRecord) -> None:
        """Take a new or changed job. It is on disk after the next `save`."""
        self.jobs[job.partner][job.target] = job
        self._unsaved.add((job.partner, job.target))
        self._on_change(job.target)

    def note_health(self) -> None:
        self._health_unsaved = True

    async def add_mail(self, job: JobRecord, content: bytes) -> None:
        self._newest_mail[job.token] = await asyncio.to_thread(
            self.store.add_mail, job.token, scrubbed_data(content)
        )

    def has_mail(self, job: JobRecord) -> bool:
        return job.token in self._newest_mail

    async def unread_mail(self, job: JobRecord) -> list[EmailMessage]:
        if not self.has_mail(job):
            return []
        newest = self._newest_mail[job.token]
        stored = await asyncio.to_thread(self.store.mails, job.token, newest)
        self._mail_shown[job.token] = newest
        return await asyncio.to_thread(lambda: [parse_mail(content) for content in stored])

    async def mail_was_read(self, job: JobRecord) -> None:
        """Forget what `unread_mail` returned, but not what has come since."""
        if shown := self._mail_shown.pop(job.token, None):
            if self._newest_mail[job.token] == shown:
                del self._newest_mail[job.token]
            with suppress(StoreError):  # it would only be read once more
                await asyncio.to_thread(self.store.drop_mails, job.token, shown)

    async def save(self) -> bool:
        """Whether everything noted so far is now on disk."""
        async with self._writing:
            if not (self._unsaved or self._health_unsaved):
                return True
            keys, self._unsaved, self._health_unsaved = self._unsaved, set(), False
            jobs = [self.jobs[partner][target].model_copy() for partner, target in keys]
            health = {name: record.model_copy() for name, record in self.health.items()}
            try:
                await asyncio.to_thread(self.store.save, jobs, health)
            except BaseException as error:
                self._unsaved |= keys
                self._health_unsaved = True
                if not isinstance(error, StoreError):
                    raise
                if not self._failing:
                    log.error("the state of jobs can't be saved, so nothing new is submitted: %s", error)
                self._failing = True
                return False
            self._failing = False
            return True
