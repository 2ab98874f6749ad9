"""Starts the parts of the server, and stops them in reverse."""

from __future__ import annotations

import logging
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

# Elsewhere it is imported on first use, but threads that do so at once can get it half initialised.
import scipy.cluster.hierarchy  # noqa: F401
from aiohttp import web

from metaserver.answers.service import QueryService
from metaserver.collection.collector import Collector
from metaserver.collection.mail.mailbox import Handler
from metaserver.config.consistency import check_consistency
from metaserver.config.root import Config
from metaserver.config.token import Token, load_token
from metaserver.errors import InputError
from metaserver.evaluation.evaluator import Evaluator
from metaserver.registry import BUILT_IN, Registry
from metaserver.runtime.background import CoalescingTasks, in_own_thread
from metaserver.runtime.scheduler import Scheduler
from metaserver.scoring.engine import Engine
from metaserver.scoring.method_spec import check_methods
from metaserver.scoring.runners import Runner
from metaserver.scoring.runners.dask_cluster import DaskCluster
from metaserver.scoring.runners.vetting import vetted_registry
from metaserver.scoring.runners.workers import Workers
from metaserver.scoring.warm_up import warm_up
from metaserver.season.live_target import maintained_methods
from metaserver.season.season import Season
from metaserver.store.claim import claimed
from metaserver.store.layout import UPLOADS
from metaserver.web.app import make_app
from metaserver.web.keys import EVALUATOR, QUERIES

log = logging.getLogger(__name__)
IDLE_WORKER_SECONDS = 300
LONGEST_REQUEST_LINE = 65_536  # a query sent by GET holds whole sequences
NEED_A_RESTART = (
    "data",
    "plugins",
    "server.host",
    "server.port",
    "scoring.threads",
    "scoring.cluster",
    "scoring.plugin_timeout",
    "scoring.plugin_memory_mb",
)


@dataclass
class Daemon:
    season: Season
    collector: Collector
    queries: QueryService
    evaluator: Evaluator
    read_config: Callable[[], Config]
    url: str = ""
    token: Token | None = None

    def how_to_sign_in(self) -> str:
        """Only a token made just now is shown, so that it is not in the log of every start."""
        assert self.token
        address = (self.season.config.server.url or self.url).rstrip("/")
        if self.token.is_new:
            return f"Sign in at {address}/?token={self.token.value}"
        return f"Sign in at {address}/sign-in with the token in {self.token.source}"

    async def reload(self) -> None:
        """Read the config again. If it has a mistake or can't be applied whole, the running one stays."""
        config = await in_own_thread(self.read_config)
        for key in NEED_A_RESTART:
            if attrgetter(key)(config) != attrgetter(key)(self.season.config):
                raise InputError(f"{key}: changing it needs a restart")
        await in_own_thread(check_config, config, self.season.registry, self.season.engine.runner)
        connections = await self.collector.connect(config)
        self.season.reconfigure(config)
        await self.collector.reload(connections)
        await self.queries.reload()
        log.info("Reloaded the configuration")


@asynccontextmanager
async def running(read_config: Callable[[], Config], open_to_all: bool = False) -> AsyncIterator[Daemon]:
    config = read_config()
    async with AsyncExitStack() as stack:
        stack.enter_context(claimed(config.data))
        await in_own_thread(shutil.rmtree, config.data / UPLOADS, ignore_errors=True)
        registry = await in_own_thread(vetted_registry, config.plugins, config.scoring)
        for provider, reason in registry.failures.items():
            log.warning("Plugin %s is left out: %s", provider, reason)
        workers = Workers(config.scoring)
        stack.callback(workers.close)
        runner = await _with_cluster(workers, stack)
        await in_own_thread(check_config, config, registry, runner)

        scheduler = Scheduler()
        scheduler.start()
        stack.push_async_callback(scheduler.stop)
        season = Season(config, Engine(registry, runner), scheduler)
        stack.push_async_callback(season.stop)
        await season.start()
        _warm_up_soon(season, stack)

        collector = Collector(season)
        connections = await collector.connect(config)
        queries = QueryService(season, collector)
        daemon = Daemon(season, collector, queries, Evaluator(season), read_config)
        collector.mailbox.handlers = mail_handlers(collector, queries)
        stack.push_async_callback(queries.stop)
        await queries.store.load()
        stack.push_async_callback(daemon.evaluator.stop)
        await daemon.evaluator.start()
        daemon.token = None if open_to_all else load_token(config.data)
        await _listen(daemon, stack)
        stack.push_async_callback(collector.stop)
        await collector.start(connections)
        await queries.start()
        scheduler.every(
            "Ending idle workers", 60, partial(in_own_thread, workers.retire_idle, IDLE_WORKER_SECONDS)
        )
        yield daemon


def mail_handlers(collector: Collector, queries: QueryService) -> list[Handler]:
    """Each mail goes to the first that takes it."""
    return [
        queries.replies.take_too_large,
        queries.replies.take_reply,  # before partners' mail: a bounced answer may hold a job's token
        queries.intake.take_mail,
        collector.take_mail,
        queries.replies.take_complaint,
    ]


def check_config(config: Config, registry: Registry, runner: Runner) -> None:
    """Find the mistakes that only the plugins can tell. `Collector.connect` finds those of partners."""
    check_methods(config, registry, runner)
    check_consistency(config)


async def _with_cluster(workers: Workers, stack: AsyncExitStack) -> Runner:
    if not workers.config.cluster:
        return workers
    cluster = await in_own_thread(DaskCluster, workers.config.cluster, workers, ["bulk"])
    stack.push_async_callback(in_own_thread, cluster.close)
    return cluster


def _warm_up_soon(season: Season, stack: AsyncExitStack) -> None:
    providers = season.registry.methods.providers
    methods = [
        name for name in maintained_methods(season.config, season.registry) if providers[name] == BUILT_IN
    ]
    tasks = CoalescingTasks()
    tasks.request(warm_up, lambda: in_own_thread(warm_up, season.engine, methods))
    stack.callback(tasks.cancel)


async def _listen(daemon: Daemon, stack: AsyncExitStack) -> None:
    server = daemon.season.config.server
    app = make_app(
        daemon.season, daemon.collector, daemon.reload, daemon.token.value if daemon.token else None
    )
    app[QUERIES], app[EVALUATOR] = daemon.queries, daemon.evaluator
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, max_line_size=LONGEST_REQUEST_LINE)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    site = web.TCPSite(runner, server.host, server.port)
    try:
        await site.start()
    except OSError as error:
        raise InputError(
            f"server.port: can't listen on {server.host}:{server.port}: {error.strerror}"
        ) from error
    daemon.url = site.name
