from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from metaserver.cli.output import note, print_table
from metaserver.cli.settings import EXISTING_FILE, config_option, data_option, read_config


@click.command()
@click.argument("tables", metavar="[TABLE]...", nargs=-1, type=EXISTING_FILE)
@config_option
@data_option
def records(tables: tuple[Path, ...], config_file: Path | None, data: Path | None) -> None:
    """List the servers' track records, after importing any tables of results.

    A TABLE is one of CASP's result tables, or has the columns target, model, a score such as GDT_TS, TMscore
    or DockQ, and perhaps sequence.
    """
    from metaserver.evaluation.cases import raw_file
    from metaserver.evaluation.imported_results import results_in
    from metaserver.evaluation.plans import group_names
    from metaserver.scoring.calibration.track_records import store_results, stored_results

    config = read_config(config_file, data)
    if tables:
        imported = results_in(map(raw_file, tables), group_names(config))
        store_results(config.data, imported)
        note(f"Imported {len(imported)} targets. Reload a running daemon to apply them.")
    best_first = stored_results(config.data).best_first()
    print_table([asdict(record) for record in best_first])
    if not best_first:
        note(f"There are no track records in {config.data}.")
