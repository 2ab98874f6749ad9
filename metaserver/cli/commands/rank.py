from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from metaserver.cli.output import by_option, format_option, note, progress_bar
from metaserver.cli.parameters import parameters_by_method, set_option
from metaserver.cli.pools import PoolOptions, pool_options
from metaserver.errors import InputError

if TYPE_CHECKING:
    from metaserver.export.tables import Level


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
@format_option("table", "tsv", "csv", "json", "casp-qa", "casp-ts")
@by_option
@click.option(
    "--score",
    "scores",
    metavar="NAME",
    multiple=True,
    help="Add a single-model score, such as ipsae. Repeatable.",
)
@click.option(
    "--native",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Add the true scores against this structure, which never votes.",
)
@click.option(
    "--qmode",
    type=click.IntRange(1, 3),
    default=2,
    show_default=True,
    help="For casp-qa; 2 adds values per residue, and 3 names the best five.",
)
@click.option(
    "--clusters", is_flag=True, help="Add a column with each model's cluster or, with --interface, its pose."
)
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
    "--exact",
    is_flag=True,
    help="Compare all pairs. Otherwise, above 500 models, the default method compares them with a sample.",
)
@click.option(
    "--export",
    "export_folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the best five (or those of --diverse) here, superposed, with scripts for ChimeraX and PyMOL.",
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
    by: Level,
    scores: tuple[str, ...],
    native: Path | None,
    qmode: int,
    clusters: bool,
    diverse: int | None,
    sample: int | None,
    exact: bool,
    export_folder: Path | None,
    report: Path | None,
) -> None:
    """Rank the models in files, folders and archives, best first.

    In TSV and CSV, a model's row has `rank`, `model`, `server`, a column for each method and any `cluster`. A
    complex adds the `probability` that its assembly, or the interface given, is right. Binding poses add
    `cluster_size` and `cluster_sources`. Then come the scores, and the `true:` columns of a native.

    With `--by interface`, each pair of `chains` that touch has a row, with the `probability` of a DockQ of
    0.23 or more and the expected `dockq`. A target with RNA or DNA also has the `agreement` with the other
    models' poses. With `--by residue`, a row has the `chain`, the `residue`, its expected `lddt`, and its
    `agreement` with the other models after superposition. All run from 0 to 1. A score that has no values by
    interface or residue repeats the model's value.

    JSON has the models under `models` and any other rows under `rows`, beside `clusters`, `verdict` and
    `domains`.
    """
    from metaserver.cli import rank_output
    from metaserver.export.ranking_table import Columns
    from metaserver.scoring.analysis.clusters import cluster
    from metaserver.scoring.analysis.clusters import diverse as pick_diverse
    from metaserver.scoring.request import RankRequest

    if output.startswith("casp"):
        for option, is_given in {"--clusters": clusters, "--score": scores, "--native": native}.items():
            if is_given:
                raise click.UsageError(f"{option} adds a column, and --format {output} has no place for one")
        if by != "model":
            raise click.UsageError(f"--by {by} needs a table, and --format {output} is none: try tsv")
    if by != "model" and len(set(methods)) > 1:
        raise click.UsageError(
            f"--by {by} has no column for a method, so give one --method to order the rows"
        )
    for name in scores:
        options.engine.registry.quality_measures.named(name)
    settings += (f"similarity={similarity}",) if similarity else ()
    wanted = parameters_by_method(
        options.engine.registry, methods or [options.config.scoring.method], settings
    )
    local = options.load(native)
    requests = [
        RankRequest(method, parameters, options.residues, sample, options.interface, exact)
        for method, parameters in wanted.items()
    ]
    rankings = local.rankings(requests, partial(progress_bar, "Comparing"))
    if (export_folder or output.startswith("casp")) and not rankings[0].scored:
        raise InputError(f"no model has a score, so there is nothing to write. {' '.join(rankings[0].notes)}")
    picked = pick_diverse(rankings[0], diverse) if diverse else None
    clustering = cluster(rankings[0]) if clusters or (diverse and options.interface) else None
    if output == "casp-qa":
        rank_output.print_qa(rankings[0], qmode)
    elif output == "casp-ts":
        rank_output.print_ts(rankings[0], diverse)
    else:
        of_scores = {key: value for key, value in requests[0].parameters.items() if "." in key}
        columns = Columns(tuple(dict.fromkeys(scores)), of_scores, clustering, local.native)
        rank_output.print_rows(local, rankings, output, by, columns, picked or rankings[0].entries)
    if clustering:
        rank_output.print_clusters(rankings[0], clustering)
    rank_output.print_notes(rankings)
    if output == "table":
        rank_output.print_lead(rankings[0])
    if export_folder:
        from metaserver.export.model_files import export_models
        from metaserver.export.viewer_scripts import CHIMERAX_SCRIPT, PYMOL_SCRIPT

        files = export_models(rankings[0], export_folder, picked)
        for file in [*files, export_folder / CHIMERAX_SCRIPT, export_folder / PYMOL_SCRIPT]:
            note(f"Wrote {file}")
    if report:
        rank_output.write_report(local, rankings, report)
