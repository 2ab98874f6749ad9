"""A clock that tests can move. It also runs on by itself, so real servers and threads still work."""

import asyncio
import time
from datetime import datetime

import pytest

from metaserver.collection.partner_runner import PartnerRunner
from metaserver.runtime.scheduler import Scheduler


class FakeClock:
    def __init__(self):
        self.passed = self.wall_shift = 0
        self.schedulers, self.partner_runners = [], []

    def time(self):
        return time.time() + self.passed + self.wall_shift

    def monotonic(self):
        return time.monotonic() + self.passed

    async def advance(self, seconds):
        """Jump between runs and calls, since one that spanned the jump would seem to have taken that long."""
        async with asyncio.timeout(120):
            while self._is_work_under_way():
                await asyncio.sleep(0.002)
        await self.jump(seconds)

    def _is_work_under_way(self):
        pollers = (poller for scheduler in self.schedulers for poller in scheduler.pollers)
        return any(poller._task for poller in pollers) or any(
            each.open_calls for each in self.partner_runners
        )

    async def jump(self, seconds):
        """Let time pass at once, and start the pollers that have become due."""
        self.passed += seconds
        for scheduler in self.schedulers:
            if scheduler.running:
                for poller in scheduler.pollers:  # or APScheduler would count every run that was missed
                    poller.reschedule()
                scheduler.wakeup()
        for _ in range(20):
            await asyncio.sleep(0)

    def set_back(self, seconds):
        """As an administrator would: only the wall clock moves."""
        self.wall_shift -= seconds


@pytest.fixture
def clock(monkeypatch):
    """Ask for it before any fixture that makes a scheduler."""
    fake, start, init = FakeClock(), Scheduler.start, PartnerRunner.__init__

    class FakeDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(fake.time(), tz)

    monkeypatch.setattr("metaserver.runtime.clock.time", fake)
    for module in ("metaserver.runtime.scheduler", "apscheduler.schedulers.base"):
        monkeypatch.setattr(f"{module}.datetime", FakeDatetime)
    monkeypatch.setattr(Scheduler, "start", lambda self: fake.schedulers.append(self) or start(self))
    monkeypatch.setattr(
        PartnerRunner, "__init__", lambda self, *args: fake.partner_runners.append(self) or init(self, *args)
    )
    return fake
