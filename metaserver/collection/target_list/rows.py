"""Reads the list, whose cells are split by semicolons and never quoted."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import takewhile

from metaserver.errors import InputError

REQUIRED_COLUMNS = ("Target", "Server Exp.")
PDB_CODE = re.compile(r"(?![0-9]{4})[1-9][a-z0-9]{3}|pdb_[a-z0-9]{8}")
DAY = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}")


@dataclass(frozen=True, kw_only=True)
class Row:
    id: str
    residues: str
    stoichiometry: str
    entry_date: date | None
    server_expiry: date | None
    human_expiry: date | None
    qa_expiry: date | None
    cancelled: bool
    description: str

    @property
    def pdb_codes(self) -> tuple[str, ...]:
        """Codes are appended, mostly in lower case. Capitals in mid-sentence name an antibody, like 2B11."""
        words = re.split(r"[\s,;]+", self.description)
        trailing = list(takewhile(lambda word: PDB_CODE.fullmatch(word.lower()), reversed(words)))
        codes = [*filter(PDB_CODE.fullmatch, words), *reversed(trailing)]
        return tuple(dict.fromkeys(code.lower() for code in codes))


@dataclass(frozen=True)
class TargetList:
    rows: list[Row]
    unreadable: dict[str, str]  # target id -> what is wrong with its row


def read_target_list(content: bytes) -> TargetList:
    """One bad row costs no other."""
    lines = iter(content.decode("utf-8-sig", errors="replace").replace("\r", "\n").split("\n"))
    headers = ([_key(name) for name in line.split(";")] for line in lines)
    columns = next((names for names in headers if set(map(_key, REQUIRED_COLUMNS)) <= set(names)), None)
    if columns is None:
        raise InputError("not a CASP target list: no line has the columns Target;…;Server Exp.")
    rows, unreadable = [], {}
    for line in lines:
        values = [value.strip() for value in line.split(";", len(columns) - 1)]
        cells = dict(zip(columns, values, strict=False))
        if not cells.get("target") or _key(cells["target"]) == "target":
            continue
        try:
            if len(values) < len(columns):
                raise InputError(f"its row has {len(values)} of the {len(columns)} columns")
            rows.append(_row(cells))
        except InputError as error:
            unreadable[cells["target"]] = str(error)
    return TargetList(rows, unreadable)


def _row(cells: Mapping[str, str]) -> Row:
    description = html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", cells.get("description", "")))
    return Row(
        id=cells["target"],
        residues=cells.get("res", ""),
        stoichiometry=cells.get("oligostate", ""),
        entry_date=_day_if_readable(cells, "Entry Date"),
        server_expiry=_day(cells, "Server Exp."),
        human_expiry=_day(cells, "Human Exp."),
        qa_expiry=_day(cells, "QA Exp."),
        cancelled=_day(cells, "Cancellation Date") is not None,
        description=" ".join(description.split()),
    )


def _day(cells: Mapping[str, str], column: str) -> date | None:
    text = cells.get(_key(column), "")
    if text in ("", "-"):
        return None
    try:
        if DAY.fullmatch(text):
            return date.fromisoformat(text)
    except ValueError:
        pass
    raise InputError(f"{column} is {text!r}, not a date such as 2026-05-04")


def _day_if_readable(cells: Mapping[str, str], column: str) -> date | None:
    with suppress(InputError):
        return _day(cells, column)
    return None


def _key(column: str) -> str:
    return re.sub(r"[\s.]", "", column).lower()
