"""A model's protein chains as arrays with one row per residue, before any target is known."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import gemmi
import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError, TooLarge
from metaserver.structures.formats import StructureText, parsing
from metaserver.structures.limits import Limits
from metaserver.structures.model import Floats, Indexes
from metaserver.structures.residues import ION, NUCLEOTIDE, OTHER, UNKNOWN, letter_of

Mask = NDArray[np.bool_]

# Neighbouring Cα atoms are 3.8 Å apart, and 4.5 leaves room for rough models.
_LONGEST_STEP = 4.5
_FARTHEST_COORDINATE = 1e6
_FEWEST_RESIDUES = 3
_WATERS = {"HOH", "WAT", "DOD", "SOL", "TIP"}
_CA, _CB = (int.from_bytes(name, "little") for name in (b"CA", b"CB"))


@dataclass(frozen=True, eq=False)
class Strand:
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

    def __getitem__(self, rows: slice | Indexes) -> Strand:
        sequence = np.frombuffer(self.sequence.encode(), np.uint8)[rows].tobytes().decode()
        return Strand(self.id, sequence, *(array[rows] for array in self._arrays))

    def __add__(self, other: Strand) -> Strand:
        arrays = map(np.concatenate, zip(self._arrays, other._arrays, strict=True))
        return Strand(self.id, self.sequence + other.sequence, *arrays)

    @property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.numbers, self.insertion_codes, self.ca, self.cb, self.b_factors, self.follows_ter

    @property
    def is_broken(self) -> Mask:
        """For each step along the chain, whether it is too long for a peptide bond."""
        return _is_broken(self.ca)

    def pieces(self, *, at_missing_residues: bool = True) -> list[Strand]:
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
    strands: tuple[Strand, ...]
    casp_target: str  # as the TS header names it, else empty
    notes: tuple[str, ...]


def read_trace(text: StructureText, limits: Limits) -> Trace:
    """The protein chains of a text's model. InputError says why there are none to use."""
    with parsing():
        atoms = _Atoms(text.structure(all_atoms=False))
    if not (np.abs(atoms.positions) < _FARTHEST_COORDINATE).all():
        raise InputError("has coordinates that are not numbers, or absurdly large")
    ca, cb = atoms.alpha_and_beta_carbons()
    if len(ca) > limits.residues:
        raise TooLarge(f"has more than the limit of {limits.residues:,} residues")
    letters = _letters(atoms.residue_names[ca].tobytes())
    is_protein = _is_protein(atoms, ca, letters)
    if not is_protein.all():
        ca, cb = ca[is_protein], cb[is_protein]
        letters = _letters(atoms.residue_names[ca].tobytes())
    others = atoms.residue_names_besides(ca)
    if len(ca) < _FEWEST_RESIDUES:
        raise InputError(_why_no_protein(others, len(ca)))

    whole = atoms.strand(letters.replace(OTHER, UNKNOWN), ca, cb)
    is_placed = _is_placed(whole.ca)
    notes = _left_out(others)
    if not is_placed.all():
        notes.append(f"left out {np.count_nonzero(~is_placed)} residues with placeholder coordinates")
        whole, ca = whole[is_placed.nonzero()[0]], ca[is_placed]
    return Trace(_by_chain_id(whole, atoms.chain_ids[ca]), _casp_target(text.header), tuple(notes))


class _Atoms:
    """gemmi's atom table, with each atom's residue and stretch of chain numbered."""

    def __init__(self, structure: gemmi.Structure) -> None:
        flat = gemmi.FlatStructure(structure)
        self._flat = flat
        self.positions = flat.pos
        if not len(self.positions):
            raise InputError("has no Cα atoms")
        self.names, self.residue_names, self.chain_ids = (
            column.view("<u8")[:, 0] for column in (flat.atom_names, flat.residue_names, flat.chain_ids)
        )
        self.numbers, self.is_hetero = flat.resnums, flat.het_flags == ord("H")
        sizes = [chain.count_atom_sites() for chain in structure[0]]
        self._stretch = np.arange(len(sizes)).repeat(sizes)
        self._residue = self._number_residues()

    def _number_residues(self) -> Indexes:
        is_new = np.ones(len(self.names), bool)
        # Alternative locations may hold different amino acids, and are still one residue.
        is_new[1:] = (self.residue_names[1:] != self.residue_names[:-1]) & (self._flat.altlocs[1:] == 0)
        for column in (self.numbers, self._flat.icodes, self._stretch):
            is_new[1:] |= column[1:] != column[:-1]
        return is_new.cumsum()

    def alpha_and_beta_carbons(self) -> tuple[Indexes, Indexes]:
        ca, cb = self._one_per_residue(_CA), self._one_per_residue(_CB)
        beta_of = np.empty(self._residue[-1] + 1, np.intp)
        beta_of[self._residue[ca]] = ca
        beta_of[self._residue[cb]] = cb
        return ca, beta_of[self._residue[ca]]

    def _one_per_residue(self, name: int) -> Indexes:
        """Of alternative locations, the first with the highest occupancy."""
        atoms = (self.names == name).nonzero()[0]
        residues = self._residue[atoms]
        if (residues[1:] != residues[:-1]).all():
            return atoms
        atoms = atoms[np.lexsort((-self._flat.occ[atoms], residues))]
        return atoms[np.unique(residues, return_index=True)[1]]

    def residue_names_besides(self, ca: Indexes) -> set[str]:
        if len(ca) == self._residue[-1]:
            return set()
        is_other = ~np.isin(self._residue, self._residue[ca])
        return {_text(code) for code in np.unique(self.residue_names[is_other]).tolist()}

    def strand(self, sequence: str, ca: Indexes, cb: Indexes) -> Strand:
        stretches = self._stretch[ca]
        follows_ter = np.concatenate(([False], stretches[1:] != stretches[:-1]))
        codes = self._flat.icodes[ca]
        codes[codes <= ord(" ")] = 0
        positions = self.positions[ca].astype(np.float32), self.positions[cb].astype(np.float32)
        return Strand(
            "", sequence, self.numbers[ca], codes.view("S1"), *positions, self._flat.b_iso[ca], follows_ter
        )


def _text(code: int) -> str:
    return code.to_bytes(8, "little").partition(b"\0")[0].decode(errors="replace")


@lru_cache(maxsize=256)
def _letters(residue_names: bytes) -> str:
    return "".join(letter_of(_text(code)) for code in np.frombuffer(residue_names, "<u8").tolist())


def _is_broken(ca: NDArray[np.floating]) -> Mask:
    return np.square(ca[1:] - ca[:-1]).sum(1) > _LONGEST_STEP**2


def _is_protein(atoms: _Atoms, ca: Indexes, letters: str) -> Mask:
    """Hetero groups and unknown names count only inside a chain: ligands have atoms called CA too."""
    is_hetero = atoms.is_hetero[ca]
    if letters.isalpha() and letters.isupper() and not is_hetero.any():
        return ~is_hetero
    codes = np.frombuffer(letters.encode(), np.uint8)
    is_amino_acid = (codes >= ord("A")) & (codes <= ord("Z"))
    is_candidate = (codes != ord(ION)) & (codes != ord(NUCLEOTIDE))
    is_protein = is_amino_acid & ~is_hetero
    for index in (is_candidate & ~is_protein).nonzero()[0]:
        atom = ca[index]
        is_next = np.abs(atoms.numbers[ca] - atoms.numbers[atom]) == 1
        is_next &= atoms.chain_ids[ca] == atoms.chain_ids[atom]
        is_next[max(index - 1, 0) : index + 2] = True
        is_next[index] = False
        neighbours = ca[is_next & is_candidate]
        distances = np.linalg.norm(atoms.positions[neighbours] - atoms.positions[atom], axis=1)
        is_numbered_in = (
            is_amino_acid[index]
            and np.count_nonzero(np.abs(atoms.numbers[neighbours] - atoms.numbers[atom]) == 1) > 1
        )
        is_protein[index] = is_numbered_in or (distances < _LONGEST_STEP).any()
    return is_protein


def _is_placed(ca: Floats) -> Mask:
    """Some servers park the residues that they didn't model at the origin, or at 9999.999."""
    if (ca[0] == ca[-1]).all() and (ca == ca[0]).all():
        raise InputError("all its coordinates are " + ("the same" if ca.any() else "zero"))
    is_placed = np.ones(len(ca), bool)
    if len(suspects := ((ca[:, 0] == ca[:, 1]) & (ca[:, 1] == ca[:, 2])).nonzero()[0]) > 1:
        values = ca[suspects, 0]
        is_placed[suspects[np.abs(values) > 9999]] = False
        if np.count_nonzero(values == 0) > 1:
            is_placed[suspects[values == 0]] = False
        if np.count_nonzero(is_placed) < _FEWEST_RESIDUES:
            raise InputError("nearly all its coordinates are zero or placeholders")
    return is_placed


def _by_chain_id(whole: Strand, chain_ids: NDArray[np.uint64]) -> tuple[Strand, ...]:
    codes = dict.fromkeys(chain_ids[[0, *((chain_ids[1:] != chain_ids[:-1]).nonzero()[0] + 1)]].tolist())
    strands = []
    for code in codes:
        strand = whole if len(codes) == 1 else whole[(chain_ids == code).nonzero()[0]]
        strands.append(_in_chain_order(Strand(**vars(strand) | {"id": _text(code)})))
    return tuple(strands)


def _in_chain_order(strand: Strand) -> Strand:
    """Sorted by number if that mends the chain, as when modified residues are listed last."""
    if (strand.numbers[1:] >= strand.numbers[:-1]).all():
        return strand
    ordered = strand[np.argsort(strand.numbers, kind="stable")]
    return ordered if ordered.is_broken.sum() < strand.is_broken.sum() else strand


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


def _casp_target(header: bytes) -> str:
    line = re.search(rb"(?m)^TARGET +([\w.-]{1,40})", header)
    return line[1].decode() if line else ""
