from __future__ import annotations

import sys

import click

from metaserver.cli.output import note, progress_bar
from metaserver.cli.pools import PoolOptions, pool_options


@click.command()
@pool_options
@click.option(
    "--similarity", metavar="NAME", default="gdt-ts", show_default=True, help="See `metaserver plugins`."
)
def matrix(options: PoolOptions, similarity: str) -> None:
    """Print the similarity of every pair of models, as a square TSV."""
    from metaserver.export.tables import matrix_lines
    from metaserver.scoring.pool import Needs

    measure = options.engine.registry.measures.named(similarity)
    local = options.load()
    pool, needs = local.pool.within(options.residues, options.interface), Needs((similarity,))
    if not pool.applies(similarity):
        note(f"{similarity} applies only to {measure.scope}, so every value is blank.")
    with progress_bar("Comparing", pool.pending(needs)) as progress:
        values = local.matrix(
            similarity, residues=options.residues, interface=options.interface, progress=progress
        )
    for failed_models in pool.failed_models(needs):
        for position, reason in failed_models.reasons.items():
            note(f"{pool.names[position]} is blank: {failed_models.plugin} fails on it: {reason}")
    sys.stdout.writelines(matrix_lines(local.names, values))
