from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from metaserver.cli.settings import config_option, data_option, plugins_option, read_config

if TYPE_CHECKING:
    from metaserver.config.root import Config


@click.command()
@config_option
@data_option
@plugins_option
@click.option("--port", type=click.IntRange(0, 65535), help="The port to listen on; 0 picks a free one.")
@click.option("--demo", is_flag=True, help="Rank simulated partners' models, without a network or a token.")
def serve(
    config_file: Path | None, data: Path | None, plugin_folder: Path | None, port: int | None, demo: bool
) -> None:
    """Poll partners, score their models and serve live rankings."""
    import asyncio

    _set_up_logging()
    settings = partial(read_config, config_file, data, plugin_folder, server={"port": port})
    asyncio.run(_serve_demo(settings(), keep_in=data) if demo else _serve(settings))


async def _serve(settings: Callable[[], Config]) -> None:
    from metaserver.daemon import running

    async with running(settings) as daemon:
        click.echo(f"Serving on {daemon.url}", err=True)
        click.echo(daemon.how_to_sign_in(), err=True)
        await daemon.wait_for_signals()


async def _serve_demo(config: Config, keep_in: Path | None) -> None:
    from metaserver.demo.serving import running_demo

    async with running_demo(config, keep_in) as daemon:
        click.echo(f"Serving on {daemon.url}", err=True)
        click.echo(
            "Open it in a browser: simulated partners answer over the next minute. Ctrl-C ends it.", err=True
        )
        await daemon.wait_for_signals()


def _set_up_logging() -> None:
    from metaserver.contract.secrets import scrubbed

    class WithoutSecrets(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return scrubbed(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(WithoutSecrets("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("metaserver").setLevel(logging.INFO)
