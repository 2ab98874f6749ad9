"""Runs one partner's jobs: submits each once, polls it until it ends, and stores what comes."""

from __future__ import annotations

import asyncio
import logging
import shutil
import uuid
from collections.abc import Awaitable, Sequence
from email.message import EmailMessage
from pathlib import Path

from metaserver.collection import job_rules
from metaserver.collection.connection import Connection
from metaserver.collection.job_cache import JobCache
from metaserver.collection.partner_runner import PartnerRunner
from metaserver.contract.failures import CredentialsRefused, JobRejected, TryLater, Unsuitable
from metaserver.contract.partner import DOWNLOADS, Job, Reply
from metaserver.errors import Conflict, StoreError
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.clock import monotonic, now
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.jobs import JobRecord, JobState
from metaserver.store.records import TargetRecord
from metaserver.structures.files import Receipt

log = logging.getLogger(__name__)

FIRST_POLL = 2  # seconds after submitting: quick jobs shouldn't wait a whole interval


class JobRunner(PartnerRunner):
    def __init__(self, connection: Connection, season: Season, cache: JobCache) -> None:
        super().__init__(connection, season, cache)
        self.jobs = cache.jobs[self.name]
        self._records: dict[str, TargetRecord] = {}
        self._calls: dict[str, asyncio.Task[None]] = {}  # by target
        self._unstored: dict[str, Reply] = {}  # by token: replies that the store had no room for

    def follow(self, record: TargetRecord) -> None:
        """Bring a target's job in line with a new or changed record, or with new settings."""
        self._records[record.id] = record
        job = self.jobs.get(record.id)
        if not job_rules.is_wanted(record):
            return
        if job is None or job.asked != job_rules.request_digest(record):
            self._start(record)
        elif job.state == "skipped" or (job.state == "expired" and not self._is_over(job)):
            job_rules.reopen(job)
            self._skip_or_queue(job)

    def retry(self, record: TargetRecord) -> JobRecord:
        """Call an active job's partner now; submit an ended job afresh."""
        if not job_rules.is_wanted(record, retried=True):
            raise Conflict(f"{record.id} is cancelled, or takes no models from partners")
        self._records[record.id] = record
        job = self.jobs.get(record.id)
        if job is None or not job.is_active:
            job = self._start(record, retried=True)
        job_rules.call_now(job)
        self.health.try_again()
        return job

    def try_again(self) -> None:
        super().try_again()
        for job in self.jobs.values():
            job_rules.call_now(job)

    def collect_again(self, job: JobRecord) -> None:
        """Fetch a job's models anew, since its target's file has lost some."""
        record = self._records[job.target]
        if not job_rules.is_wanted(record, retried=True):
            return
        log.warning("%s lacks models that %s had delivered, so it is asked again", job.target, self.name)
        if job.first_ticket is None:
            self._start(record, retried=True)
            return
        self._drop_call(job)
        if self._is_over(job):
            job.retried, job.created = True, now()
        job_rules.collect_again(job)
        self.cache.note(job)

    def dispatch(self) -> None:
        """Start the calls that are due. It never waits, so no partner can delay another."""
        if self._stopping:
            return
        waiting = []
        for job in self.cache.open_jobs(self.name):
            if job.target not in self._records:
                continue
            # Mail is read even when it is late, and is kept for a target that may be restored.
            if job.state != "queued" and self.cache.has_mail(job) and not self._records[job.target].removed:
                waiting.append(job)
            elif job.is_active and self._is_over(job):
                self._give_up(job)
            elif job.is_active:
                waiting.append(job)
        self._report_holdup(waiting)
        if self.health.is_ready:
            self._call_due(waiting)

    def _report_holdup(self, waiting: list[JobRecord]) -> None:
        failing = (f"{job.target}: {job.detail}" for job in waiting if job.backoff.failures)
        why = self.health.obstacle or next(failing, None)
        if waiting and why and not self.health.record.paused:
            self.season.holdups.report(self.name_of_work, why)
        else:
            self.season.holdups.clear(self.name_of_work)

    def _call_due(self, waiting: list[JobRecord]) -> None:
        at_partner = sum(job.state == "pending" or job.target in self._calls for job in waiting)
        most_calls = 1 if self.health.record.down_since else self.settings.concurrency
        moment = monotonic()
        idle = [job for job in waiting if job.target not in self._calls]
        due = [
            job
            for job in idle
            if job.due <= moment or (self.cache.has_mail(job) and not job.backoff.failures)
        ]
        # A job that keeps failing goes last, so that it can't block the others.
        for job in sorted(due, key=lambda job: (job.backoff.failures, job.due, self._deadline(job))):
            if len(self._calls) >= most_calls:
                return
            if job.state == "queued":
                if self.settings.max_pending and at_partner >= self.settings.max_pending:
                    continue
                at_partner += 1
            self._calls[job.target] = self._launch(self._step(job))

    def _start(self, record: TargetRecord, retried: bool = False) -> JobRecord:
        if old := self.jobs.get(record.id):
            self._abandon(old)
        job = job_rules.new_job(record, self.name)
        job.retried = retried
        self._skip_or_queue(job)
        return job

    def _skip_or_queue(self, job: JobRecord) -> None:
        record = self._records[job.target]
        if reason := job_rules.why_unsuitable(record.declared, self.settings):
            job_rules.end(job, "skipped", reason)
        elif self._is_over(job):
            job_rules.end(job, "skipped", "the deadline had passed")
        elif reason := job_rules.why_held(job, record, self.settings, self.season.upgraded):
            job_rules.end(job, "skipped", reason)
        self.cache.note(job)

    def _deadline(self, job: JobRecord) -> float:
        return job_rules.deadline(job, self._records[job.target], self.settings).timestamp()

    def _is_wanted(self, job: JobRecord) -> bool:
        return job_rules.is_wanted(self._records[job.target], job.retried)

    def _is_over(self, job: JobRecord) -> bool:
        return not self._is_wanted(job) or self._deadline(job) <= now().timestamp()

    def _give_up(self, job: JobRecord) -> None:
        self._abandon(job)
        ending = "removed" if self._records[job.target].removed else "closed"
        cause = "the deadline passed" if self._is_wanted(job) else f"the target was {ending}"
        if job.models:
            self._end(job, "done")
        else:
            self._end(job, "expired", f"{cause}; before that, {job.detail}" if job.detail else cause)

    def _drop_call(self, job: JobRecord) -> None:
        self._unstored.pop(job.token, None)
        if call := self._calls.pop(job.target, None):
            call.cancel()

    def _abandon(self, job: JobRecord) -> None:
        self._drop_call(job)
        self._launch(self._remove_downloads(job))
        if job.state == "pending":
            self._launch(self._cancel(job))

    def _end(self, job: JobRecord, state: JobState, detail: str = "") -> None:
        job_rules.end(job, state, detail)
        self.cache.note(job)
        level = logging.WARNING if state in ("failed", "expired") else logging.INFO
        log.log(level, "%s at %s: %s (%s)", job.target, self.name, state, detail or f"{job.models} models")

    async def _cancel(self, job: JobRecord) -> None:
        try:
            async with asyncio.timeout(self.settings.timeout):
                await self.connection.cancel(self._for_plugin(job))
        except Exception as error:
            self.health.erred(error)

    async def _remove_downloads(self, job: JobRecord) -> None:
        await in_own_thread(shutil.rmtree, self._folder(job) / DOWNLOADS, ignore_errors=True)

    async def _step(self, job: JobRecord) -> None:
        """One call and all that follows from it."""
        try:
            await self._advance(job)
        except (TryLater, CredentialsRefused) as error:
            (self.health.failed if isinstance(error, TryLater) else self.health.refused)(error)
            job.detail = one_line(error)
            if isinstance(error, TryLater) and not error.retry_after:
                job_rules.postpone(job, self.settings)
            if self._is_over(job) and job.backoff.failures >= self.settings.attempts:
                await self.cache.mail_was_read(job)  # or its dead link would be tried for ever
        except StoreError as error:
            job.detail = one_line(error)
            job_rules.postpone(job, self.settings)
        except Unsuitable as error:
            await self._fail(job, "skipped", one_line(error))
        except JobRejected as error:
            await self._fail(job, "failed", self.health.erred(error))
        except Exception as error:
            if not job_rules.count_bad_reply(job, self.health.erred(error), self.settings):
                await self._fail(job, "failed", job.detail)
        if job.token not in self._unstored:
            await self._remove_downloads(job)
        await self.cache.save()
        self._calls.pop(job.target, None)
        if job.state == "failed" and job.collects_again:  # the partner has forgotten the job
            self._start(self._records[job.target], retried=True)
        self.dispatch()

    async def _advance(self, job: JobRecord) -> None:
        before = job.to_json()
        reply = self._unstored.pop(job.token, None) or await self._ask(job)
        try:
            receipts = await self._store_reply(job, reply) if reply.files else []
        except StoreError:
            self._unstored[job.token] = reply
            raise
        job.models = job_rules.model_count(job, receipts)
        problem = job_rules.why_ask_again(reply, receipts)
        if not (problem and job_rules.count_bad_reply(job, self.health.erred(problem), self.settings)):
            self._accept(job, reply, one_line(problem or ""))
            await self.cache.mail_was_read(job)
        if job.to_json() != before:
            self.cache.note(job)

    async def _store_reply(self, job: JobRecord, reply: Reply) -> list[Receipt]:
        delivery = uuid.uuid4().hex
        receipts = await self.deliveries.store(job.target, reply.files, self._server, {delivery: ""})
        if job_rules.usable(receipts):
            job.deliveries += (delivery,)
        return receipts

    async def _ask(self, job: JobRecord) -> Reply:
        if job.state != "queued":
            return await self._timed(
                job, self.connection.poll(self._for_plugin(job, await self.cache.unread_mail(job)))
            )
        if not await self.cache.save():
            raise StoreError("the job can't be saved, so it isn't submitted yet")
        return await self._timed(job, self.connection.submit(self._for_plugin(job)))

    async def _timed(self, job: JobRecord, call: Awaitable[Reply]) -> Reply:
        """Count the plugin's answer towards the partner's health."""
        started = monotonic()
        try:
            reply = await self._in_time(call, f"Asking {self.name} about {job.target}", job.target)
        except JobRejected as error:
            if not isinstance(error, Unsuitable):  # a rejection shows that the partner is up
                self.health.answered(monotonic() - started)
            raise
        if reply.contact:
            self.health.answered(monotonic() - started)
        return reply

    def _accept(self, job: JobRecord, reply: Reply, problem: str) -> None:
        if reply.ticket is not None:
            job.ticket = self.connection.packed(reply.ticket)
        job.bad_replies = 0
        job.backoff.reset()
        job.due = monotonic() + self.settings.poll_interval
        if job.state == "queued":
            job.state, job.submitted = "pending", now()
            if not (reply.files or self.connection.setup.kind.needs_mailbox):
                job.first_ticket = job.ticket
            job.due = min(job.due, monotonic() + FIRST_POLL)
        if reply.files and not reply.done:  # a late mail has brought some models, and links to more
            job.state, job.ended = "pending", None
        if job.is_active:
            job.detail = problem
        if reply.done and not job.models:
            self._end(job, "failed", problem or "it finished without a model")
        elif job.models and (reply.done or not job.is_active):
            self._end(job, "done", problem)

    async def _fail(self, job: JobRecord, state: JobState, reason: str) -> None:
        if job.state != "done":  # a late mail can't undo its models
            self._end(job, state, reason)
        await self.cache.mail_was_read(job)

    def _folder(self, job: JobRecord) -> Path:
        return self.connection.folder / f"{job.target}-{job.token}"

    def _for_plugin(self, job: JobRecord, mails: Sequence[EmailMessage] = ()) -> Job:
        record = self._records[job.target]
        return Job(
            target=job_rules.as_taken(record.declared, self.settings),
            token=job.token,
            folder=self._folder(job),
            deadline=job_rules.deadline(job, record, self.settings),
            ticket=self.connection.unpacked(job.ticket),
            mails=mails,
        )
