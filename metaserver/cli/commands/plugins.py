from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from metaserver.cli.output import note, print_table
from metaserver.cli.settings import config_option, plugins_option, read_config


@click.group(invoke_without_command=True)
@config_option
@plugins_option
@click.option("--verbose", "-v", is_flag=True, help="Also list each method's parameters.")
@click.pass_context
def plugins(
    context: click.Context, config_file: Path | None, plugin_folder: Path | None, verbose: bool
) -> None:
    """List the similarities, quality scores, methods and partner kinds, or start a new one."""
    from metaserver.scoring.vetting import vetted_registry

    if context.invoked_subcommand:
        return
    config = read_config(config_file, plugins=plugin_folder)
    registry = vetted_registry(config.plugins, config.scoring)
    rows: list[dict[str, Any]] = []
    for shelf in registry.shelves():
        for name, plugin in shelf.items():
            description = getattr(plugin, "description", "")
            rows.append(
                {"kind": shelf.kind, "name": name, "from": shelf.providers[name], "description": description}
            )
            if verbose and shelf is registry.methods:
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
    for provider, reason in registry.failures.items():
        note(f"Plugin {provider} is left out: {reason}")
