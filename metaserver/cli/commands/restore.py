from __future__ import annotations

from pathlib import Path

import click

from metaserver.cli.settings import config_option, data_option, read_config
from metaserver.errors import StoreError
from metaserver.wording import count


@click.command()
@click.argument("backup", type=click.Path(exists=True, file_okay=False, path_type=Path))
@config_option
@data_option
@click.option("--target", "target_id", metavar="ID", help="Put only this target back, among the others.")
def restore(backup: Path, config_file: Path | None, data: Path | None, target_id: str | None) -> None:
    """Fill an empty data folder from BACKUP, or from the newest backup inside it. Stop the daemon first.

    Given a folder of backups, it takes each file from the newest one in which that file is intact. Nothing is
    overwritten: with `--target`, the present file moves to `<data>/replaced/`.
    """
    from metaserver.backup import copies
    from metaserver.store.claim import claimed

    backups, data = copies.find_backups(backup), read_config(config_file, data).data
    with claimed(data):
        if target_id:
            source, aside = copies.restore_target(backups, data, target_id)
            click.echo(
                f"Restored {target_id} from {source}" + (f"; its former file is in {aside}" if aside else "")
            )
            return
        restored = copies.restore(backups, data)
    click.echo(f"Restored {count(restored.targets, 'target')} from {backups[0]} into {data}")
    for name, source in restored.from_older.items():
        click.echo(f"{name} is from {source}, the newest backup in which it is intact")
    if restored.problems:
        raise StoreError(f"found no intact copy of these: {'. '.join(restored.problems)}")
