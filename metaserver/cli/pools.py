"""What `rank` and `matrix` share: their options for reading a pool, and reading it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from metaserver.cli.output import note, progress_bar
from metaserver.cli.settings import (
    EXISTING_PATH,
    command_engine,
    config_option,
    data_option,
    plugins_option,
    read_config,
    sequence_option,
    stoichiometry_option,
    threads_option,
)
from metaserver.wording import count, some_of

if TYPE_CHECKING:
    from metaserver.config.root import Config
    from metaserver.local_pool import LocalPool
    from metaserver.scoring.engine import Engine
    from metaserver.scoring.sources import ModelSource
    from metaserver.structures.files import Receipt

paths_argument = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=EXISTING_PATH)
server_option = click.option("--server", metavar="NAME", help="Count all the models as this one server's.")
interface_option = click.option(
    "--interface", metavar="H,L:A", help="Compare this interface only, with each side as one body."
)
cluster_option = click.option("--cluster", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
OPTIONS = [
    paths_argument,
    sequence_option,
    stoichiometry_option,
    server_option,
    click.option(
        "--range", "residues", metavar="10-120", help="Compare these residues only; A:10-120 in a complex."
    ),
    interface_option,
    threads_option,
    cluster_option,
    click.option(
        "--checkpoint",
        type=click.Path(file_okay=False, path_type=Path),
        help="Keep pairs in this folder, so that a second run goes on where the first stopped.",
    ),
    click.option("--verbose", "-v", is_flag=True, help="List what became of every file."),
    config_option,
    data_option,
    plugins_option,
]


@dataclass(frozen=True)
class PoolOptions:
    paths: tuple[Path, ...]
    fasta: Path | None
    stoichiometry: str | None
    server: str | None
    residues: str | None
    interface: str | None
    threads: int | None
    cluster: str | None
    checkpoint: Path | None
    verbose: bool
    config_file: Path | None
    data: Path | None
    plugin_folder: Path | None

    @cached_property
    def config(self) -> Config:
        return read_config(self.config_file, self.data, self.plugin_folder, scoring={"cluster": self.cluster})

    @cached_property
    def engine(self) -> Engine:
        """It comes before the pool, so that a misspelt name is caught without reading a file."""
        return command_engine(self.config, self.threads)

    def load(self, native: Path | None = None) -> LocalPool:
        """Read the pool, and say on standard error what became of its files."""
        from metaserver.local_pool import NoUsableModels, load_pool

        try:
            with progress_bar("Reading") as progress:
                local = load_pool(
                    *self.paths,
                    sequence=self.fasta,
                    stoichiometry=self.stoichiometry,
                    server=self.server,
                    native=native,
                    config=self.config,
                    engine=self.engine,
                    checkpoint=self.checkpoint,
                    progress=progress,
                )
        except NoUsableModels as error:
            if len(error.receipts) > 1:
                _list(error.receipts)
            raise
        self._report(local)
        return local

    def _report(self, local: LocalPool) -> None:
        if self.verbose:
            _list(local.receipts)
        else:
            _list_briefly(local)
        _list_sources(local.sources, self.verbose)
        target, servers = local.target, {model.prediction.server for model in local.models}
        shape = f" of {target.composition}" if target.has_nucleic_acid else ""
        shape += f" ({target.stoichiometry})" if target.is_complex else ""
        tally = ", ".join(
            f"{files} {status}" for status, files in Counter(each.status for each in local.receipts).items()
        )
        note(f"{target.id}: {target.length} residues{shape}, {count(len(servers), 'server')}; {tally}.")


def pool_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and hand them to the command as its first argument."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        command(
            PoolOptions(**{field.name: arguments.pop(field.name) for field in fields(PoolOptions)}),
            **arguments,
        )

    decorated: Callable[..., None] = with_options
    for option in reversed(OPTIONS):
        decorated = option(decorated)
    return decorated


def _list(receipts: Sequence[Receipt]) -> None:
    for receipt in receipts:
        note(f"{receipt.status}: {receipt.path}: {receipt.detail}")


def _list_sources(sources: Sequence[ModelSource], verbose: bool) -> None:
    """A source of one model, or one whose models bear its name, needs no explaining unless asked."""
    from metaserver.structures.predictors.attribution import BY_CASP_NAME, BY_SENDER

    for source in sources:
        if verbose or (source.models > 1 and source.reasons not in ([BY_CASP_NAME], [BY_SENDER])):
            note(f"one source: {source}")


def _list_briefly(local: LocalPool) -> None:
    """Side files and remarks on models take one line for each reason. Would-be models keep their own."""
    list_by_reason(
        "set aside", ((each.path, each.detail) for each in local.receipts if each.status == "set aside")
    )
    named = zip(local.names, local.models, strict=True)
    list_by_reason("accepted", ((name, remark) for name, model in named for remark in model.notes))
    _list([each for each in local.receipts if each.status in ("duplicate", "refused")])


def list_by_reason(status: str, names_and_reasons: Iterable[tuple[str, str]]) -> None:
    names: dict[str, list[str]] = {}
    for name, reason in names_and_reasons:
        names.setdefault(reason, []).append(name)
    for reason, sharing in names.items():
        note(f"{status}: {some_of(sharing)}: {reason}")
