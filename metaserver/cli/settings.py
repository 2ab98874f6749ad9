"""The options that say where the configuration and the data are."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from metaserver.cli.output import note_failed_plugins

if TYPE_CHECKING:
    from metaserver.config.root import Config
    from metaserver.scoring.engine import Engine

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)

config_option = click.option(
    "--config", "config_file", type=EXISTING_FILE, help="Settings; ./config.toml is read if it exists."
)
data_option = click.option(
    "--data", type=click.Path(file_okay=False, path_type=Path), help="The folder where everything is stored."
)
plugins_option = click.option(
    "--plugins",
    "plugin_folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of loose plugin files.",
)
sequence_option = click.option(
    "--sequence", "fasta", metavar="FASTA", type=EXISTING_FILE, help="The target; by default the models tell."
)
stoichiometry_option = click.option(
    "--stoichiometry", metavar="A2B1", help="Copies of each sequence; by default the models tell."
)
threads_option = click.option("--threads", type=click.IntRange(1), help="Cores to use; all by default.")


def read_config(
    file: Path | None, data: Path | None = None, plugins: Path | None = None, **sections: dict[str, Any]
) -> Config:
    """The config file, overridden by the options that were given, as in `server={"port": port}`."""
    from metaserver.config.root import load_config

    config = load_config(file)
    changes: dict[str, Any] = {
        key: path.absolute() for key, path in (("data", data), ("plugins", plugins)) if path
    }
    for name, options in sections.items():
        given = {key: value for key, value in options.items() if value is not None}
        changes[name] = getattr(config, name).model_copy(update=given)
    return config.model_copy(update=changes)


def command_engine(config: Config, threads: int | None = None) -> Engine:
    """It closes with the command. Plugins that failed to load are named on standard error."""
    from metaserver.local_engine import local_engine

    engine = local_engine(config, threads)
    click.get_current_context().call_on_close(engine.runner.close)
    note_failed_plugins(engine.registry.failures)
    return engine
