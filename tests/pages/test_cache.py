"""Work is done once for all viewers, and a page never waits long for it."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from metaserver.errors import InputError
from metaserver.runtime.cache import Latest, ResultCache, Timeouts
from metaserver.web.revisions import REVISIONS, Revisions, cached_page

NO_TIME, ALL_THE_TIME = Timeouts(0, 0), Timeouts(600, 600)


class Work:
    """Returns how often it has been started, once it is let go."""

    def __init__(self):
        self.runs, self.let_go = 0, asyncio.Event()

    async def __call__(self):
        self.runs += 1
        await self.let_go.wait()
        return self.runs


async def test_viewers_share_one_run_for_each_revision():
    cache, work = ResultCache(), Work()
    work.let_go.set()
    assert await asyncio.gather(*(cache.result("key", 1, work) for _ in range(200))) == [1] * 200
    assert await cache.result("key", 2, work) == 2
    assert await cache.result("key", 3, work, accepts=lambda earlier: earlier >= 2) == 2


async def test_late_work_is_announced_and_the_older_result_stands_in():
    announced = asyncio.Event()
    cache, work = ResultCache(on_late_result=announced.set), Work()
    assert await cache.latest("key", 1, work, NO_TIME) == Latest()
    assert await cache.latest("key", 2, work, NO_TIME) == Latest()
    work.let_go.set()
    await announced.wait()
    assert await cache.latest("key", 3, work, NO_TIME) == Latest(1)
    assert await cache.latest("key", 3, work, ALL_THE_TIME) == Latest(2)


async def test_only_a_crowd_makes_do_with_the_page_it_was_just_given():
    app, cache, revisions = web.Application(), ResultCache(), Revisions()
    app[REVISIONS] = revisions

    async def draw(revision):
        return str(revision)

    async def shown(headers=None):
        request = make_mocked_request("GET", "/targets/T1", headers, app=app)
        return int((await cached_page(request, cache, "T1", draw)).body)

    await shown()
    revisions.page_changed("T1")
    alone = await shown()
    assert alone == revisions.of_pages("T1")

    revisions.streams.update(range(10_000))
    revisions.page_changed("T1")
    assert await shown() == alone
    assert await shown({"X-Revision": str(alone + 1)}) == alone + 1


async def test_a_failure_is_shown_on_a_page_and_tried_again_by_the_api():
    attempts = []

    async def fail():
        attempts.append(None)
        raise InputError("no good")

    cache = ResultCache()
    assert await cache.latest("page", 1, fail, ALL_THE_TIME) == Latest(error="no good")
    for _ in range(2):
        with pytest.raises(InputError):
            await cache.result("api", 1, fail)
    assert len(attempts) == 3


async def test_slow_work_skips_the_revisions_that_are_overtaken():
    cache, let_go, started = ResultCache(), asyncio.Event(), []

    async def compute(revision):
        started.append(revision)
        await let_go.wait()
        return revision

    def ask(revision):
        return asyncio.create_task(cache.at_least("key", revision, lambda: compute(revision)))

    callers = [ask(revision) for revision in (1, 2, 4, 3, 1)]
    await asyncio.wait(callers, timeout=0.01)
    assert started == [1]
    callers.pop(2).cancel()
    let_go.set()
    assert await asyncio.gather(*callers) == [1, 4, 4, 1]
    assert await ask(2) == 4 and started == [1, 4]


async def test_the_result_that_was_used_longest_ago_is_dropped():
    cache, work = ResultCache(size=2), Work()
    work.let_go.set()
    assert [await cache.result(key, 1, work) for key in "abacab"] == [1, 2, 1, 3, 1, 4]
