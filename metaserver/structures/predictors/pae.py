"""The predicted aligned error, from the files that predictors write it in."""

from __future__ import annotations

import io
import re

import numpy as np
import orjson

from metaserver.errors import InputError
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.predictors.score_files import UNREADABLE, ScoreFile, read_array

_MATRIX_START = re.compile(rb'"(?:pae|predicted_aligned_error|token_pair_pae)"\s*:\s*(?=\[\s*\[)')
_PLDDT = re.compile(rb'"plddt"\s*:\s*(\[[^][]*])')
_ROUNDING = 0.011  # both files have two decimals


def read_pae(file: ScoreFile) -> Floats | None:
    """(tokens, tokens) in Å, in the predictor's order; None if the file has none."""
    content = file.read()
    try:
        if file.name.endswith((".npz", ".npy")):
            matrix = read_array(io.BytesIO(content), "pae" if file.name.endswith(".npz") else None)
        elif start := _MATRIX_START.search(content):
            from metaserver.structures.predictors.json_matrix import read_matrix

            matrix = read_matrix(content, start.end())
        elif content.rstrip().endswith((b"}", b"]")):
            return None
        else:
            raise EOFError
        matrix = np.require(matrix.reshape(matrix.shape[-1], matrix.shape[-1]), np.float32, "W")
    except UNREADABLE as error:
        raise InputError("it is damaged or cut off") from error
    if not np.isfinite(matrix).all():
        raise InputError("it has values that are not numbers")
    return matrix


def tokens_by_plddt(file: ScoreFile, b_factors: Floats, count: int) -> Indexes | None:
    """Each residue's token, found by its pLDDT in ColabFold's list. An X has a token there, but no atoms."""
    listed = _PLDDT.search(file.read())
    try:
        plddt = np.array(orjson.loads(listed[1]) if listed else [], np.float32)
    except UNREADABLE:
        return None
    remaining = enumerate(plddt.tolist() if len(plddt) == count else [])
    tokens = [
        next((token for token, value in remaining if abs(value - own) < _ROUNDING), -1)
        for own in b_factors.tolist()
    ]
    return None if -1 in tokens else np.array(tokens, np.intp)
