from __future__ import annotations

from pathlib import Path

import click

from metaserver.cli.output import note, print_json, print_table
from metaserver.cli.settings import EXISTING_FILE, command_engine, config_option, plugins_option, read_config


@click.command()
@click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
@click.argument("reference_file", metavar="REFERENCE", type=EXISTING_FILE)
@click.option("--format", "output", type=click.Choice(["table", "json"]), default="table", show_default=True)
@config_option
@plugins_option
def compare(
    model_file: Path, reference_file: Path, output: str, config_file: Path | None, plugin_folder: Path | None
) -> None:
    """Score a model against a reference, such as the native structure, by every similarity.

    Residues are matched by sequence, and scores are divided by the reference's length.
    """
    from metaserver import comparison

    config = read_config(config_file, plugins=plugin_folder)
    engine = command_engine(config)
    found = comparison.compare(model_file, reference_file, config=config, engine=engine)
    note(f"The model has {found.shared_residues} of the reference's {found.reference_residues} residues.")
    for remark in found.notes:
        note(remark)
    if output == "json":
        print_json(found.scores)
    else:
        measures = engine.registry.measures
        print_table(
            [
                {"similarity": name, "value": value, "meaning": measures[name].description}
                for name, value in found.scores.items()
            ]
        )
