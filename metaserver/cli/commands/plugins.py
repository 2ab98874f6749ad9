from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from metaserver.cli.output import note, note_failed_plugins, print_table
from metaserver.cli.settings import config_option, plugins_option, read_config

KINDS = ["similarity", "quality", "consensus", "partner"]


@click.group(invoke_without_command=True)
@config_option
@plugins_option
@click.option("--verbose", "-v", is_flag=True, help="Also list each method's parameters.")
@click.pass_context
def plugins(
    context: click.Context, config_file: Path | None, plugin_folder: Path | None, verbose: bool
) -> None:
    """List the similarities, quality scores, methods and partner kinds, or start a new one."""
    from metaserver.scoring.runners.vetting import vetted_registry

    if context.invoked_subcommand:
        return
    config = read_config(config_file, plugins=plugin_folder)
    registry = vetted_registry(config.plugins, config.scoring)
    rows: list[dict[str, Any]] = []
    for table in registry.tables():
        for name, plugin in table.items():
            description = getattr(plugin, "description", "")
            rows.append(
                {"kind": table.kind, "name": name, "from": table.providers[name], "description": description}
            )
            if verbose and table is registry.methods:
                rows += [
                    {
                        "kind": "",
                        "name": f"  {key}={field.default}",
                        "from": "",
                        "description": field.description,
                    }
                    for key, field in plugin.parameters.model_fields.items()
                ]
    print_table(rows)
    note_failed_plugins(registry.failures)


@plugins.command()
@click.argument("kind", metavar="KIND", type=click.Choice(KINDS, case_sensitive=False))
@click.argument("name")
def new(kind: str, name: str) -> None:
    """Write a working plugin and its test into a new folder called NAME.

    KIND is similarity, quality, consensus or partner.
    """
    from metaserver.scaffold import write_plugin

    module = write_plugin(kind, name, Path())
    note(f"Wrote {module}, with a test and a README. Next:")
    note(f"  pytest {name}")
    note(f"  metaserver plugins --plugins {name}    # as a loose file")
    note(f"  pip install ./{name}    # or for good")
