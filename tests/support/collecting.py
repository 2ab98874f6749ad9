"""A season with a running collector, and small web servers for it to poll."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass
from unittest.mock import patch

from aiohttp import web
from aiohttp.test_utils import TestServer

from metaserver.collection.collector import Collector
from metaserver.config.root import Config
from metaserver.registry import Registry
from metaserver.runtime.scheduler import Scheduler
from metaserver.scoring.engine import Engine
from metaserver.scoring.runners import Threads
from metaserver.season.season import Season
from metaserver.store.records import TargetRecord
from metaserver.testing.pools import simulated_pool

POOL = simulated_pool(models=6, servers=2, residues=40)
DIMER = simulated_pool(models=2, servers=1, residues=40, copies=2)
QUICK = {"poll_interval": 0.1, "backoff": 0.1, "max_backoff": 0.3, "requests_per_minute": None}


async def until(condition, timeout=30):
    """Wait for a condition to hold, and return its value."""
    async with asyncio.timeout(timeout):
        while not (value := condition()):
            await asyncio.sleep(0.02)
    return value


@dataclass
class Collecting:
    season: Season
    collector: Collector

    async def add(self, target_id="T1", pool=POOL, **fields):
        await self.season.add_target(TargetRecord(id=target_id, subunits=pool.target.subunits, **fields))

    def job(self, partner, target_id="T1"):
        return next((job for job in self.collector.jobs_of(target_id) if job.partner == partner), None)

    def health(self, partner):
        return next(report.health for report in self.collector.partners() if report.name == partner)

    async def reaches(self, state, partner, target_id="T1"):
        try:
            return await until(lambda: (job := self.job(partner, target_id)) and job.state == state and job)
        except TimeoutError:
            raise AssertionError(f"not {state}: {self.job(partner, target_id)!r}") from None

    async def stored(self, target_id="T1"):
        """The prediction of every stored model, revised ones included."""
        if target_id not in self.season.records:
            return []
        return [model.prediction for model in (await self.season.open(target_id)).stored.pool.models]

    async def names(self, target_id="T1"):
        return sorted((prediction.server, prediction.name) for prediction in await self.stored(target_id))

    async def holds(self, count, target_id="T1"):
        """Wait until that many models are stored, and return them."""
        async with asyncio.timeout(30):
            while len(stored := await self.stored(target_id)) < count:
                await asyncio.sleep(0.02)
        return stored

    async def held_up(self, clock, what):
        """Let minutes pass on the fake clock until that work counts as held up."""
        async with asyncio.timeout(30):
            while not (found := [each for each in self.season.holdups.overdue() if each.what == what]):
                await asyncio.sleep(0.05)
                await clock.jump(61)
        return found[0]

    async def reconfigure(self, **partners):
        self.season.config = config_for(self.season.config.data, partners)
        await self.collector.reload()


def config_for(data, partners, mail=None):
    return Config.model_validate({"data": data, "partners": partners, "mail": mail or {}})


@asynccontextmanager
async def collecting(data, mail=None, plugins=None, **partners):
    scheduler = Scheduler()
    scheduler.start()
    season = Season(config_for(data, partners, mail), Engine(Registry(plugins), Threads(1)), scheduler)
    await season.start()
    collector = Collector(season)
    collector.mailbox.handlers = [collector.take_mail]
    try:
        with patch("metaserver.collection.collector.TICK", 0.03):
            await collector.start()
        yield Collecting(season, collector)
    finally:
        await collector.stop()
        await season.stop()
        await scheduler.stop()


@asynccontextmanager
async def website(handler):
    """A server on loopback that hands every request to one function. Yields its address."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app) as server:
        yield str(server.make_url("")).rstrip("/")


def host_of(url):
    return url.removeprefix("http://")
