"""A season with its query service and web application in this process, for tests of answering."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from unittest.mock import patch

from aiohttp.test_utils import TestClient, TestServer

from metaserver.answers.service import QueryService
from metaserver.answers.status import status_of
from metaserver.collection.collector import Collector
from metaserver.config.root import Config
from metaserver.daemon import mail_handlers
from metaserver.evaluation.evaluator import Evaluator
from metaserver.registry import Registry
from metaserver.runtime.scheduler import Scheduler
from metaserver.scoring.engine import Engine
from metaserver.scoring.runners import Threads
from metaserver.season.season import Season
from metaserver.store.records import now
from metaserver.testing.pools import simulated_pool
from metaserver.web.app import make_app
from metaserver.web.keys import EVALUATOR, QUERIES
from tests.support import organisers
from tests.support.collecting import until
from tests.support.daemon import TOKEN

POOL = simulated_pool(models=8, servers=4, residues=40)
QUERY = {"TARGET": "T1", "SEQUENCE": POOL.sequence, "REPLY-E-MAIL": organisers.MODELS}
SIGNED = {"Authorization": f"Bearer {TOKEN}"}
TICK = 0.02
ANSWERS = {
    "author": organisers.AUTHOR,
    "provisional_minutes": 0,
    "resend_minutes": 0.001,
    "retry_interval": 0.05,
    "max_retry_interval": 0.05,
    "casp": {"reply_addresses": [organisers.DOMAIN], "acknowledge_to": organisers.ACKNOWLEDGEMENTS},
    "cameo": {"reply_addresses": ["@cameo.example.org"]},
}


def merged(settings, changes):
    return settings | {
        key: merged(settings.get(key) or {}, value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }


@dataclass
class Running:
    settings: dict
    season: Season
    service: QueryService
    client: TestClient

    async def ask(self, hours_ago=0, source="HTTP", **fields):
        received = now() - timedelta(hours=hours_ago)
        return await self.service.intake.take_fields(list((QUERY | fields).items()), source, received)

    async def reconfigure(self, **changes):
        self.settings = merged(self.settings, changes)
        self.season.reconfigure(Config.model_validate(self.settings))
        await self.service.collector.reload()
        await self.service.reload()

    def messages(self, kind="answer", state=None):
        messages = self.service.store.messages.values()
        return [message for message in messages if message.kind == kind and state in (None, message.state)]

    def alerts(self):
        return [alert.text for alert in self.service.store.alerts.values()]

    async def alerted(self, words):
        return await until(lambda: next((text for text in self.alerts() if words in text), None))

    async def reaches(self, state):
        """Wait for the newest query to be in that state."""
        await until(lambda: status_of(self.service).queries[-1].state == state, timeout=120)

    async def idles(self):
        """Give it time to do what it shouldn't."""
        await asyncio.sleep(10 * TICK)


@asynccontextmanager
async def serving(data, plugins=None, **sections):
    settings = merged({"data": data, "answers": ANSWERS, "alerts": {"min_free_mb": 0}}, sections)
    scheduler = Scheduler()
    scheduler.start()
    season = Season(Config.model_validate(settings), Engine(Registry(plugins), Threads(1)), scheduler)
    collector = Collector(season)
    service = QueryService(season, collector)
    async with AsyncExitStack() as stack:
        for name in (
            "answers.service.TICK",
            "answers.outbox.TICK",
            "answers.service.REVIEW_INTERVAL",
            "collection.collector.TICK",
        ):
            stack.enter_context(patch(f"metaserver.{name}", TICK))
        stack.push_async_callback(scheduler.stop)
        collector.mailbox.handlers = mail_handlers(collector, service)
        await service.store.load()
        for part in (season, collector, service):
            stack.push_async_callback(part.stop)
            await part.start()
        app = make_app(season, collector, service.reload, TOKEN)
        app[QUERIES], app[EVALUATOR] = service, Evaluator(season)
        yield Running(settings, season, service, await stack.enter_async_context(TestClient(TestServer(app))))
