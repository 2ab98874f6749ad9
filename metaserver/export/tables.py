"""Rankings and matrices as rows."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from metaserver.errors import InputError
from metaserver.scoring.ranking import Ranking

Row = dict[str, Any]
Level = Literal["model", "interface", "residue"]  # what a row stands for
# Of columns, since a method may have the name of either.
TRUTH_PREFIX, SINGLE_MODEL_PREFIX = "true:", "single:"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
        if any(ranking.sample for ranking in rankings):
            row["references"] = "sample" if any(twin and twin.sampled for twin in twins) else "all"
        rows.append(row)
    return rows


def delimited(
    rows: Sequence[Row], delimiter: str = ",", header: Sequence[str] = (), *, with_header: bool = True
) -> str:
    """CSV or TSV. Without rows, there is only the `header`."""
    header = list(rows[0]) if rows else header
    return _lines([*([header] if header and with_header else []), *(row.values() for row in rows)], delimiter)


def delimited_line(cells: Iterable[object], delimiter: str) -> str:
    return _lines([cells], delimiter)


def _lines(rows: Iterable[Iterable[object]], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(map(_cell, cells) for cells in rows)
    return text.getvalue()


def matrix_lines(names: Sequence[str], matrix: Iterable[Any]) -> Iterable[str]:
    """A square TSV, line by line, since a large one is gigabytes."""
    yield delimited_line(["model", *names], "\t")
    numbers = "\t%.6f" * len(names) + "\n"
    for name, row in zip(names, matrix, strict=True):
        yield delimited_line([name], "\t").removesuffix("\n") + (numbers % tuple(row.tolist())).replace(
            "nan", ""
        )


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6f}"
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    return value
