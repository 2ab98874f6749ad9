from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from metaserver.cli.output import note, progress_bar
from metaserver.cli.parameters import parameters_by_method, set_option
from metaserver.cli.pools import PoolOptions, pool_options
from metaserver.errors import InputError

FORMATS = ["table", "tsv", "csv", "json", "casp-qa", "casp-ts"]


@click.command()
@pool_options
@click.option(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    help="Repeat for more columns; the first orders the rows.",
)
@set_option
@click.option("--similarity", metavar="NAME", help="Short for --set similarity=NAME.")
@click.option("--format", "output", type=click.Choice(FORMATS), default="table", show_default=True)
@click.option(
    "--qmode",
    type=click.IntRange(1, 2),
    default=2,
    show_default=True,
    help="For casp-qa; 2 adds values per residue.",
)
@click.option("--clusters", is_flag=True, help="Add a column with each model's cluster.")
@click.option(
    "--diverse",
    metavar="K",
    type=click.IntRange(1),
    help="Keep the K best models that differ from each other.",
)
@click.option(
    "--sample",
    metavar="N",
    type=int,
    help="Score against N references (200 is good), then the leaders against all.",
)
@click.option(
    "--export",
    "export_folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the best five (or those of --diverse) here, superposed, with confidence in the B column.",
)
@click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a self-contained HTML page."
)
def rank(
    options: PoolOptions,
    methods: tuple[str, ...],
    settings: tuple[str, ...],
    similarity: str | None,
    output: str,
    qmode: int,
    clusters: bool,
    diverse: int | None,
    sample: int | None,
    export_folder: Path | None,
    report: Path | None,
) -> None:
    """Rank the models in files, folders and archives, best first."""
    from metaserver.cli import rank_output
    from metaserver.scoring.analysis.clusters import diverse as pick_diverse
    from metaserver.scoring.request import RankRequest

    if clusters and output.startswith("casp"):
        raise click.UsageError(f"--clusters adds a column, and --format {output} has no place for one")
    settings += (f"similarity={similarity}",) if similarity else ()
    wanted = parameters_by_method(
        options.engine.registry, methods or [options.config.scoring.method], settings
    )
    local = options.load()
    requests = [
        RankRequest(method, parameters, options.residues, sample, options.interface)
        for method, parameters in wanted.items()
    ]
    rankings = local.rankings(requests, partial(progress_bar, "Comparing"))
    if (export_folder or output.startswith("casp")) and not rankings[0].scored:
        raise InputError(f"no model has a score, so there is nothing to write. {' '.join(rankings[0].notes)}")
    picked = pick_diverse(rankings[0], diverse) if diverse else None
    if output == "casp-qa":
        rank_output.print_qa(rankings[0], qmode)
    elif output == "casp-ts":
        rank_output.print_ts(rankings[0], diverse)
    else:
        rank_output.print_rows(local, rankings, output, clusters, picked)
    rank_output.print_notes(rankings)
    if output == "table":
        rank_output.print_lead(rankings[0])
    if export_folder:
        from metaserver.export.model_files import export_models

        for file in export_models(rankings[0], export_folder, picked):
            note(f"Wrote {file}")
    if report:
        rank_output.write_report(local, rankings, report)
