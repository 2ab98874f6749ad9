from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from metaserver.cli.output import by_option, format_option, note, print_json, print_table
from metaserver.cli.settings import (
    EXISTING_FILE,
    EXISTING_PATH,
    command_engine,
    config_option,
    plugins_option,
    read_config,
    sequence_option,
    stoichiometry_option,
    threads_option,
)

if TYPE_CHECKING:
    from metaserver.comparison import Comparison, Level, Row

MOST_NOTES = 10
WHOLE_NUMBERS = "capri-class", "jury-count"


@click.command()
@click.argument("model_paths", metavar="MODEL...", nargs=-1, required=True, type=EXISTING_PATH)
@click.argument("reference_file", metavar="REFERENCE", type=EXISTING_FILE)
@by_option
@sequence_option
@stoichiometry_option
@format_option("table", "tsv", "csv", "json")
@threads_option
@config_option
@plugins_option
def compare(
    model_paths: tuple[Path, ...],
    reference_file: Path,
    by: Level,
    fasta: Path | None,
    stoichiometry: str | None,
    output: str,
    threads: int | None,
    config_file: Path | None,
    plugin_folder: Path | None,
) -> None:
    """Score models against a reference, such as the native structure, by every similarity.

    A MODEL is a file, a folder or an archive. Of a file with several models, the first counts. Residues are
    matched by sequence, and scores are divided by the reference's length. Of a crystal, each model gets the
    part of a biological assembly that fits it best.

    In the `mapping` column, `A:H` means that the model's chain A lies on the reference's H. With
    `--sequence`, other chains and tags are left out of both files, and a chain that a model lacks counts
    against it.
    """
    from metaserver import comparison
    from metaserver.errors import InputError
    from metaserver.export.tables import delimited

    config = read_config(config_file, plugins=plugin_folder)
    engine, skipped = command_engine(config, threads), list[str]()
    options = {"sequence": fasta, "stoichiometry": stoichiometry, "config": config, "engine": engine}
    found = comparison.compare(model_paths, reference_file, by=by, skipped=skipped.append, **options)
    if not found:
        raise InputError(skipped[0] if skipped else "found no model to compare")
    for reason in skipped:
        note(f"Left out {reason}")
    is_one_file = [one.model for one in found] == [str(path) for path in model_paths] and len(found) == 1
    _note_remarks(found)
    rows = _rows(found, by)
    if not rows:
        note("There is no interface between chains.")

    if by == "model" and is_one_file and output == "json":
        print_json(found[0].scores)
    elif by == "model" and is_one_file and output == "table":
        measures = engine.registry.measures
        print_table(
            [
                {"similarity": name, "value": value, "meaning": measures[name].description}
                for name, value in found[0].scores.items()
                if value is not None
            ]
        )
    elif output == "json":
        print_json(rows)
    elif output == "table":
        filled = {name for row in rows for name, value in row.items() if value is not None} - {"assembly"}
        decimals = {name: 0 if name in WHOLE_NUMBERS else 3 for name in filled}
        print_table(
            [{name: value for name, value in row.items() if name in filled} for row in rows], decimals
        )
    else:
        click.echo(delimited(rows, "\t" if output == "tsv" else ","), nl=False)


def _note_remarks(found: Sequence[Comparison]) -> None:
    if len(found) == 1:
        one = found[0]
        note(f"The model has {one.shared_residues} of the reference's {one.reference_residues} residues.")
        note(f"Chain mapping, model:reference: {_mapping(one)}")
    remarks = Counter(remark for one in found for remark in one.notes)
    for remark, _ in remarks.most_common(None if len(found) == 1 else MOST_NOTES):
        note(remark)
    if len(found) > 1 and len(remarks) > MOST_NOTES:
        note(f"There are {len(remarks) - MOST_NOTES} more remarks; compare one model to see its own.")


def _rows(found: Sequence[Comparison], by: Level) -> list[Row]:
    if by == "model":
        return [
            {"model": one.model, "mapping": _mapping(one), **one.scores, "assembly": one.assembly}
            for one in found
        ]
    return [
        {"model": one.model, **row}
        for one in found
        for row in (one.interfaces if by == "interface" else one.residues)
    ]


def _mapping(comparison: Comparison) -> str:
    return " ".join(f"{own or '_'}:{other or '_'}" for own, other in comparison.chain_mapping)
