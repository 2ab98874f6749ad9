from __future__ import annotations

from pathlib import Path

import click

from metaserver.cli.output import note
from metaserver.errors import InputError


@click.command()
@click.argument("destination", type=click.Path(path_type=Path), default=".")
def init(destination: Path) -> None:
    """Write a commented config.toml into a folder, or to a file ending in .toml. It never overwrites."""
    from importlib.resources import files

    file = destination if destination.suffix == ".toml" else destination / "config.toml"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("xb") as config:
            config.write(files("metaserver.config").joinpath("template.toml").read_bytes())
    except FileExistsError:
        raise InputError(f"{file} exists, and is left as it is") from None
    note(f"Wrote {file}. Fill it in, then run: metaserver check --config {file}")
