"""Every job, its unread mail, and every partner's health: in memory, and written through to the store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from email.message import EmailMessage
from functools import partial

from metaserver.collection.mail.message import parse_mail
from metaserver.contract.secrets import scrubbed_data
from metaserver.errors import StoreError
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.health import Health, HealthRecord
from metaserver.runtime.holdups import Holdups
from metaserver.runtime.write_behind import WriteBehind
from metaserver.store.jobs import JobRecord, JobStore

Key = tuple[str, str | None]  # a partner, and a job's target or None for the partner's health


class JobCache:
    """While the disk is full, changes wait in memory, so that no target is submitted twice."""

    def __init__(self, store: JobStore, holdups: Holdups, on_change: Callable[[str], None]) -> None:
        self.store = store
        self.jobs: defaultdict[str, dict[str, JobRecord]] = defaultdict(dict)  # by partner, then target
        self._open: defaultdict[str, set[str]] = defaultdict(set)  # the same keys, less some that have ended
        self._health: defaultdict[str, HealthRecord] = defaultdict(HealthRecord)
        self._newest_mail: dict[str, int] = {}  # by token, for jobs with unread mail
        self._mail_shown: dict[str, int] = {}
        self._on_change = on_change
        self._unsaved = WriteBehind[Key, JobRecord | HealthRecord]("partners' jobs", self._write, holdups)

    async def load(self) -> None:
        for job in await in_own_thread(self.store.jobs):
            self.jobs[job.partner][job.target] = job
            self._open[job.partner].add(job.target)
        self._health.update(await in_own_thread(self.store.health))
        self._newest_mail = await in_own_thread(self.store.newest_mails)

    def note(self, job: JobRecord) -> None:
        """Take a new or changed job. It is on disk after the next `save`."""
        self.jobs[job.partner][job.target] = job
        self._open[job.partner].add(job.target)
        self._unsaved.put((job.partner, job.target), job)
        self._on_change(job.target)

    def open_jobs(self, partner: str) -> list[JobRecord]:
        """Those that are active or have mail. Finding them costs no more as a season's ended jobs add up."""
        jobs = map(self.jobs[partner].get, sorted(self._open[partner]))
        found = [job for job in jobs if job and (job.is_active or self.has_mail(job))]
        self._open[partner] = {job.target for job in found}
        return found

    def stored_health(self, key: str, name: str, backoff: Backoff) -> Health:
        """A health that outlasts a restart."""
        record = self._health[key]
        return Health(name, backoff, record, partial(self._unsaved.put, (key, None), record))

    async def save(self) -> bool:
        """Whether everything noted so far is now on disk."""
        return await self._unsaved.try_save()

    async def save_contacts(self) -> None:
        """A routine contact isn't worth a write of its own."""
        for key, record in self._health.items():
            self._unsaved.put((key, None), record)
        await self.save()

    async def add_mail(self, job: JobRecord, content: bytes) -> None:
        clean = scrubbed_data(content)
        self._newest_mail[job.token] = await in_own_thread(self.store.add_mail, job.token, clean)
        self._open[job.partner].add(job.target)

    def has_mail(self, job: JobRecord) -> bool:
        return job.token in self._newest_mail

    async def unread_mail(self, job: JobRecord) -> list[EmailMessage]:
        if not self.has_mail(job):
            return []
        newest = self._newest_mail[job.token]
        stored = await in_own_thread(self.store.mails, job.token, newest)
        self._mail_shown[job.token] = newest
        return await in_own_thread(lambda: [parse_mail(content) for content in stored])

    async def mail_was_read(self, job: JobRecord) -> None:
        """Forget what `unread_mail` returned, but not what has come since."""
        if shown := self._mail_shown.pop(job.token, None):
            if self._newest_mail[job.token] == shown:
                del self._newest_mail[job.token]
            with suppress(StoreError):  # it would only be read once more
                await in_own_thread(self.store.drop_mails, job.token, shown)

    def _write(self, batch: dict[Key, JobRecord | HealthRecord]) -> None:
        self.store.save(
            [each for each in batch.values() if isinstance(each, JobRecord)],
            {name: each for (name, _), each in batch.items() if isinstance(each, HealthRecord)},
        )
