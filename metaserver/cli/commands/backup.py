from __future__ import annotations

from pathlib import Path

import click

from metaserver.cli.settings import config_option, data_option, read_config
from metaserver.errors import StoreError


@click.command()
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path))
@config_option
@data_option
@click.option("--keep", type=click.IntRange(1), help="If it succeeds, keep only this many complete backups.")
def backup(destination: Path, config_file: Path | None, data: Path | None, keep: int | None) -> None:
    """Copy the season into a new, dated folder inside DESTINATION. The daemon may be running."""
    from metaserver.backup.copies import back_up

    made = back_up(read_config(config_file, data).data, destination, keep)
    click.echo(made.folder)
    if made.problems:
        raise StoreError(
            f"the backup is incomplete, and no older one was deleted: {'. '.join(made.problems)}"
        )
