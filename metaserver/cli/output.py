"""Results go to standard output; progress and notes go to standard error."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from metaserver.wording import printable

MARK = "?"  # for what would steer the terminal; any locale can print it
DECIMALS = 4

Decimals = int | Mapping[str, int]  # for all columns, or for some

by_option = click.option(
    "--by",
    type=click.Choice(["model", "interface", "residue"]),
    default="model",
    show_default=True,
    help="What a row stands for.",
)


def format_option(*formats: str) -> Callable[[Any], Any]:
    """The first is the default."""
    return click.option(
        "--format",
        "output",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="How the result is printed.",
    )


def note(text: str) -> None:
    click.echo(printable(text, MARK), err=True)


def note_failed_plugins(failures: Mapping[str, str]) -> None:
    for provider, reason in failures.items():
        note(f"Plugin {provider} is left out: {reason}")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(rows: Sequence[Mapping[str, Any]], decimals: Decimals = DECIMALS) -> None:
    """Aligned columns that are never cut or wrapped, so that a name can be copied."""
    from rich.cells import cell_len

    if not rows:
        return
    headers, *body = _lines(rows, decimals)
    numeric = [all(isinstance(row.get(name), int | float | None) for row in rows) for name in headers]
    widths = [max(map(cell_len, column)) for column in zip(headers, *body, strict=True)]

    def aligned(cells: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        padded = (
            gap + cell if right else cell + gap for cell, gap, right in zip(cells, gaps, numeric, strict=True)
        )
        return "  ".join(padded).rstrip()

    click.secho(aligned([printable(name, MARK) for name in headers]), bold=True)
    click.echo("\n".join(map(aligned, body)))


def column_widths(rows: Sequence[Mapping[str, Any]], decimals: Decimals) -> dict[str, int]:
    """As `print_table` has them, each with the gap after it."""
    from rich.cells import cell_len

    return {column[0]: max(map(cell_len, column)) + 2 for column in zip(*_lines(rows, decimals), strict=True)}


def terminal_width() -> int | None:
    """None where the output goes to a file or a program, unless COLUMNS is set."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None


@contextmanager
def progress_bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each further amount done. It draws on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(description, MARK), total=total)
        yield lambda amount: bar.advance(task, amount)


def _lines(rows: Sequence[Mapping[str, Any]], decimals: Decimals) -> list[list[str]]:
    """The headers, and then each row's cells."""
    headers = list(dict.fromkeys(name for row in rows for name in row))
    places = {
        name: decimals if isinstance(decimals, int) else decimals.get(name, DECIMALS) for name in headers
    }
    return [headers, *([_shown(row.get(name), places[name]) for name in headers] for row in rows)]


def _shown(value: object, decimals: int) -> str:
    if isinstance(value, float):
        return f"{value:.{decimals}f}"
    return "" if value is None else printable(str(value), MARK)
