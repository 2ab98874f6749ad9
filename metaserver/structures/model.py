"""A prediction on a target's residues and atoms."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError
from metaserver.structures.arrays import Floats, Indexes, Mask
from metaserver.structures.frozen import with_fields
from metaserver.structures.mapping.atoms import AllAtoms, Ligand
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.pae import read_pae
from metaserver.structures.predictors.score_files import ReportedScores
from metaserver.structures.target import Target

log = logging.getLogger(__name__)

Need = Literal["atoms", "ligands", "pae"]  # "atoms", "ligands" or "pae"
RESIDUE_ARRAYS = ("ca", "cb", "confidence", "numbers", "insertion_codes", "source_rows")


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Row i of an array is the target's residue i, or its atom i. Atoms, ligands and PAE load on demand."""

    prediction: Prediction  # its file, with the model's `name` and `server`
    target: Target = field(repr=False)
    ca: Floats  # (L, 3), NaN where the model lacks the residue; C3' of a nucleotide
    cb: Floats  # (L, 3), the same again for glycine, a nucleotide and wherever Cβ is missing
    confidence: Floats | None  # (L,) self-reported, 0-100, NaN where missing; None if it means nothing
    numbers: NDArray[np.int32]  # (L,) residue numbers in the file
    insertion_codes: NDArray[np.bytes_]  # (L,) of dtype S1
    source_rows: NDArray[np.int32]  # (L,) in the file's table of residues; -1 where missing
    chain_ids: tuple[str | None, ...]  # the file's name for each target chain; None where it lacks one
    file_chain_ids: tuple[str, ...] = ()  # all that the file has, in its order
    copies: tuple[int, ...]  # chains of each subunit in the file: its vote on the stoichiometry
    notes: tuple[str, ...] = ()  # what was left out or looks odd

    @cached_property
    def present(self) -> Mask:
        """(L,) which residues it has."""
        present = ~np.isnan(self.ca[:, 0])
        present.flags.writeable = False
        return present

    @cached_property
    def coverage(self) -> float:
        """The share of the target's residues that it has."""
        return float(self.present.mean())

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the trace. It orders each pair, so that no score depends on arrival order."""
        return int.from_bytes(hashlib.sha256(self.ca.tobytes()).digest()[:7])

    @property
    def atoms(self) -> Floats:
        """(A, 3) in the order of `target.atoms`, NaN where the model lacks the atom."""
        return self._heavy_atoms[0]

    @property
    def atom_confidence(self) -> Floats | None:
        """(A,) on the scale of `confidence`."""
        return self._heavy_atoms[1]

    @cached_property
    def ligands(self) -> tuple[Ligand, ...]:
        """Its residues outside the chains."""
        return AllAtoms(self).ligands()

    @property
    def pae(self) -> Floats | None:
        """(L, L) in Å: the expected error of residue j when superposed on residue i. Read at each use.

        NaN where the model lacks either residue; None if it came without a PAE that fits it.
        """
        if not (file := self.prediction.pae_file):
            return None
        try:
            if (matrix := read_pae(file)) is None:
                return None
            tokens: Any = self.source_rows[self.present]
            if len(matrix) != tokens.max() + 1 and (tokens := AllAtoms(self).tokens(len(matrix))) is None:
                raise InputError(f"its {len(matrix)} rows don't fit {self.prediction.path}")
        except InputError as error:
            log.warning("The PAE in %s is not used: %s", file.path, error)
            return None
        if len(matrix) == len(self.ca) and np.array_equal(tokens, np.arange(len(matrix))):
            return matrix
        rows = np.zeros(len(self.ca), np.intp)
        rows[self.present] = tokens
        matrix = matrix.take(rows, 0).take(rows, 1)
        matrix[~self.present] = matrix[:, ~self.present] = np.nan
        return matrix

    @property
    def reported(self) -> ReportedScores:
        """The predictor's `ranking_score`, `ptm`, `iptm`, `protein_iptm` and (C, C) `chain_pair_iptm`.

        Each is None if it is unknown.
        """
        scores = self.prediction.reported
        if scores.chain_pair_iptm is None:
            return scores
        by_file, count = np.array(scores.chain_pair_iptm, np.float32), len(self.chain_ids)
        names = self.file_chain_ids[: len(by_file)]
        # Chains that were split from one have no values of their own.
        known = [
            row
            for row, name in enumerate(self.chain_ids)
            if name in names and self.chain_ids.count(name) == 1
        ]
        rows = [names.index(self.chain_ids[row]) for row in known]
        pairs = np.full((count, count), np.nan, np.float32)
        pairs[np.ix_(known, known)] = by_file[np.ix_(rows, rows)]
        return replace(scores, chain_pair_iptm=pairs)

    def residue_label(self, row: int) -> str:
        """As its own file numbers it, such as `27` or `111A`."""
        return f"{self.numbers.item(row)}{self.insertion_codes.item(row).decode('latin-1').strip()}"

    def take(self, target: Target, rows: Indexes, chains: Sequence[int]) -> Model:
        """The part of the model that lies on a smaller target, made of these rows and chains."""
        parts = {name: whole[rows] for name in RESIDUE_ARRAYS if (whole := getattr(self, name)) is not None}
        chain_ids = tuple(self.chain_ids[chain] for chain in chains)
        return replace(self, target=target, chain_ids=chain_ids, **parts)

    def with_only(self, needs: Collection[Need]) -> Model:
        """A copy for a plugin. Sent to another process, it takes along just the files that these need."""
        prediction, file = self.prediction, self.prediction.pae_file
        read = _Portable(prediction.read) if needs else partial(_not_asked_for, "atoms")
        if file:
            file = replace(
                file, read=_Portable(file.read) if "pae" in needs else partial(_not_asked_for, "pae")
            )
        copy = replace(self, prediction=with_fields(prediction, read=read, score_files=(), pae_file=file))
        loaded = {"atoms": "_heavy_atoms", "ligands": "ligands"}
        vars(copy).update(
            {name: vars(self)[name] for need in needs if (name := loaded.get(need)) in vars(self)}
        )
        return copy

    @cached_property
    def _heavy_atoms(self) -> tuple[Floats, Floats | None]:
        positions, confidence = AllAtoms(self).on_axis()
        positions.flags.writeable = False
        return positions, confidence


@dataclass(frozen=True)
class _Portable:
    """Reads a file or a database on demand. Another process can reach neither, so it is sent the bytes."""

    read: Callable[[], bytes]

    def __call__(self) -> bytes:
        return self.read()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (bytes, self.read())


def _not_asked_for(need: Need) -> bytes:
    raise RuntimeError(f'add "{need}" to the plugin\'s `needs` to read them')
