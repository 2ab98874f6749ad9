"""A model's protein chains as arrays with one row per residue, before any target is known."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError, TooLarge
from metaserver.structures.io.formats import StructureText, open_text, parsing
from metaserver.structures.io.limits import Limits
from metaserver.structures.layout import AtomTable, ChainLayout, layout_of
from metaserver.structures.model import Floats, Indexes, Mask
from metaserver.structures.residues import NUCLEOTIDE, UNKNOWN, letter_of

# Neighbouring Cα atoms are 3.8 Å apart, and 4.5 leaves room for rough models.
_LONGEST_STEP = 4.5
_FARTHEST_COORDINATE = 1e6
_FEWEST_RESIDUES = 3
_WATERS = {"HOH", "WAT", "DOD", "SOL", "TIP"}
_SCORE_LINE = re.compile(rb"(?m)^SCORE +(-?\d{1,9}(?:\.\d+)?)")
_TARGET_LINE = re.compile(rb"(?m)^TARGET +([\w.-]{1,40})")


@dataclass(frozen=True, eq=False)
class ModelChain:
    """Residues that share a chain id. That is usually one chain, but blank ids can hide several."""

    id: str
    sequence: str
    numbers: NDArray[np.int32]
    insertion_codes: NDArray[np.bytes_]
    ca: Floats
    cb: Floats
    b_factors: Floats
    follows_ter: Mask  # or a restart of the numbering

    def __len__(self) -> int:
        return len(self.sequence)

    def __getitem__(self, rows: slice | Indexes) -> ModelChain:
        sequence = np.frombuffer(self.sequence.encode(), np.uint8)[rows].tobytes().decode()
        return ModelChain(self.id, sequence, *(array[rows] for array in self._arrays))

    def __add__(self, other: ModelChain) -> ModelChain:
        arrays = map(np.concatenate, zip(self._arrays, other._arrays, strict=True))
        return ModelChain(self.id, self.sequence + other.sequence, *arrays)

    @property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.numbers, self.insertion_codes, self.ca, self.cb, self.b_factors, self.follows_ter

    @property
    def is_broken(self) -> Mask:
        """For each step along the chain, whether it is too long for a peptide bond."""
        return _is_broken(self.ca)

    def pieces(self, *, at_missing_residues: bool = True) -> list[ModelChain]:
        """The strand cut wherever both the file and the geometry suggest that a chain ends."""
        if not self.follows_ter[1:].any():
            return [self]
        is_cut = self.follows_ter[1:] & self.is_broken
        if not at_missing_residues:
            is_cut &= np.diff(self.numbers) <= 1
        cuts = [0, *(is_cut.nonzero()[0] + 1), len(self)]
        return [self[start:stop] for start, stop in pairwise(cuts)]


@dataclass(frozen=True, eq=False)
class Trace:
    strands: tuple[ModelChain, ...]  # in the file's order
    casp_target: str  # as the TS header names it, else empty
    casp_score: float | None  # its optional SCORE record
    stops_abruptly: bool  # which means a cut-off file, unless the last chain is complete
    notes: tuple[str, ...]


def trace_of(content: bytes, limits: Limits) -> Trace:
    """The protein chains in one model's own text."""
    with parsing():
        return read_trace(open_text(content), limits)


def read_trace(text: StructureText, limits: Limits) -> Trace:
    """The protein chains of a text's model. InputError says why there are none to use."""
    with parsing():
        table = AtomTable(text.structure(all_atoms=False))
    atoms = table.atoms
    if not len(atoms.pos):
        raise InputError("has no Cα atoms")
    if not np.abs(atoms.pos).max() < _FARTHEST_COORDINATE:
        raise InputError("has coordinates that are not numbers, or absurdly large")
    layout = layout_of(table)
    if sum(len(chain.sequence) for chain in layout.chains) > limits.residues:
        raise TooLarge(f"has more than the limit of {limits.residues:,} residues")

    positions, others, strands = atoms.pos.astype(np.float32), set(layout.other_residues), []
    for chain in layout.chains:
        strand, ligands = _strand(chain, positions, atoms.b_iso)
        others |= ligands
        if len(strand):
            strands.append(strand)
    if (residues := sum(map(len, strands))) < _FEWEST_RESIDUES:
        raise InputError(_why_no_protein(others, residues))
    strands = _without_placeholders(strands)
    notes = _left_out(others) if others else []
    if unplaced := residues - sum(map(len, strands)):
        notes.append(f"left out {unplaced} residues with placeholder coordinates")
    return Trace(tuple(strands), *_casp_records(text.header), text.stops_abruptly, tuple(notes))


def _strand(chain: ChainLayout, positions: Floats, b_factors: Floats) -> tuple[ModelChain, set[str]]:
    """The chain's amino acids, and the names of the ligands that only looked like some."""
    strand = ModelChain(
        chain.id,
        chain.sequence,
        chain.numbers,
        chain.insertion_codes,
        positions.take(chain.ca, 0),
        positions.take(chain.cb, 0),
        b_factors[chain.ca],
        chain.follows_ter,
    )
    rows = np.arange(len(strand)) if chain.is_ascending else _chain_order(strand)
    if not chain.doubtful:
        return strand if chain.is_ascending else strand[rows], set()
    is_ligand = np.isin(rows, list(chain.doubtful)) & ~_is_linked(strand[rows])
    return strand[rows[~is_ligand]], {chain.doubtful[row] for row in rows[is_ligand].tolist()}


def _chain_order(strand: ModelChain) -> Indexes:
    """By number if that mends the chain, as when modified residues are listed last; else the file's."""
    by_number = np.argsort(strand.numbers, kind="stable")
    mends = _is_broken(strand.ca[by_number]).sum() < strand.is_broken.sum()
    return by_number if mends else np.arange(len(strand))


def _is_broken(ca: Floats) -> Mask:
    return np.square(ca[1:] - ca[:-1]).sum(1) > _LONGEST_STEP**2


def _is_linked(strand: ModelChain) -> Mask:
    """Whether each residue is bonded to a neighbour, or numbered right between two."""
    is_bonded, is_next = np.pad(~strand.is_broken, 1), np.pad(np.diff(strand.numbers) == 1, 1)
    is_known = np.frombuffer(strand.sequence.encode(), np.uint8) != ord(UNKNOWN)
    return is_bonded[1:] | is_bonded[:-1] | (is_next[1:] & is_next[:-1] & is_known)


def _without_placeholders(strands: list[ModelChain]) -> list[ModelChain]:
    """Some servers park the residues that they didn't model at the origin, or at 9999.999."""
    ca = np.concatenate([strand.ca for strand in strands]) if len(strands) > 1 else strands[0].ca
    if ca[0, 0] == ca[-1, 0] and (ca == ca[0]).all():
        raise InputError("all its coordinates are " + ("the same" if ca.any() else "zero"))
    if np.count_nonzero(ca[:, 0] == ca[:, 1]) < 2:
        return strands
    has_parked = np.count_nonzero(~ca.any(1)) > 1  # one atom may really lie at the origin
    placed = []
    for strand in strands:
        is_parked = (np.abs(strand.ca) > 9999).all(1) & (strand.ca[:, 0] == strand.ca[:, 1])
        is_parked |= ~strand.ca.any(1) & has_parked
        placed.append(strand[(~is_parked).nonzero()[0]])
    if sum(map(len, placed)) < _FEWEST_RESIDUES:
        raise InputError("nearly all its coordinates are zero or placeholders")
    return [strand for strand in placed if len(strand)]


def _why_no_protein(others: set[str], residues: int) -> str:
    if residues:
        return f"has fewer than {_FEWEST_RESIDUES} residues"
    is_nucleic = any(letter_of(name) == NUCLEOTIDE for name in others)
    return "holds nucleic acid only, no protein" if is_nucleic else "has no protein Cα atoms"


def _left_out(names: set[str]) -> list[str]:
    nucleotides = {name for name in names if letter_of(name) == NUCLEOTIDE}
    groups = sorted(names - nucleotides - _WATERS)
    kinds = ["nucleic acid"] * bool(nucleotides) + ["water"] * bool(names & _WATERS) + groups[:8]
    return [f"left out {', '.join(kinds)}"] if kinds else []


def _casp_records(header: bytes) -> tuple[str, float | None]:
    target = _TARGET_LINE.search(header) if b"TARGET" in header else None
    score = _SCORE_LINE.search(header) if target else None
    return target[1].decode() if target else "", float(score[1]) if score else None
