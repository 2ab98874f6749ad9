"""What a model is on its way in: a raw file, then a prediction, then arrays on the target's residues."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.arrays import Floats, Indexes, Mask  # noqa: F401
from metaserver.structures.files import RawFile, Receipt, Status  # noqa: F401

ConfidenceUnit = Literal["auto", "plddt", "angstrom", "none"]
REPEATS = "repeats "  # in a duplicate's receipt, before the path of the model that stands for it


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One model's text, with all that its source says about it. It knows no target."""

    name: str  # the file name without suffixes; `naming.unique_names` tells namesakes apart
    server: str
    path: str  # with `server`, its identity; a MODEL block's path ends in `#number`
    order: int | None = None  # the server's own rank for it, from 1
    self_score: float | None = None  # on the predictor's own scale, higher being better
    interface_score: float | None = None  # ipTM, 0-1
    confidence_unit: ConfidenceUnit = "auto"  # what the B column means, where the source is known
    read: Callable[[], bytes] = field(repr=False, compare=False)  # on demand: large pools outgrow memory


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A prediction on the target's L residues. Row i of every array is target residue i."""

    prediction: Prediction
    ca: Floats  # (L, 3), NaN where the model lacks the residue
    cb: Floats  # (L, 3), Cα standing in for glycine and wherever Cβ is missing
    confidence: Floats | None  # (L,) self-reported, 0-100, NaN where missing; None if it means nothing
    numbers: NDArray[np.int32]  # (L,) residue numbers in the file
    insertion_codes: NDArray[np.bytes_]  # (L,) of dtype S1
    chain_ids: tuple[str | None, ...]  # the file's name for each target chain; None where it lacks one
    copies: tuple[int, ...]  # chains of each subunit in the file: its vote on the stoichiometry
    notes: tuple[str, ...] = ()  # what was left out or looks odd

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        present = ~np.isnan(self.ca[:, 0])
        present.flags.writeable = False
        return present

    @cached_property
    def coverage(self) -> float:
        return float(self.present.mean())

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the coordinates. It orders each pair, so that no score depends on arrival order."""
        return int.from_bytes(hashlib.sha256(self.ca.tobytes()).digest()[:7])
