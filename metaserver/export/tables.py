"""Rankings and matrices as rows."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, get_args

from metaserver.errors import InputError
from metaserver.scoring.ranking import Ranking

Row = dict[str, Any]
Level = Literal["model", "interface", "residue"]  # what a row stands for
# Of columns, since a method may have the name of either.
TRUTH_PREFIX, SINGLE_MODEL_PREFIX = "true:", "single:"
_FORMULA_STARTS = frozenset("=+-@\t\r")
_LINES_AT_ONCE = 10_000


def check_level(by: str) -> None:
    if by not in get_args(Level):
        raise InputError(f"by: {by!r} is none of {', '.join(get_args(Level))}")


def cell_number(value: float) -> float | None:
    """None for a blank."""
    return None if math.isnan(value) else round(float(value), 6)


def ranking_rows(rankings: Sequence[Ranking]) -> list[Row]:
    """`rank`, `model`, `server` and each method's score, in the order of the first ranking."""
    rows = []
    for place, entry in enumerate(rankings[0].entries, 1):
        row: Row = {"rank": place, "model": entry.name, "server": entry.server}
        twins = [ranking.by_position.get(entry.position) for ranking in rankings]
        row |= {
            ranking.spec.method: twin.score if twin else None
            for ranking, twin in zip(rankings, twins, strict=True)
        }
        # Where no one asked for a sample, scripts expect the usual columns whatever the pool's size.
        if any(ranking.sample and not ranking.is_sampled_by_default for ranking in rankings):
            row["references"] = "sample" if any(twin and twin.sampled for twin in twins) else "all"
        rows.append(row)
    return rows


def delimited(
    rows: Sequence[Row], delimiter: str = ",", header: Sequence[str] = (), *, with_header: bool = True
) -> str:
    """CSV or TSV. Without rows, there is only the `header`."""
    header = list(rows[0]) if rows else header
    return _lines([*([header] if header and with_header else []), *(row.values() for row in rows)], delimiter)


def delimited_parts(rows: Iterable[Row], delimiter: str) -> Iterator[str]:
    """The same, some lines at a time: a large pool has millions of residues."""
    waiting = iter(rows)
    for number, part in enumerate(iter(lambda: list(islice(waiting, _LINES_AT_ONCE)), [])):
        yield delimited(part, delimiter, with_header=not number)


def _lines(rows: Iterable[Iterable[object]], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(map(_cells, rows))
    return text.getvalue()


def matrix_lines(names: Sequence[str], matrix: Iterable[Any]) -> Iterable[str]:
    """A square TSV, line by line, since a large one is gigabytes."""
    yield _lines([["model", *names]], "\t")
    numbers = "\t%.6f" * len(names) + "\n"
    for name, row in zip(names, matrix, strict=True):
        yield _lines([[name]], "\t").removesuffix("\n") + (numbers % tuple(row.tolist())).replace("nan", "")


def _cells(values: Iterable[object]) -> list[object]:
    """NaN is blank, and text that a spreadsheet would run as a formula is marked as text."""
    cells = []
    for value in values:
        if isinstance(value, float):
            value = f"{value:.6f}" if value == value else ""
        elif isinstance(value, str) and value[:1] in _FORMULA_STARTS:
            value = f"'{value}"
        cells.append(value)
    return cells
