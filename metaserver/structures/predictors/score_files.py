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
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError
from metaserver.structures.io.limits import DEFAULT_LIMITS

UNREADABLE = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError, EOFError),
    *(csv.Error, zipfile.BadZipFile, zlib.error),
)
_LARGEST_SCORE_ARRAY = 1 << 20  # bytes


@dataclass(frozen=True)
class ReportedScores:
    """What a predictor says of one model; None where it says nothing."""

    ranking_score: float | None = None  # on its own scale, higher being better
    ptm: float | None = None
    iptm: float | None = None
    protein_iptm: float | None = None  # Boltz's, without ligands
    chain_pair_iptm: Any = None  # (chains, chains): rows as in the file, or for a model an array
    rank: int | None = None


NO_SCORES = ReportedScores()
ScoresByModel = Mapping[str, ReportedScores]  # a file about one model has the key ""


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
        return _plain_name(self.path)


def is_score_file(path: str) -> bool:
    return _reader_for(path) is not None


def is_read_on_demand(path: str) -> bool:
    """Whether it holds only large arrays, such as the PAE, and so needn't be opened to rank."""
    return _reader_for(path) is _arrays_only


def read_scores(path: str, content: bytes) -> ScoresByModel:
    reader = _reader_for(path)
    try:
        return reader(content) if reader else {}
    except UNREADABLE as error:
        raise InputError("a score file that can't be read; its models are used without it") from error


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


def _arrays_only(content: bytes) -> ScoresByModel:
    return {}


def _alphafold2(content: bytes) -> ScoresByModel:
    ranking = json.loads(content)
    scores = ranking.get("iptm+ptm") or ranking.get("plddts") or {}
    return {
        str(name): ReportedScores(_number(scores.get(name)), rank=rank)
        for rank, name in enumerate(ranking["order"], 1)
    }


def _alphafold3_table(content: bytes) -> ScoresByModel:
    return {
        f"seed-{row['seed']}_sample-{row['sample']}": ReportedScores(_number(row["ranking_score"]))
        for row in csv.DictReader(io.StringIO(_text(content)))
    }


def _summary(content: bytes) -> ScoresByModel:
    return _scores_among(json.loads(content))


def _scores_among(values: Mapping[str, Any]) -> ScoresByModel:
    def first(*keys: str) -> Any:
        return next((values[key] for key in keys if values.get(key) is not None), None)

    # Several predictors write an ipTM of zero for a single chain.
    scores = ReportedScores(
        _number(first("ranking_score", "confidence_score", "aggregate_score")),
        _number(first("ptm")),
        _number(first("iptm")) or None,
        _number(first("protein_iptm")) or None,
        _chain_pairs(first("chain_pair_iptm", "pair_chains_iptm", "per_chain_pair_iptm")),
    )
    return {"": scores}


def _colabfold(content: bytes) -> ScoresByModel:
    """Decodes three values only, since the error matrix beside them takes longer than the model."""

    def value(key: bytes) -> Any:
        if (start := content.find(b'"%b"' % key)) < 0:
            return None
        found = re.compile(rb'"\w+"\s*:\s*(\[[^]]*]|[^,}\s]+)').match(content, start)
        return json.loads(found[1] if found else "")

    ptm, iptm = value(b"ptm"), _number(value(b"iptm"))
    overall = 0.8 * iptm + 0.2 * ptm if iptm else fmean(value(b"plddt"))
    return {"": ReportedScores(_number(overall), _number(ptm), iptm or None)}


def _chai(content: bytes) -> ScoresByModel:
    held = zipfile.ZipFile(file := io.BytesIO(content)).namelist()
    names = [
        "aggregate_score",
        *(name for name in ("ptm", "iptm", "per_chain_pair_iptm") if f"{name}.npy" in held),
    ]
    return _scores_among({name: read_array(file, name, _LARGEST_SCORE_ARRAY).squeeze() for name in names})


def _itasser(content: bytes) -> ScoresByModel:
    rows = re.findall(r"(?im)^[ \t]*model(\d+):?[ \t]+(-?\d+\.\d+)", _text(content))
    return {f"model{number}": ReportedScores(float(score)) for number, score in rows}


_READERS: dict[str, Callable[[bytes], ScoresByModel]] = {
    r"ranking_debug\.json": _alphafold2,
    r".*ranking_scores\.csv": _alphafold3_table,
    r".*summary_confidences?(?:_sample)?(?:_\d+)?\.json|confidence_.+_model_\d+\.json": _summary,
    r"scores\.rank_\d+\.json": _summary,
    r".+_scores_(?:rank_|alphafold|deepfold).*\.json": _colabfold,
    r"scores\.model_idx_\d+\.npz": _chai,
    r"cscore(?:\.txt)?": _itasser,
    r"(?:.*_)?confidences\.json|.+_full_data(?:_sample)?_\d+\.json": _arrays_only,
    r".+predicted_aligned_error.*\.json": _arrays_only,
    r"(?:pae|pde|plddt)_.+\.npz|pae\..+\.np[yz]|pae_model_.+\.json": _arrays_only,
}
_SCORE_FILE = re.compile("|".join(f"({pattern})" for pattern in _READERS))


def _plain_name(path: str) -> str:
    return posixpath.basename(path).removesuffix(".gz")


def _reader_for(path: str) -> Callable[[bytes], ScoresByModel] | None:
    match = _SCORE_FILE.fullmatch(_plain_name(path))
    return list(_READERS.values())[match.lastindex - 1] if match and match.lastindex else None
