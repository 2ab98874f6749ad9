from __future__ import annotations

import re
from pathlib import Path
from typing import BinaryIO

import click

from metaserver.cli.daemon_client import call_daemon, deadline_option, url_option
from metaserver.cli.settings import config_option, data_option, read_config
from metaserver.errors import InputError


@click.command()
@click.argument("fasta", type=click.File("rb"))
@click.option("--id", "target_id", help="The target's name; by default, the FASTA header's or the file's.")
@click.option("--stoichiometry", help="Such as A2B1.")
@click.option("--description", default="", help="Shown on the target's page.")
@deadline_option
@click.option("--reply-to", help="Answer it by mail to this address, as if it were a query.")
@config_option
@data_option
@url_option
def submit(
    fasta: BinaryIO,
    target_id: str | None,
    stoichiometry: str | None,
    description: str,
    deadline: str | None,
    reply_to: str | None,
    config_file: Path | None,
    data: Path | None,
    url: str | None,
) -> None:
    """Give the running daemon a target, from a FASTA file or from - for standard input."""
    config, text = read_config(config_file, data), fasta.read().decode("utf-8-sig", errors="replace")
    target_id = target_id or _name(text, fasta.name)
    target = {"sequence": text, "stoichiometry": stoichiometry}
    if reply_to:  # first, since a query may correct a target's sequence
        call_daemon(config, url, "/api/queries", target | {"target": target_id, "reply_to": reply_to})
    details = {"id": target_id, "description": description, "deadline": deadline or None}
    call_daemon(config, url, "/api/targets", target | details)
    click.echo(target_id)


def _name(text: str, file_name: str) -> str:
    """A header's first word, if all records share it; else the file's name."""
    words = set(re.findall(r"^\s*>\s*([^\s,;]+)", text, re.MULTILINE))
    if len(words) == 1 and re.fullmatch(r"[\w.-]+", word := words.pop(), re.ASCII):
        return word
    if file_name.startswith("<"):
        raise InputError("name the target with --id")
    return Path(file_name).stem
