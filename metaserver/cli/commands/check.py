from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from metaserver.cli.output import print_table
from metaserver.cli.settings import config_option, data_option, plugins_option, read_config


@click.command()
@config_option
@data_option
@plugins_option
@click.option("--offline", is_flag=True, help="Try no partner, mail server or target list.")
@click.option("--send-alert", is_flag=True, help="Also send a test alert by mail and webhook.")
def check(
    config_file: Path | None, data: Path | None, plugin_folder: Path | None, offline: bool, send_alert: bool
) -> None:
    """Test the config, partners, mail and disk.

    No sequence is sent, so it can't tell whether a partner accepts its token.
    """
    import asyncio

    from metaserver.cli.checkup import check_up

    findings = asyncio.run(check_up(read_config(config_file, data, plugin_folder), offline, send_alert))
    print_table([asdict(finding) for finding in findings])
    if failed := [finding.check for finding in findings if finding.result == "FAILED"]:
        raise click.ClickException(f"failed: {', '.join(failed)}")
