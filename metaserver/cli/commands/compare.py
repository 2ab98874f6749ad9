from __future__ import annotations

import math
from pathlib import Path

import click

from metaserver.cli.output import note, print_json, print_table
from metaserver.cli.settings import EXISTING_FILE, config_option, plugins_option, read_config
from metaserver.errors import PluginFailed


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
    from metaserver.local_pool import local_engine
    from metaserver.structures.mapping.natives import read_pair

    engine = local_engine(read_config(config_file, plugins=plugin_folder))
    target, model, reference = read_pair(model_file, reference_file)
    shared = (model.present & reference.present).sum()
    note(f"The model has {shared} of the reference's {reference.present.sum()} residues.")
    for file, structure in (model_file, model), (reference_file, reference):
        for remark in structure.notes:
            note(f"{file.name}: {remark}")

    scores: dict[str, float | None] = dict.fromkeys(engine.registry.measures)
    for plugin in engine.registry.similarities.values():
        names = [
            measure.name
            for measure in plugin.measures
            if engine.registry.measures.get(measure.name) is measure
        ]
        try:
            found = engine.compare(target, [model], [reference], names, against_native=True)
        except PluginFailed as failure:
            note(str(failure))
            continue
        scores |= {
            name: round(value, 6) for name, values in found.items() if not math.isnan(value := values.item())
        }

    if output == "json":
        print_json(scores)
    else:
        measures = engine.registry.measures
        print_table(
            [
                {"similarity": name, "value": scores[name], "meaning": measures[name].description}
                for name in scores
            ]
        )
