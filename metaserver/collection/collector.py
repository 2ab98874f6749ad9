"""The daemon's handle on collecting: it runs partners and mailbox, and takes the operator's orders."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from metaserver.collection.connection import Connection
from metaserver.collection.deliveries import Deliveries
from metaserver.collection.feed_runner import FeedRunner
from metaserver.collection.job_cache import JobCache
from metaserver.collection.job_runner import JobRunner
from metaserver.collection.mail.mailbox import Mailbox
from metaserver.collection.mail.message import IncomingMail
from metaserver.collection.partner_runner import PartnerRunner
from metaserver.config.partners import PartnerSetup, enabled_partners
from metaserver.contract.partner import Feed
from metaserver.errors import NotFound
from metaserver.net.hosts import address_matches
from metaserver.net.smtp import Mailer
from metaserver.runtime.scheduler import Poller
from metaserver.season.season import Season
from metaserver.store.jobs import HealthRecord, JobRecord, JobStore
from metaserver.store.records import TargetRecord

TICK = 0.2  # seconds between looks at what is due
SAVE_INTERVAL = 1
CONTACT_SAVE_INTERVAL = 60


@dataclass(frozen=True)
class PartnerReport:
    name: str
    kind: str
    health: HealthRecord
    jobs: list[JobRecord]


class Collector:
    def __init__(self, season: Season) -> None:
        self.season = season
        self._cache = JobCache(JobStore(season.catalogue.database), season.holdups, season.events.publish)
        self._pollers: list[Poller] = []
        self.mailer = Mailer(season.config.mail)
        self.mailbox = Mailbox(self._cache, season.scheduler)
        self.mailbox.handlers.append(self._take_mail)
        self._runners: dict[str, PartnerRunner] = {}
        self._followed: dict[str, TargetRecord] = {}
        self._holdups: defaultdict[str, set[str]] = defaultdict(set)  # that each partner has reported

    async def start(self) -> None:
        await self._cache.load()
        await self.reload()
        every = self.season.scheduler.every
        self._pollers = [
            every("Starting partners' jobs", TICK, self._tick),
            every("Saving changes to jobs", SAVE_INTERVAL, self._cache.save),
            every("Saving partners' last contacts", CONTACT_SAVE_INTERVAL, self._cache.save_contacts),
        ]

    async def reload(self) -> None:
        """Follow `season.config`. On a mistake in it, raise InputError and go on as before."""
        config = self.season.config
        setups = enabled_partners(config.partners, config.mail, self.season.registry)
        connections = {name: self._connection(setup) for name, setup in setups.items()}
        self.mailer.section = config.mail
        await self.mailbox.configure(config.mail.imap)
        retired = [
            self._runners.pop(name)
            for name, runner in list(self._runners.items())
            if name not in setups or setups[name].kind is not runner.connection.setup.kind
        ]
        await asyncio.gather(*(runner.stop() for runner in retired))
        for name in list(self._holdups):
            if name not in self._runners or connections[name] is not self._runners[name].connection:
                for work in self._holdups.pop(name):
                    self.season.holdups.clear(work)
        for name, connection in connections.items():
            if name in self._runners:
                self._runners[name].reconnect(connection)
            else:
                runner_type = FeedRunner if isinstance(connection.partner, Feed) else JobRunner
                self._runners[name] = runner_type(connection, self.season, self._cache)
        self._followed.clear()
        await self._tick()

    async def stop(self) -> None:
        parts: list[Poller | Mailbox | PartnerRunner] = [
            *self._pollers,
            self.mailbox,
            *self._runners.values(),
        ]
        await asyncio.gather(*(part.stop() for part in parts))
        await self._cache.save_contacts()

    def partners(self) -> list[PartnerReport]:
        """The enabled partners."""
        return [
            PartnerReport(
                name,
                runner.connection.setup.kind.name,
                runner.health.record,
                list(self._cache.jobs[name].values()),
            )
            for name, runner in self._runners.items()
        ]

    def jobs_of(self, target_id: str) -> list[JobRecord]:
        """A target's jobs at the enabled partners. Those that are active are still awaited."""
        return [job for name in self._runners if (job := self._cache.jobs[name].get(target_id))]

    async def pause(self, partner: str) -> None:
        self._runner(partner).health.pause()
        await self._cache.save()

    async def resume(self, partner: str) -> None:
        """This also ends a back-off, and a pause for refused credentials."""
        runner = self._runner(partner)
        runner.health.resume()
        runner.try_again()
        await self._cache.save()

    async def retry(self, target_id: str, partner: str) -> JobRecord:
        runner = self._runner(partner)
        if not isinstance(runner, JobRunner):
            raise NotFound(f"{partner} takes no jobs")
        job = runner.retry(self.season.record(target_id))
        await self._cache.save()
        return job

    def _connection(self, setup: PartnerSetup) -> Connection:
        runner = self._runners.get(setup.name)
        if runner and runner.connection.setup == setup:
            return runner.connection
        return Connection(
            setup,
            self.season.config.data,
            self.mailer,
            collected=Deliveries(self.season, setup.name).collected,
            held_up=partial(self._held_up, setup.name),
        )

    def _held_up(self, partner: str, target_id: str, why: str | None) -> None:
        work = f"Collecting {target_id} from {partner}"
        if why:
            self._holdups[partner].add(work)
            self.season.holdups.report(work, why, target_id if target_id in self.season.records else None)
        else:
            self._holdups[partner].discard(work)
            self.season.holdups.clear(work)

    def _runner(self, name: str) -> PartnerRunner:
        if name not in self._runners:
            raise NotFound(f"no partner called {name!r} is enabled")
        return self._runners[name]

    def _job_runners(self) -> list[JobRunner]:
        return [runner for runner in self._runners.values() if isinstance(runner, JobRunner)]

    async def _tick(self) -> None:
        for record in self.season.records.values():
            if self._followed.get(record.id) is not record:
                self._followed[record.id] = record
                for job_runner in self._job_runners():
                    job_runner.follow(record)
        for job_runner in self._job_runners():
            for target_id in self._followed.keys() - self.season.records.keys():
                job_runner.follow(self._followed[target_id].model_copy(update={"cancelled": True}))
            job_runner.dispatch()

    async def _take_mail(self, mail: IncomingMail) -> bool:
        if job := self._job_by_token(mail) or self._job_by_sender(mail):
            await self._cache.add_mail(job, mail.content)
        return job is not None

    def _job_by_token(self, mail: IncomingMail) -> JobRecord | None:
        # Jobs of disabled partners count too: their mail waits for them.
        jobs = {job.token: job for jobs in self._cache.jobs.values() for job in jobs.values()}
        return next((jobs[token] for token in mail.tokens if token in jobs), None)

    def _job_by_sender(self, mail: IncomingMail) -> JobRecord | None:
        for runner in self._job_runners():
            if address_matches(mail.sender, runner.connection.partner.senders()):
                job = runner.jobs.get(mail.named_target(runner.jobs) or "")
                if job and job.submitted:
                    return job
        return None
