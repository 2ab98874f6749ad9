"""Work is done once for all viewers, and a page never waits long for it."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from metaserver.errors import InputError
from metaserver.web.revisions import REVISIONS, Revisions, shared_page
from metaserver.web.sharing import Outcome, Patience, Shared

NO_TIME, ALL_THE_TIME = Patience(0, 0), Patience(600, 600)


class Work:
    """Returns how often it has been started, once it is let go."""

    def __init__(self):
        self.runs, self.let_go = 0, asyncio.Event()

    async def __call__(self):
        self.runs += 1
        await self.let_go.wait()
        return self.runs


async def test_viewers_share_one_run_for_each_basis():
    shared, work = Shared(), Work()
    work.let_go.set()
    assert await asyncio.gather(*(shared.result("key", 1, work) for _ in range(200))) == [1] * 200
    assert await shared.result("key", 2, work) == 2
    assert await shared.result("key", 3, work, will_do=lambda earlier: earlier >= 2) == 2


async def test_late_work_is_announced_and_the_older_outcome_stands_in():
    announced = asyncio.Event()
    shared, work = Shared(announced.set), Work()
    assert await shared.latest("key", 1, work, NO_TIME) == Outcome()
    assert await shared.latest("key", 2, work, NO_TIME) == Outcome()
    work.let_go.set()
    await announced.wait()
    assert await shared.latest("key", 3, work, NO_TIME) == Outcome(1)
    assert await shared.latest("key", 3, work, ALL_THE_TIME) == Outcome(2)


async def test_only_a_crowd_makes_do_with_the_page_it_was_just_given():
    app, shared, revisions = web.Application(), Shared(), Revisions()
    app[REVISIONS] = revisions

    async def draw(revision):
        return str(revision)

    async def shown(headers=None):
        request = make_mocked_request("GET", "/targets/T1", headers, app=app)
        return int((await shared_page(request, shared, "T1", draw)).body)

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

    shared = Shared()
    assert await shared.latest("page", 1, fail, ALL_THE_TIME) == Outcome(trouble="no good")
    for _ in range(2):
        with pytest.raises(InputError):
            await shared.result("api", 1, fail)
    assert len(attempts) == 3
