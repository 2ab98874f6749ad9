from __future__ import annotations

import shutil
from pathlib import Path

import click

from metaserver.cli.settings import config_option, data_option, read_config
from metaserver.errors import StoreError


@click.command()
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path))
@config_option
@data_option
@click.option("--keep", type=click.IntRange(1), help="Afterwards, delete all but this many newest backups.")
def backup(destination: Path, config_file: Path | None, data: Path | None, keep: int | None) -> None:
    """Copy the season into a new, dated folder inside DESTINATION. The daemon may be running."""
    from metaserver.store.backup import back_up, backups_in

    made = back_up(read_config(config_file, data).data, destination)
    click.echo(made.folder)
    if made.problems:  # and so the older backups, which may have those targets, all stay
        raise StoreError(f"the backup holds every target but these: {'. '.join(made.problems)}")
    for old in backups_in(destination)[:-keep] if keep else ():
        shutil.rmtree(old)
