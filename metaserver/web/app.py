"""Puts the web application together."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Iterator
from types import ModuleType

from aiohttp import web

from metaserver.collection.collector import Collector
from metaserver.season.season import Season
from metaserver.web import access, api, pages
from metaserver.web.failures import explain_failures
from metaserver.web.keys import COLLECTOR, RELOAD, SEASON


def make_app(
    season: Season, collector: Collector, reload: Callable[[], Awaitable[None]], token: str | None
) -> web.Application:
    app = web.Application(middlewares=[explain_failures], client_max_size=4 << 20)
    app[SEASON], app[COLLECTOR], app[RELOAD] = season, collector, reload
    access.install(app, token)
    for module in _modules_of(api, pages):
        app.add_routes(getattr(module, "routes", ()))
        if hasattr(module, "install"):
            module.install(app)
    return app


def _modules_of(*packages: ModuleType) -> Iterator[ModuleType]:
    for package in packages:
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            yield importlib.import_module(found.name)
