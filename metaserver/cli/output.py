"""Results go to standard output; progress and notes go to standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from metaserver.wording import printable

MARK = "?"  # for what would steer the terminal; any locale can print it


def note(text: str) -> None:
    click.echo(printable(text, MARK), err=True)


def note_failed_plugins(failures: Mapping[str, str]) -> None:
    for provider, reason in failures.items():
        note(f"Plugin {provider} is left out: {reason}")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(rows: Sequence[Mapping[str, Any]], decimals: int = 4) -> None:
    """Aligned columns that are never cut or wrapped, so that a name can be copied."""
    from rich.cells import cell_len

    if not rows:
        return
    headers = list(dict.fromkeys(name for row in rows for name in row))
    numeric = [all(isinstance(row.get(name), int | float | None) for row in rows) for name in headers]
    lines = [headers, *([_shown(row.get(name), decimals) for name in headers] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def aligned(cells: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        padded = (
            gap + cell if right else cell + gap for cell, gap, right in zip(cells, gaps, numeric, strict=True)
        )
        return "  ".join(padded).rstrip()

    click.secho(aligned(headers), bold=True)
    click.echo("\n".join(map(aligned, lines[1:])))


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


def _shown(value: object, decimals: int) -> str:
    if isinstance(value, float):
        return f"{value:.{decimals}f}"
    return "" if value is None else printable(str(value), MARK)
