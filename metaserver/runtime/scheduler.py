"""All that the daemon does again and again: each piece of work is a poller, and a job of the scheduler."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from metaserver.contract.failures import CredentialsRefused
from metaserver.errors import MetaserverError
from metaserver.runtime.clock import monotonic
from metaserver.runtime.health import Health
from metaserver.runtime.holdups import Holdups
from metaserver.runtime.reasons import one_line

log = logging.getLogger(__name__)
Poll = Callable[[], Awaitable[object]]
SMALLEST_JUMP = 0.05  # seconds
LONGEST_SLEEP = 1.0  # so that a jump of the clock is noticed even if it comes while jobs are started


class Scheduler(AsyncIOScheduler):
    """APScheduler reads the wall clock. When that is set, the jobs are moved with it."""

    def __init__(self) -> None:
        super().__init__(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it announces every run otherwise
        self.holdups = Holdups()
        self.pollers: set[Poller] = set()
        self._offset = _wall_minus_monotonic()

    def every(self, name: str, interval: float, poll: Poll, health: Health | None = None) -> Poller:
        """Run `poll` now, and `interval` seconds after each run. `name` completes "... is held up"."""
        return Poller(self, name, interval, poll, health)

    async def stop(self) -> None:
        await asyncio.gather(*(poller.stop() for poller in self.pollers))
        if self.running:
            self.shutdown(wait=False)
            await asyncio.sleep(0)  # it shuts down in a callback

    def _process_jobs(self) -> float:
        if abs((offset := _wall_minus_monotonic()) - self._offset) > SMALLEST_JUMP:
            self._offset = offset
            for poller in self.pollers:
                poller.reschedule()
        wait = super()._process_jobs()
        return LONGEST_SLEEP if wait is None else min(wait, LONGEST_SLEEP)


class Poller:
    """Its runs never overlap. One that fails is a hold-up until another succeeds.

    With a `health`, it also backs off after a failure, and makes no run while that is paused.
    """

    def __init__(
        self, scheduler: Scheduler, name: str, interval: float, poll: Poll, health: Health | None
    ) -> None:
        self.name, self.interval, self.health = name, interval, health
        self._scheduler, self._poll = scheduler, poll
        self._due = monotonic()
        self._is_requested = False
        self._task: asyncio.Task[None] | None = None
        self._last_failure: str | None = None
        # The scheduler still counts a run for a moment after it has ended.
        self._job = scheduler.add_job(
            self._run, "interval", seconds=interval, name=name, max_instances=2, next_run_time=None
        )
        scheduler.pollers.add(self)
        self.reschedule()

    def run_soon(self) -> None:
        """Requests during a run merge into one more run."""
        self._due, self._is_requested = monotonic(), True
        self.reschedule()

    async def stop(self, grace: float = 0) -> None:
        """A run that doesn't end within `grace` seconds is cancelled."""
        self._scheduler.pollers.discard(self)
        with suppress(JobLookupError):
            self._job.remove()
        if task := self._task:
            await asyncio.wait([task], timeout=grace)
            task.cancel()
            await asyncio.wait([task], timeout=0.2)
        self._scheduler.holdups.clear(self.name)

    def reschedule(self) -> None:
        if self in self._scheduler.pollers:
            due = datetime.now(UTC) + timedelta(seconds=max(0, self._due - monotonic()))
            self._job.modify(next_run_time=None if self._task else due)

    async def _run(self) -> None:
        if self._task or self not in self._scheduler.pollers:
            return
        self._task, self._is_requested = asyncio.current_task(), False
        self.reschedule()
        try:
            with suppress(asyncio.CancelledError):  # the scheduler would log it as a failure
                if not self.health or self.health.is_ready:
                    await self._attempt()
        finally:
            backoff = self.health.backoff.remaining if self.health else 0
            self._due = monotonic() + (0 if self._is_requested else backoff or self.interval)
            self._task = None
            self.reschedule()
        if self.health and self.health.record.paused:
            self._scheduler.holdups.clear(self.name)

    async def _attempt(self) -> None:
        started = monotonic()
        try:
            await self._poll()
        except (Exception, SystemExit) as error:
            self._note_failure(error)
        else:
            self._last_failure = None
            self._scheduler.holdups.clear(self.name)
            if self.health:
                self.health.answered(monotonic() - started)

    def _note_failure(self, error: BaseException) -> None:
        self._scheduler.holdups.report(self.name, error)
        if self.health and isinstance(error, CredentialsRefused):
            self.health.refused(error)
        elif self.health:
            self.health.failed(error)
        elif (reason := one_line(error)) != self._last_failure:
            self._last_failure = reason
            unexpected = None if isinstance(error, MetaserverError) else error
            log.error("%s is held up: %s", self.name, reason, exc_info=unexpected)


def _wall_minus_monotonic() -> float:
    return datetime.now(UTC).timestamp() - monotonic()
