"""Runs the partners and the mailbox, and lets the operator pause, resume and retry."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from metaserver.collection.connection import Connection, PluginConnection
from metaserver.collection.deliveries import Deliveries
from metaserver.collection.feed_runner import FeedRunner
from metaserver.collection.job_cache import JobCache
from metaserver.collection.job_runner import JobRunner
from metaserver.collection.lost_deliveries import LostDeliveries
from metaserver.collection.mail.mailbox import Mailbox
from metaserver.collection.mail.message import IncomingMail
from metaserver.collection.partner_process.parent import ProcessConnection
from metaserver.collection.partner_runner import PartnerRunner
from metaserver.config.partners import (
    PartnerSection,
    enabled_sections,
    partner_setup,
)
from metaserver.config.root import Config
from metaserver.contract.partner import Feed
from metaserver.errors import NotFound
from metaserver.net.hosts import address_matches
from metaserver.net.smtp import Mailer
from metaserver.registry import BUILT_IN
from metaserver.runtime.health import HealthRecord
from metaserver.runtime.scheduler import Poller
from metaserver.season.season import Season
from metaserver.store.jobs import JobRecord, JobStore
from metaserver.store.records import TargetRecord

TICK = 0.2  # seconds between checks of what is due
SAVE_INTERVAL = CHECK_INTERVAL = 1
CONTACT_SAVE_INTERVAL = 60
Connections = dict[str, Connection]  # by partner


@dataclass(frozen=True)
class PartnerReport:
    name: str
    kind: str
    health: HealthRecord
    jobs: list[JobRecord]
    waiting_since: datetime | None  # the start of its oldest call that has yet to end

    @property
    def status(self) -> str:
        """A partner that hangs on its first call has been tried."""
        return "waiting" if self.health.status == "untried" and self.waiting_since else self.health.status


class Collector:
    def __init__(self, season: Season) -> None:
        self.season, self._config = season, season.config
        self._cache = JobCache(JobStore(season.catalogue.database), season.holdups, season.events.publish)
        self._pollers: list[Poller] = []
        self.mailer = Mailer(season.config.mail)
        self.mailbox = Mailbox(self._cache, season.scheduler)
        self._runners: dict[str, PartnerRunner] = {}
        self._followed: dict[str, TargetRecord] = {}
        self._lost = LostDeliveries(season, self.jobs_of, self._collect_again)
        self._holdups: defaultdict[str, set[str]] = defaultdict(set)  # that each partner has reported

    async def start(self, connections: Connections | None = None) -> None:
        await self._cache.load()
        await self.reload(connections)
        every = self.season.scheduler.every
        self._pollers = [
            every("Starting partners' jobs", TICK, self._tick),
            every("Checking what partners delivered", CHECK_INTERVAL, self._lost.check),
            every("Saving changes to jobs", SAVE_INTERVAL, self._cache.save),
            every("Saving partners' last contacts", CONTACT_SAVE_INTERVAL, self._cache.save_contacts),
        ]

    async def connect(self, config: Config) -> Connections:
        """Make a config's partners ready for `start` or `reload`. InputError tells of a mistake in it."""
        sections = enabled_sections(config.partners, config.mail, self.season.registry)
        outcomes = await asyncio.gather(
            *(self._connection(name, section, config) for name, section in sections.items()),
            return_exceptions=True,
        )
        connections = {each.setup.name: each for each in outcomes if isinstance(each, Connection)}
        for failure in outcomes:
            if isinstance(failure, BaseException):
                in_use = {runner.connection for runner in self._runners.values()}
                await asyncio.gather(*(each.aclose() for each in set(connections.values()) - in_use))
                raise failure
        return connections

    async def reload(self, connections: Connections | None = None) -> None:
        """Follow `season.config`. On a mistake in it, raise InputError and go on as before."""
        config = self.season.config
        connections = await self.connect(config) if connections is None else connections
        self._config = config
        self.mailer.section = config.mail
        await self.mailbox.configure(config.mail.imap)
        retired = [
            self._runners.pop(name)
            for name, runner in list(self._runners.items())
            if name not in connections or connections[name].setup.kind is not runner.connection.setup.kind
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
                runner_type = FeedRunner if issubclass(connection.setup.kind, Feed) else JobRunner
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
                [job for job in self._cache.jobs[name].values() if job.target not in self.season.removed],
                min(runner.open_calls.values(), default=None),
            )
            for name, runner in self._runners.items()
        ]

    def health(self) -> dict[str, HealthRecord]:
        """Of the enabled partners."""
        return {name: runner.health.record for name, runner in self._runners.items()}

    def jobs_of(self, target_id: str) -> list[JobRecord]:
        """A target's jobs at the enabled partners. Those that are active are still awaited."""
        return [job for name in self._runners if (job := self._cache.jobs[name].get(target_id))]

    def is_paused(self, partner: str) -> bool:
        """By the operator, or for refused credentials."""
        return self._runner(partner).health.record.status in ("paused", "refused")

    async def pause(self, partner: str) -> None:
        self._runner(partner).health.pause()
        self._announce_jobs(partner)
        await self._cache.save()

    async def resume(self, partner: str) -> None:
        """This also ends a back-off, and a pause for refused credentials."""
        runner = self._runner(partner)
        runner.health.resume()
        self._announce_jobs(partner)
        runner.try_again()
        await self._cache.save()

    async def retry(self, target_id: str, partner: str) -> JobRecord:
        runner = self._runner(partner)
        if not isinstance(runner, JobRunner):
            raise NotFound(f"{partner} takes no jobs")
        job = runner.retry(self.season.record(target_id))
        await self._cache.save()
        return job

    async def _connection(self, name: str, section: PartnerSection, config: Config) -> Connection:
        """A built-in partner runs in this process, and an added one in a process of its own."""
        season, earlier = self.season, self._config
        is_unchanged = (earlier.partners.get(name), earlier.mail) == (config.partners.get(name), config.mail)
        if name in self._runners and is_unchanged:
            return self._runners[name].connection
        tools = {"collected": Deliveries(season, name).collected, "held_up": partial(self._held_up, name)}
        if season.registry.partners.providers[section.kind or name] == BUILT_IN:
            setup = partner_setup(name, section, season.registry)
            return PluginConnection(setup, config.data, self.mailer, **tools)
        return await ProcessConnection(name, section, config, season.registry, **tools).open(season.scheduler)

    def _held_up(self, partner: str, target_id: str, why: str | None) -> None:
        work = f"Collecting {target_id} from {partner}"
        if why:
            self._holdups[partner].add(work)
            self.season.holdups.report(work, why, target_id if target_id in self.season.records else None)
        else:
            self._holdups[partner].discard(work)
            self.season.holdups.clear(work)

    def _collect_again(self, job: JobRecord) -> None:
        if isinstance(runner := self._runners[job.partner], JobRunner):
            runner.collect_again(job)

    def _announce_jobs(self, partner: str) -> None:
        for job in self._cache.jobs[partner].values():
            if job.is_active:
                self.season.events.publish(job.target)

    def _runner(self, name: str) -> PartnerRunner:
        if name not in self._runners:
            raise NotFound(f"no partner called {name!r} is enabled")
        return self._runners[name]

    def _job_runners(self) -> list[JobRunner]:
        return [runner for runner in self._runners.values() if isinstance(runner, JobRunner)]

    async def _tick(self) -> None:
        for record in (self.season.records | self.season.removed).values():
            if (earlier := self._followed.get(record.id)) is not record:
                if earlier is None or earlier.created != record.created:
                    self._lost.unchecked.add(record.id)
                self._followed[record.id] = record
                for job_runner in self._job_runners():
                    job_runner.follow(record)
        for job_runner in self._job_runners():
            job_runner.dispatch()

    async def take_mail(self, mail: IncomingMail) -> bool:
        """The mailbox's handler for partners' mail."""
        if job := self._job_by_token(mail) or self._job_by_sender(mail):
            await self._cache.add_mail(job, mail.content)
        return job is not None

    def _job_by_token(self, mail: IncomingMail) -> JobRecord | None:
        # Jobs of disabled partners count too: their mail waits for them.
        jobs = {job.token: job for jobs in self._cache.jobs.values() for job in jobs.values()}
        return next((jobs[token] for token in mail.tokens if token in jobs), None)

    def _job_by_sender(self, mail: IncomingMail) -> JobRecord | None:
        for runner in self._job_runners():
            if address_matches(mail.sender, runner.connection.senders):
                job = runner.jobs.get(mail.named_target(runner.jobs) or "")
                if job and job.submitted:
                    return job
        return None
