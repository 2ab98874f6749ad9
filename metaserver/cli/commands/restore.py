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
    """Fill an empty data folder from BACKUP, or from the newest backup inside it. Stop the daemon first."""
    from metaserver.store import backup as backups
    from metaserver.store.claim import claimed

    backup, data = backups.find_backup(backup), read_config(config_file, data).data
    with claimed(data):
        if target_id:
            aside = backups.restore_target(backup, data, target_id)
            click.echo(
                f"Restored {target_id} from {backup}" + (f"; its former file is in {aside}" if aside else "")
            )
            return
        restored = backups.restore(backup, data)
    click.echo(f"Restored {count(restored.targets, 'target')} from {backup} into {data}")
    if restored.problems:
        raise StoreError(f"try an older backup, with --target, for these: {'. '.join(restored.problems)}")
