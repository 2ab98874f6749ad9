import asyncio
import threading

import pytest

from metaserver.errors import StoreError
from metaserver.net.errors import Unavailable
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.health import Health
from metaserver.runtime.holdups import Holdups
from metaserver.runtime.scheduler import Scheduler
from metaserver.runtime.write_behind import WriteBehind

HOUR = 3600


@pytest.fixture
async def scheduler(clock):
    scheduler = Scheduler()
    scheduler.start()
    yield scheduler
    await scheduler.stop()


class Work:
    runs, error = 0, None

    async def __call__(self):
        self.runs += 1
        if self.error:
            raise self.error


async def runs_after(clock, work, *steps):
    counts = []
    for seconds in steps:
        await clock.jump(seconds)
        counts.append(work.runs)
    return counts


async def test_a_poller_is_a_job_that_runs_at_once_and_then_at_its_interval(clock, scheduler):
    poller = scheduler.every("Work", 1000, work := Work())
    assert [job.name for job in scheduler.get_jobs()] == ["Work"]
    assert await runs_after(clock, work, 0, 900, 101, 10_000) == [1, 1, 2, 3]
    await poller.stop()
    assert (await runs_after(clock, work, 2000), scheduler.get_jobs()) == ([3], [])


@pytest.mark.parametrize("shift", [HOUR, -HOUR])
async def test_setting_the_clock_changes_no_interval(clock, scheduler, shift):
    scheduler.every("Work", 1000, work := Work())
    await clock.advance(0)
    clock.set_back(shift)
    assert await runs_after(clock, work, 900, 101) == [1, 2]


async def test_runs_never_overlap_and_requests_merge(clock, scheduler):
    work, release = Work(), asyncio.Event()

    async def slow():
        await work()
        await release.wait()

    poller = scheduler.every("Work", 1000, slow)
    await clock.advance(0)
    poller.run_soon()
    poller.run_soon()
    assert await runs_after(clock, work, 5000) == [1]
    release.set()
    assert await runs_after(clock, work, 0, 900) == [2, 2]


async def test_a_failing_poller_backs_off_and_is_a_holdup_until_it_succeeds(clock, scheduler):
    work = Work()
    work.error = Unavailable("it is busy", retry_after=5000)
    scheduler.every("Work", 1000, work, Health("the service", Backoff()))
    assert (await runs_after(clock, work, 0, 30), scheduler.holdups.overdue()) == ([1, 1], [])
    assert await runs_after(clock, work, 4000) == [1]
    assert [(each.what, each.why) for each in scheduler.holdups.overdue()] == [("Work", "it is busy")]
    work.error = None
    assert (await runs_after(clock, work, 1000), scheduler.holdups.overdue()) == ([2], [])


async def test_an_unexpected_failure_is_logged_once(clock, scheduler, caplog):
    work = Work()
    work.error = KeyError("odd")
    scheduler.every("Work", 1000, work)
    assert await runs_after(clock, work, 0, 1001, 1001) == [1, 2, 3]
    assert caplog.text.count("Traceback") == 1


def test_backoff_doubles_with_jitter_up_to_its_cap(clock):
    backoff, shares = Backoff(1000, 5000), set()
    for most in (1000, 2000, 4000, 5000, 5000):
        backoff.failed()
        assert most / 2 - 10 <= backoff.remaining <= most
        shares.add(round(backoff.remaining / most, 3))
        clock.passed += most
    assert len(shares) > 1


def test_a_stored_wait_is_not_lengthened_by_a_clock_that_was_set_back(clock):
    health = Health("lab", Backoff())
    health.failed(Unavailable("it is busy", retry_after=600))
    clock.set_back(HOUR)
    assert Health("lab", Backoff(), health.record).backoff.remaining == pytest.approx(600, abs=10)


async def test_changes_wait_in_memory_while_the_disk_is_full(clock):
    holdups, disk, has_room = Holdups(), {}, threading.Event()

    def write(batch):
        if not has_room.is_set():
            raise StoreError("the disk is full")
        disk.update(batch)

    store = WriteBehind("numbers", write, holdups)
    store.put("a", 1)
    store.put("b", 2)
    assert not await store.try_save()
    store.put("a", 3)
    await clock.advance(61)
    assert (store.get("b"), [each.what for each in holdups.overdue()]) == (2, ["Saving numbers"])
    has_room.set()
    await store.save()
    assert (disk, store.get("b"), holdups.overdue()) == ({"a": 3, "b": 2}, None, [])
