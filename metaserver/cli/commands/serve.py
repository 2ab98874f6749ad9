from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from metaserver.cli.settings import config_option, data_option, plugins_option, read_config

if TYPE_CHECKING:
    from metaserver.daemon import Daemon

DEMO_ADVICE = "Open it in a browser: simulated partners answer over the next minute. Ctrl-C ends it."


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

    from metaserver.cli.service import run_until_stopped, set_up_logging
    from metaserver.daemon import running

    set_up_logging()
    settings = partial(read_config, config_file, data, plugin_folder, server={"port": port})
    if demo:
        from metaserver.demo.serving import running_demo
    asyncio.run(run_until_stopped(running_demo(settings(), data) if demo else running(settings), _announce))


def _announce(daemon: Daemon) -> None:
    click.echo(f"Serving on {daemon.url}", err=True)
    click.echo(daemon.how_to_sign_in() if daemon.token else DEMO_ADVICE, err=True)
