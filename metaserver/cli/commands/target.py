from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

import click

from metaserver.cli.daemon_client import call_daemon, deadline_option, url_option
from metaserver.cli.output import note, print_table
from metaserver.cli.settings import config_option, data_option, read_config
from metaserver.wording import count

Call = Callable[..., Any]  # a method, the rest of the path after the target's, and perhaps a body


@click.group()
def target() -> None:
    """Correct, close, remove or regroup a target of the running daemon.

    Like `submit` and `status`, it signs in with METASERVER_TOKEN or the token in the data folder.
    """


def on_a_target(function: Callable[..., None]) -> click.Command:
    """A command that takes a target's id, and whose function is given a way to call that target's API."""

    @target.command(function.__name__.replace("_", "-"))
    @click.argument("target_id", metavar="ID")
    @config_option
    @data_option
    @url_option
    @wraps(function)
    def command(
        target_id: str, config_file: Path | None, data: Path | None, url: str | None, **options: Any
    ) -> None:
        config, path = read_config(config_file, data), f"/api/targets/{quote(target_id, safe='')}"
        function(
            lambda method, rest, body=None: call_daemon(config, url, path + rest, body, method), **options
        )

    return command


@on_a_target
@click.option("--sequence", type=click.File("rb"), help="A FASTA file, or - for standard input.")
@click.option("--stoichiometry", help="Such as A2B1.")
@click.option("--description", help="Shown on the target's page.")
@deadline_option
@click.option("--confirm", is_flag=True, help="Take the deadline even if it ends an open query.")
def correct(call: Call, sequence: BinaryIO | None, confirm: bool, **fields: str | None) -> None:
    """Change what a target was given. An empty value clears it.

    After a new sequence or stoichiometry, all stored models are read again, partners' jobs start again, a
    provisional answer is replaced and the target is evaluated again.

    An earlier deadline also holds for an open query. A later one reopens a closed target, but gives a query
    no more time than its organiser does. On a target from CASP's list, a correction stands until the list
    itself changes that fact.
    """
    changes = {name: value or None for name, value in fields.items() if value is not None}
    if sequence:
        changes["sequence"] = sequence.read().decode("utf-8-sig", errors="replace")
    if not changes:
        raise click.UsageError("give --sequence, --stoichiometry, --description or --deadline")
    reply = call("PATCH", f"?confirm={confirm}", changes)
    click.echo(f"{reply['id']} is corrected, and has {count(reply['models'], 'model')}.")


@on_a_target
def close(call: Call) -> None:
    """Stop asking partners. An open query is still answered."""
    click.echo("{id} is {state}.".format(**call("POST", "/close")))


@on_a_target
def reopen(call: Call) -> None:
    """Undo closing a target. A later deadline or a new query also reopens it."""
    click.echo("{id} is {state}.".format(**call("POST", "/reopen")))


@on_a_target
def remove(call: Call) -> None:
    """Take a target off the board, stop its jobs and cancel its queries.

    Its file is kept, but its truth no longer counts. New queries for it are refused and new files in the
    inbox wait, each with an alert. CASP's list does not bring it back.
    """
    click.echo(
        "{id} is removed. `metaserver target restore {id}` brings it back.".format(**call("DELETE", ""))
    )


@on_a_target
def restore(call: Call) -> None:
    """Bring a removed target back, and resume its unfinished jobs and its open queries."""
    click.echo("{id} is restored.".format(**call("POST", "/restore")))


@target.command()
@config_option
@data_option
@url_option
def removed(config_file: Path | None, data: Path | None, url: str | None) -> None:
    """List the targets that can be restored."""
    print_table(rows := call_daemon(read_config(config_file, data), url, "/api/removed"))
    if not rows:
        note("No target has been removed.")


@on_a_target
def answer(call: Call) -> None:
    """Answer a target's open queries now, with the models that have come.

    If an answer has gone before, only the mails that would differ are sent.
    """
    for query in call("POST", "/answer"):
        click.echo(f"{query['kind']} query from {query['reply_to']}: {query['reason'] or query['state']}")


@on_a_target
@click.option("--name", default="", help="Only this file: native, labels, or a QA file's name.")
def withdraw_truth(call: Call, name: str) -> None:
    """Take a target's truth out of the evaluation and the track records."""
    before = call("GET", "/truth")
    call("DELETE", f"/truth?{urlencode({'name': name})}")
    for each in sorted(before.keys() - call("GET", "/truth").keys()):
        click.echo(f"Withdrew {before[each]} ({each}).")


@on_a_target
@click.option("--source", help="Choose all the models of this source.")
@click.option("--server", help="Choose all the models of this server.")
@click.option(
    "--model", "models", type=int, multiple=True, help="Choose the model of this number. Repeatable."
)
@click.option("--to-source", help="The source that they count as: a new name, or one to join.")
@click.option("--to-server", help="The server that they are from.")
@click.option("--undo", is_flag=True, help="Go back to what the files tell.")
def sources(call: Call, undo: bool, **fields: Any) -> None:
    """List a target's sources, after renaming or regrouping some.

    A model that arrives later follows the earlier models of its server. This holds for one target; for the
    whole season, set `scoring.families`.
    """
    regrouping = {name: value for name, value in fields.items() if value}
    if undo and regrouping:
        raise click.UsageError("--undo undoes all regrouping, and takes no other choice")
    found = call("DELETE" if undo else "PATCH" if regrouping else "GET", "/sources", regrouping)
    print_table(
        [
            {"source": each["name"], "models": each["models"], "servers": ", ".join(each["servers"])}
            for each in found
        ]
    )
