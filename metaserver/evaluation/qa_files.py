"""Other groups' global scores, from files in CASP's QA format."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from metaserver.errors import InputError
from metaserver.evaluation.tables import text_of
from metaserver.structures.files import RawFile

KEYWORDS = {"PFRMAT", "TARGET", "AUTHOR", "REMARK", "METHOD", "MODEL", "QMODE", "END"}
# What may start a continued row: an error in Å, X for none, or a score such as A22:0.97 or AB:0.70.
LOCAL_SCORE = re.compile(r"(?i)x|nan|inf|([\w-]+:)?[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?,?")
ACCESSION = re.compile(r"[A-Z]\d{4}\w*QA(\d{3})_\d")
REGISTRATION_CODE = re.compile(r"(?i)\w{4}-\w{4}-\w{4}|x*")  # a group's password, so never shown


@dataclass(frozen=True)
class QaFile:
    group: str
    target: str
    stage: int  # its MODEL number; a later stage covers more models
    scores: Mapping[str, float]  # by model name, higher being better


def read_qa_file(file: RawFile) -> QaFile:
    header: dict[str, str] = {}
    rows = []
    for number, line in enumerate(text_of(file).splitlines(), 1):
        first, *rest = line.split() or [""]
        if first.upper() == "END":
            break
        if first.upper() in KEYWORDS:
            header.setdefault(first.upper(), " ".join(rest))
        elif first and "PFRMAT" in header:
            rows.append((number, first, rest))
    if header.get("PFRMAT", "").upper() != "QA":
        raise InputError(f"{file.path}: not a CASP QA file, as it has no line PFRMAT QA")
    if header.get("QMODE") == "3":
        raise InputError(f"{file.path}: QMODE 3 lists picks without scores, which can't be correlated")
    scores = {
        name: _score(rest, f"{file.path}, line {number}")
        for number, name, rest in rows
        if not LOCAL_SCORE.fullmatch(name) and [token.upper() for token in rest[:1]] != ["X"]
    }
    if not scores:
        raise InputError(f"{file.path}: it scores no model")
    target, stage = header.get("TARGET", ""), header.get("MODEL", "")
    group = _group(file, header.get("AUTHOR", ""), target)
    return QaFile(group, target, int(stage) if re.fullmatch("[0-9]{1,3}", stage) else 1, scores)


def _score(tokens: list[str], place: str) -> float:
    try:
        value = float(tokens[0])
    except (ValueError, IndexError):
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place}: expected a model's name and then its score")
    return value


def _group(file: RawFile, author: str, target: str) -> str:
    """A name that is the same on every target: the group's number, its stated name, or the file's."""
    name = posixpath.splitext(posixpath.basename(file.path))[0]
    if accession := ACCESSION.fullmatch(name):
        return accession[1]
    if not REGISTRATION_CODE.fullmatch(author):
        return author
    return name.replace(target, "").strip("._- ") or "unnamed"
