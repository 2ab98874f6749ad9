"""What request handlers can reach through `request.app`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from aiohttp import web

from metaserver.answers.service import QueryService
from metaserver.collection.collector import Collector
from metaserver.evaluation.evaluator import Evaluator
from metaserver.season.season import Season

SEASON = web.AppKey("season", Season)
COLLECTOR = web.AppKey("collector", Collector)
QUERIES = web.AppKey("queries", QueryService)
EVALUATOR = web.AppKey("evaluator", Evaluator)
RELOAD = web.AppKey[Callable[[], Awaitable[None]]]("reload")  # reads the config file again
