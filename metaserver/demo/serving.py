"""The real daemon, fed by the simulated partners."""

from __future__ import annotations

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from metaserver.config.root import Config
from metaserver.config.server import ServerConfig
from metaserver.daemon import Daemon, running
from metaserver.demo import simulated_partners


@asynccontextmanager
async def running_demo(config: Config, within: Path | None = None) -> AsyncIterator[Daemon]:
    """It needs no token, so it takes only the port and the plugins from a real season's settings.

    Its data is in a fresh folder that goes when it ends, inside `within` if that is given.
    """
    if within:
        within.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="metaserver-demo-", dir=within) as data:
        async with simulated_partners() as demo:
            server = ServerConfig(port=config.server.port)
            settings = Config(data=Path(data), plugins=config.plugins, server=server, partners=demo.partners)
            async with running(lambda: settings, open_to_all=True) as daemon:
                for record in demo.targets:
                    await daemon.season.add_target(record)
                yield daemon
