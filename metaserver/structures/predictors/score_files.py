"""The score files that predictors write beside their models, reduced to the few numbers that matter."""

from __future__ import annotations

import csv
import io
import json
import math
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from metaserver.errors import InputError

_LARGEST_SCORE_ARRAY = 1024  # bytes; a score is one number


@dataclass(frozen=True)
class Scores:
    overall: float | None = None
    interface: float | None = None
    rank: int | None = None


ScoreFile = dict[str, Scores]  # by model; a file about one model has the key ""


def is_score_file(path: str) -> bool:
    return _reader_for(path) is not None


def read_scores(path: str, content: bytes) -> ScoreFile:
    reader = _reader_for(path)
    try:
        return reader(content) if reader else {}
    except (
        *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError, EOFError),
        *(csv.Error, zipfile.BadZipFile, zlib.error),
    ) as error:
        raise InputError("a score file that can't be read; its models are used without it") from error


def _number(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(float(value)) else None


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def _alphafold2(content: bytes) -> ScoreFile:
    ranking = json.loads(content)
    scores = ranking.get("iptm+ptm") or ranking.get("plddts") or {}
    return {
        str(name): Scores(_number(scores.get(name)), rank=rank)
        for rank, name in enumerate(ranking["order"], 1)
    }


def _alphafold3_table(content: bytes) -> ScoreFile:
    rows = csv.DictReader(io.StringIO(_text(content)))
    return {
        f"seed-{row['seed']}_sample-{row['sample']}": Scores(_number(row["ranking_score"])) for row in rows
    }


def _summary(content: bytes) -> ScoreFile:
    summary = json.loads(content)
    overall = summary.get("ranking_score", summary.get("confidence_score"))
    # Boltz writes an ipTM of zero for a single chain.
    return {"": Scores(_number(overall), _number(summary.get("iptm")) or None)}


def _colabfold(content: bytes) -> ScoreFile:
    """Decodes three values only, since the error matrix beside them takes longer than the model."""
    text, decoder = _text(content), json.JSONDecoder()

    def value(key: str) -> Any:
        found = re.search(rf'"{key}"\s*:\s*', text)
        return decoder.raw_decode(text, found.end())[0] if found else None

    interface = _number(value("iptm"))
    overall = 0.8 * interface + 0.2 * value("ptm") if interface else fmean(value("plddt"))
    return {"": Scores(_number(overall), interface or None)}


def _chai(content: bytes) -> ScoreFile:
    with zipfile.ZipFile(io.BytesIO(content)) as arrays:

        def value(name: str) -> float | None:
            member = arrays.getinfo(f"{name}.npy")
            if member.file_size > _LARGEST_SCORE_ARRAY or member.compress_type > zipfile.ZIP_DEFLATED:
                raise ValueError(f"{name} is not one number")
            with arrays.open(member) as stream:
                np.lib.format.read_magic(stream)
                # Unlike np.load, this allocates nothing for a false shape. It never unpickles.
                _, _, dtype = np.lib.format.read_array_header_1_0(stream)
                return _number(np.frombuffer(stream.read(), dtype).item())

        return {"": Scores(value("aggregate_score"), value("iptm") or None)}


def _itasser(content: bytes) -> ScoreFile:
    rows = re.findall(r"(?im)^[ \t]*model(\d+):?[ \t]+(-?\d+\.\d+)", _text(content))
    return {f"model{number}": Scores(float(score)) for number, score in rows}


_READERS: dict[str, Callable[[bytes], ScoreFile]] = {
    r"ranking_debug\.json": _alphafold2,
    r".*ranking_scores\.csv": _alphafold3_table,
    r".*summary_confidences(?:_\d+)?\.json|confidence_.+_model_\d+\.json": _summary,
    r".+_scores_(?:rank_|alphafold|deepfold).*\.json": _colabfold,
    r"scores\.model_idx_\d+\.npz": _chai,
    r"cscore(?:\.txt)?": _itasser,
}
_SCORE_FILE = re.compile("|".join(f"({pattern})" for pattern in _READERS))


def _reader_for(path: str) -> Callable[[bytes], ScoreFile] | None:
    match = _SCORE_FILE.fullmatch(posixpath.basename(path).removesuffix(".gz"))
    return list(_READERS.values())[match.lastindex - 1] if match and match.lastindex else None
