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
    """Copy the season into a new, dated folder inside DESTINATION. The daemon may be running.

    A backup holds the catalogue, the targets, the profile and the track records. It does not hold the token,
    config.toml, the inbox or the partners' working folders.

    Every copy is read back and checked. A damaged file goes into the backup's `damaged/` folder, and the
    command then fails and deletes no older backup.
    """
    from metaserver.backup.copies import back_up

    made = back_up(read_config(config_file, data).data, destination, keep)
    click.echo(made.folder)
    if made.problems:
        raise StoreError(
            f"the backup is incomplete, and no older one was deleted: {'. '.join(made.problems)}"
        )
