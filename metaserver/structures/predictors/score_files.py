"""The files of scores that predictors write beside their models."""

from __future__ import annotations

import csv
import io
import json
import math
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.structures.predictors.declaration import ScoreLayout, fields_of
from metaserver.wording import printable

UNREADABLE = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError, EOFError),
    *(csv.Error, zipfile.BadZipFile, zlib.error),
)
_LARGEST_SCORE_ARRAY = 1 << 20  # bytes
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst)$")


@dataclass(frozen=True)
class ReportedScores:
    """What a predictor says of one model; None where it says nothing."""

    ranking_score: float | None = None  # on its own scale, higher being better
    ptm: float | None = None
    iptm: float | None = None
    protein_iptm: float | None = None  # Boltz's, without ligands
    chain_pair_iptm: Any = None  # (chains, chains): rows as in the file, or for a model an array
    rank: int | None = None
    predictor: str | None = None  # where the score file's keys tell

    def filled_from(self, other: ReportedScores) -> ReportedScores:
        own = {name: value for name, value in vars(self).items() if value is not None}
        return ReportedScores(**vars(other) | own)


NO_SCORES = ReportedScores()
ScoresByModel = Mapping[str, ReportedScores]  # a file about one model has the key ""
Place = tuple[str | None, str, str]  # a file's sender, folder and name


@dataclass(frozen=True, eq=False)
class ScoreFile:
    path: str
    scores: ScoresByModel
    read: Callable[[], bytes] = field(repr=False)
    sender: str | None = None  # as for a model
    number: int = 0  # these two once it is stored
    digest: str = ""

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def name(self) -> str:
        return plain_name(self.path)

    @cached_property
    def place(self) -> Place:
        return self.sender, self.folder, self.name

    @cached_property
    def by_rank(self) -> Mapping[int, str]:
        return {scores.rank: model for model, scores in self.scores.items() if scores.rank}


def plain_name(path: str) -> str:
    return _COMPRESSED.sub("", posixpath.basename(path))


def read_scores(content: bytes, layout: ScoreLayout, score_keys: Mapping[str, str]) -> ScoresByModel:
    """`score_keys` has the predictor that each telling key belongs to."""
    try:
        if layout.format != "summary":
            return _READERS[layout.format](content, layout)
        values = _arrays(content, layout) if layout.file.endswith(".npz") else json.loads(_text(content))
        if not isinstance(values, Mapping):
            raise ValueError("it holds no named scores")
        predictor = next((name for key, name in score_keys.items() if key in values), None)
        return {"": replace(_scores_among(values, layout), predictor=predictor)}
    except UNREADABLE as error:
        cause = printable(str(error)[:100])
        raise InputError(
            f"a score file that can't be read ({cause}); its models are used without it"
        ) from error


def read_array(file: IO[bytes], member: str | None, largest: int = DEFAULT_LIMITS.file_bytes) -> NDArray[Any]:
    """From .npy, or a member of .npz. Unlike np.load, it allocates nothing for a false shape."""
    if member:
        with zipfile.ZipFile(file) as arrays:
            info = arrays.getinfo(f"{member}.npy")
            if info.file_size > largest or info.compress_type > zipfile.ZIP_DEFLATED:
                raise ValueError(f"{member} is too large")
            return read_array(io.BytesIO(arrays.read(info)), None)
    np.lib.format.read_magic(file)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_fortran else "C")


def _number(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(float(value)) else None


def _chain_pairs(values: Any) -> tuple[tuple[float | None, ...], ...] | None:
    if isinstance(values, dict):  # Boltz's, by the chains' numbers
        values = [
            [values[row][column] for column in sorted(values, key=int)] for row in sorted(values, key=int)
        ]
    if np.ndim(values) < 2:
        return None
    matrix = np.array(values, float)
    return tuple(tuple(map(_number, row)) for row in matrix.reshape(matrix.shape[-1], matrix.shape[-1]))


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def _by_chain_names(pairs: Mapping[str, float], chains: Iterable[str]) -> list[list[float | None]]:
    """OpenFold3 has each pair once, under a key such as "(A, B)"."""
    values = {tuple(re.findall(r"\w+", key)): value for key, value in pairs.items()}
    names = list(dict.fromkeys([*chains, *(name for pair in values for name in pair)]))
    return [[values.get((one, other), values.get((other, one))) for other in names] for one in names]


def _scores_among(values: Mapping[str, Any], layout: ScoreLayout) -> ReportedScores:
    pairs = values.get(layout.chain_pair_iptm)
    if isinstance(pairs, dict) and any("," in key for key in pairs):
        pairs = _by_chain_names(pairs, values.get("chain_ptm", ()))
    # Several predictors write an ipTM of zero for a single chain.
    return ReportedScores(
        _number(values.get(layout.ranking_score)),
        _number(values.get(layout.ptm)),
        _number(values.get(layout.iptm)) or None,
        _number(values.get(layout.protein_iptm)) or None,
        _chain_pairs(pairs),
    )


def _arrays(content: bytes, layout: ScoreLayout) -> dict[str, Any]:
    held = zipfile.ZipFile(file := io.BytesIO(content)).namelist()
    optional = (layout.ptm, layout.iptm, layout.protein_iptm, layout.chain_pair_iptm)
    names = [layout.ranking_score, *(name for name in optional if f"{name}.npy" in held)]
    return {name: read_array(file, name, _LARGEST_SCORE_ARRAY).squeeze() for name in names}


def _table(content: bytes, layout: ScoreLayout) -> ScoresByModel:
    """A row for each model, with a column for each of the entry's fields."""
    lines = _text(content).strip().splitlines() or [""]
    header, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
    keys = [*fields_of(layout.entry), *(getattr(layout, name) for name in ("ranking_score", "ptm", "iptm"))]
    spelling = {key.lower(): key for key in keys}
    columns = [spelling.get(name.strip().lower().replace(" ", "_"), name) for name in header]
    if missing := [key for key in keys[:-2] if key not in columns]:
        raise ValueError(f"its first line has no column {missing[0]}")
    # A data frame writes a seed as 1.0 once its column has held a blank.
    cells = (
        dict(zip(columns, (cell.strip().removesuffix(".0") or None for cell in row), strict=False))
        for row in rows
    )
    return {layout.entry.format_map(row): _scores_among(row, layout) for row in cells if any(row.values())}


def _ranking(content: bytes, layout: ScoreLayout) -> ScoresByModel:
    """AlphaFold 2's: the models' `order`, and under each score's name its value by model."""
    ranking = json.loads(_text(content))
    columns = {key: values for key, values in ranking.items() if isinstance(values, dict)}
    if overall := columns.get("iptm+ptm") or columns.get("plddts"):
        columns[layout.ranking_score] = overall
    is_overall = layout.ranking_score in columns or not columns  # and not an order by ipTM alone
    return {
        str(name): replace(
            _scores_among({key: values.get(name) for key, values in columns.items()}, layout),
            rank=rank if is_overall else None,
        )
        for rank, name in enumerate(ranking["order"], 1)
    }


def _colabfold(content: bytes, _: ScoreLayout) -> ScoresByModel:
    """Decodes three values only, since the error matrix beside them takes longer than the model."""

    def value(key: bytes) -> Any:
        if (start := content.rfind(b'"%b"' % key)) < 0:  # ipTM and pTM follow the matrix
            return None
        found = re.compile(rb'"\w+"\s*:\s*(\[[^]]*]|[^,}\s]+)').match(content, start)
        return json.loads(found[1] if found else "")

    ptm, iptm = value(b"ptm"), _number(value(b"iptm"))
    overall = 0.8 * iptm + 0.2 * ptm if iptm else fmean(value(b"plddt"))
    return {"": ReportedScores(_number(overall), _number(ptm), iptm or None)}


def _cscore(content: bytes, _: ScoreLayout) -> ScoresByModel:
    rows = re.findall(r"(?im)^[ \t]*model(\d+):?[ \t]+(-?\d+\.\d+)", _text(content))
    return {f"model{number}": ReportedScores(float(score)) for number, score in rows}


_READERS = {"table": _table, "ranking": _ranking, "colabfold": _colabfold, "cscore": _cscore}
