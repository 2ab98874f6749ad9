"""Tables of official scores: labels.tsv, CASP's result tables, and either as a spreadsheet saves it."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from metaserver.errors import InputError
from metaserver.structures.files import RawFile

# Headings in lower case, without punctuation.
MEASURES = {"gdtts": "gdt-ts", "gdtha": "gdt-ha", "tmscore": "tm-score", "lddt": "lddt", "maxsub": "maxsub"}
MEASURES |= {"gdt": "gdt-ts", "tm": "tm-score", "qs": "qs-score", "qsscore": "qs-score", "qsglob": "qs-score"}
MEASURES |= {"dockq": "dockq", "globaldockq": "dockq", "dockqavg": "dockq"}
MEASURES |= {"fnat": "fnat", "ics": "ics", "ips": "ips", "lddtatoms": "lddt-atoms"}
MODEL_HEADINGS = ("model", "modelname", "file", "filename", "name", "decoy")
DELIMITERS = ("\t", ";", ",", "|", None)  # None is any run of white space
BLANKS = {"", "-", "--", "–", "—", "?", "x", "na", "n/a", "#n/a", "nan", "null", "none"}
NOT_MODELS = {"", "total", "sum", "mean", "average", "median"}
LONGEST_PREAMBLE = 100  # lines
ACCESSION = re.compile(r"(?P<target>[A-Z]\d{4}(?:[sv]\d+)*o?)TS\d{3}_\d+o?(?:-D(?P<domain>\d+))?")

Cells = Mapping[str, str]


@dataclass(frozen=True)
class Row:
    model: str
    scores: Mapping[str, float]  # by measure, from 0 to 1
    target: str = ""  # empty if the table doesn't say
    sequence: str = ""  # the target's, likewise


def read_results(file: RawFile) -> list[Row]:
    """One row for each model. Of a target's domains, only the whole or else the first is kept."""
    lines = list(_lines_under(file, _is_results_header, "model and a score, such as GDT_TS or DockQ"))
    rows: dict[tuple[str, str], Row] = {}
    for number, cells in lines:
        model = next(cells[heading] for heading in MODEL_HEADINGS if heading in cells)
        if model.lower().rstrip(":") in NOT_MODELS:
            continue
        scores = {
            MEASURES[heading]: _score(cell, f"{file.path}, line {number}")
            for heading, cell in cells.items()
            if heading in MEASURES and cell.lower() not in BLANKS
        }
        if scores:
            accession = ACCESSION.fullmatch(model)
            target = cells.get("target") or (accession["target"] if accession else "")
            row = Row(model, scores, target, cells.get("sequence", "").upper())
            if rows.setdefault((row.target, row.model), row) != row:
                raise InputError(f"{file.path}, line {number}: {model} is listed again, with other scores")
    if not rows:
        raise InputError(f"{file.path}: the table holds no scores")
    return _as_fractions(_first_domains(list(rows.values())))


def read_groups(file: RawFile) -> dict[str, str]:
    """Group number -> server name, from a table with the columns `server` and `group`."""
    lines = _lines_under(file, {"server", "group"}.issubset, "server and group")
    return {cells["group"].removesuffix("s").zfill(3): cells["server"] for _, cells in lines}


def text_of(file: RawFile) -> str:
    if b"\0" in file.content:
        raise InputError(f"{file.path}: not UTF-8 text; save it as UTF-8 text or CSV")
    return file.content.decode("utf-8-sig", errors="replace")


def _is_results_header(headings: list[str]) -> bool:
    return not set(headings).isdisjoint(MODEL_HEADINGS) and not set(headings).isdisjoint(MEASURES)


def _lines_under(
    file: RawFile, is_header: Callable[[list[str]], bool], wanted: str
) -> Iterator[tuple[int, Cells]]:
    """Each line below the header, with its number and its cells by heading."""
    lines = text_of(file).splitlines()
    try:
        for start, line in enumerate(lines[:LONGEST_PREAMBLE]):
            for delimiter in DELIMITERS:
                if is_header(headings := _headings(_split(line, delimiter))):
                    yield from _body(file, lines, start, delimiter, headings)
                    return
    except csv.Error as error:
        raise InputError(f"{file.path}: {error}") from error
    raise InputError(f"{file.path}: found no header line that names the columns {wanted}")


def _body(
    file: RawFile, lines: list[str], start: int, delimiter: str | None, headings: list[str]
) -> Iterator[tuple[int, Cells]]:
    for number, line in enumerate(lines[start + 1 :], start + 2):
        cells = _split(line, delimiter)
        if sum(map(bool, cells)) < 2 or line.lstrip().startswith("#") or _headings(cells) == headings:
            continue  # an empty row, a remark, or the header of a table that was appended
        if delimiter == "," and any(cells[len(headings) :]):
            raise InputError(f"{file.path}, line {number}: more cells than the header has; a decimal comma?")
        yield number, dict(zip(headings, cells + [""] * len(headings), strict=False))


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _headings(cells: list[str]) -> list[str]:
    return [re.sub(r"\(.*\)|[^a-z0-9]", "", cell.lower()) for cell in cells]


def _score(cell: str, place: str) -> float:
    try:
        value = float(cell.removeprefix("'").removesuffix("%").replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 100:
        raise InputError(f"{place}: {cell[:40]!r} is not a score from 0 to 100")
    return value


def _first_domains(rows: list[Row]) -> list[Row]:
    def domain(row: Row) -> int:
        accession = ACCESSION.fullmatch(row.model)
        return int(accession["domain"] or 0) if accession else 0

    first: dict[str, int] = {}
    for row in rows:
        first[row.target] = min(domain(row), first.get(row.target, domain(row)))
    return [row for row in rows if domain(row) == first[row.target]]


def _as_fractions(rows: list[Row]) -> list[Row]:
    """A column with any value above 1 is in percent."""
    in_percent = {measure for row in rows for measure, value in row.scores.items() if value > 1}
    return [
        replace(
            row,
            scores={name: value / (100 if name in in_percent else 1) for name, value in row.scores.items()},
        )
        for row in rows
    ]
