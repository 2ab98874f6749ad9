from __future__ import annotations

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from metaserver.cli.output import format_option, note, print_json, print_table, progress_bar
from metaserver.cli.pools import (
    cluster_option,
    interface_option,
    list_by_reason,
    paths_argument,
    server_option,
)
from metaserver.cli.settings import (
    command_engine,
    config_option,
    data_option,
    plugins_option,
    read_config,
    threads_option,
)
from metaserver.wording import count

if TYPE_CHECKING:
    from metaserver.screening.run import Screen

SHOWN = ("probability", "ipsae", "iptm", "agreement", "models", "sources")
NAME_WIDTH, SOURCES_WIDTH = 40, 60


@click.command()
@paths_argument
@format_option("table", "tsv", "csv", "json")
@interface_option
@click.option(
    "--export",
    "export_folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write each target's best model here, with expected lDDT in the B column.",
)
@click.option("--top", metavar="N", type=click.IntRange(1), help="Print and export only the best N targets.")
@click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a self-contained HTML page."
)
@click.option(
    "--checkpoint",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep rows in this folder, so that a second run ranks only what is new.",
)
@server_option
@threads_option
@cluster_option
@config_option
@data_option
@plugins_option
def screen(
    paths: tuple[Path, ...],
    output: str,
    interface: str | None,
    export_folder: Path | None,
    top: int | None,
    report: Path | None,
    checkpoint: Path | None,
    server: str | None,
    threads: int | None,
    cluster: str | None,
    config_file: Path | None,
    data: Path | None,
    plugin_folder: Path | None,
) -> None:
    """Rank a screen: a row for each distinct target, best first.

    A row describes the target's best model: the `probability` that its weakest link is right, its
    `agreement` with the other models, its expected `dockq`, and as `accuracy` its expected GDT_TS or, for
    RNA, TM-score. JSON has the rows under `targets`, with their `sequences`, and lists the `failures` and the
    `refused` files.
    """
    from metaserver.screening import run

    config = read_config(config_file, data, plugin_folder, scoring={"cluster": cluster})
    found = run.screen(
        *paths,
        interface=interface,
        server=server,
        threads=threads,
        config=config,
        checkpoint=checkpoint,
        engine=command_engine(config, threads),
        bar=progress_bar,
    )
    _print(found, output, top)
    if export_folder:
        note(f"Wrote {count(len(found.export(export_folder, top)), 'model')} to {export_folder}")
    if report:
        from metaserver.web.screen_report import screen_report

        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(screen_report(found), encoding="utf-8")
        note(f"Wrote {report}")
    list_by_reason("refused", ((one.path, one.detail) for one in found.refused))
    list_by_reason("failed", found.failures.items())
    note(f"{found.name}: {count(len(found), 'target')}, {count(sum(row.models for row in found), 'model')}.")


def _print(found: Screen, output: str, top: int | None) -> None:
    from metaserver.export.tables import delimited

    rows = found.rows[:top]
    if output == "json":
        print_json(
            {
                "screen": found.name,
                "interface": found.interface,
                "targets": list(map(asdict, rows)),
                "failures": found.failures,
                "refused": list(map(asdict, found.refused)),
            }
        )
    elif output == "table":
        # Single chains have no probability, so they show what is expected of their fold.
        extra = ["accuracy", "plddt"] if any(row.probability is None for row in rows) else []
        names = [*SHOWN[:-2], *extra, *SHOWN[-2:]]
        names = [name for name in names if any(getattr(row, name) is not None for row in rows)]
        print_table(
            [
                {
                    "target": row.target,
                    "model": _short(row.target, row.model),
                    **{name: getattr(row, name) for name in names},
                    "sources": textwrap.shorten(row.sources, SOURCES_WIDTH, placeholder=" ..."),
                }
                for row in rows
            ],
            decimals=2,
        )
    else:
        click.echo(delimited([row.cells for row in rows], "\t" if output == "tsv" else ","), nl=False)


def _short(target: str, model: str) -> str:
    """Predictors repeat the job's name in each model's."""
    from metaserver.short_names import GAP, shortened

    name = GAP + model.removeprefix(target) if model.startswith(target) and model != target else model
    return shortened([name], NAME_WIDTH)[name].replace(2 * GAP, GAP)
