"""A clock that tests can move. It also runs on by itself, so real servers and threads still work."""

import asyncio
import time
from datetime import datetime

import pytest

from metaserver.runtime.scheduler import Scheduler


class FakeClock:
    def __init__(self):
        self.passed = self.wall_shift = 0
        self.schedulers = []

    def time(self):
        return time.time() + self.passed + self.wall_shift

    def monotonic(self):
        return time.monotonic() + self.passed

    async def advance(self, seconds):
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
    fake, start = FakeClock(), Scheduler.start

    class FakeDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(fake.time(), tz)

    monkeypatch.setattr("metaserver.runtime.clock.time", fake)
    for module in ("metaserver.runtime.scheduler", "apscheduler.schedulers.base"):
        monkeypatch.setattr(f"{module}.datetime", FakeDatetime)
    monkeypatch.setattr(Scheduler, "start", lambda self: fake.schedulers.append(self) or start(self))
    return fake
