"""A model's atoms as columns, and which of them stand for which residue of which chain.

That depends on the atoms' labels and not on their coordinates. The models of a pool mostly share their
labels, so it is worked out once for them all.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import gemmi
import numpy as np
from numpy.typing import NDArray

from metaserver.structures.arrays import Indexes, Mask
from metaserver.structures.residues import NEVER_IN_CHAIN, OTHER, UNKNOWN, Kind, is_deoxy, letter_of
from metaserver.wording import printable

_CA, _CB, _C3, _OLD_C3 = (int.from_bytes(name, "little") for name in (b"CA", b"CB", b"C3'", b"C3*"))
_FEWEST_NUCLEOTIDES = 2  # a lone one is a ligand


@dataclass(frozen=True, eq=False)
class ResidueTable:
    """A row for each residue that has a representative atom, Cα or C3', in the file's order."""

    letters: NDArray[np.uint8]
    numbers: NDArray[np.int32]
    insertion_codes: NDArray[np.bytes_]
    follows_ter: Mask  # or a restart of the numbering
    ca: Indexes  # the representative atom, among the table's atoms
    cb: Indexes  # Cβ, or else the same again
    doubtful: dict[int, str]  # by row, the names of hetero groups and unknown residues
    chains: tuple[tuple[str, Kind, Indexes], ...]  # the rows under each chain id, by kind
    chain_ids: tuple[str, ...]  # all of the file's, those of ligands too
    other_residues: frozenset[str]


class AtomTable:
    """Two tables are equal if their labels are, wherever the atoms lie."""

    def __init__(self, structure: gemmi.Structure) -> None:
        # gemmi starts a new chain at each TER, so one id can have several stretches.
        self.stretches = [(chain.name, chain.count_atom_sites()) for model in structure for chain in model]
        self.atoms = atoms = _flatten(structure)
        columns = [atoms.atom_names, atoms.residue_names, atoms.resnums, atoms.icodes]
        columns += [atoms.het_flags, atoms.altlocs, atoms.occ]
        self._key = (b"".join([column.copy() for column in columns]), *self.stretches)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AtomTable) and self._key == other._key

    @property
    def atom_names(self) -> NDArray[np.uint64]:
        """As numbers, which `text_of` reads."""
        return self.atoms.atom_names.view("<u8")[:, 0]

    @property
    def residue_names(self) -> NDArray[np.uint64]:
        return self.atoms.residue_names.view("<u8")[:, 0]

    @cached_property
    def stretch_of_atom(self) -> Indexes:
        return np.arange(len(self.stretches)).repeat([size for _, size in self.stretches])

    @cached_property
    def residue_of_atom(self) -> Indexes:
        """Counts all residues from 0, ligands and water too."""
        atoms, names = self.atoms, self.residue_names
        is_new = np.zeros(len(names), bool)
        # Alternative locations may hold different amino acids, and are still one residue.
        is_new[1:] = (names[1:] != names[:-1]) & (atoms.altlocs[1:] == 0)
        for column in (atoms.resnums, atoms.icodes, self.stretch_of_atom):
            is_new[1:] |= column[1:] != column[:-1]
        return is_new.cumsum()


def _flatten(structure: gemmi.Structure) -> Any:
    """A FlatStructure, whose columns have no declared types."""
    try:
        return gemmi.FlatStructure(structure)
    except RuntimeError:  # the table has room for ids of seven characters, and these aren't needed
        structure = structure.clone()
        for chain in structure[0]:
            chain.name = ""
            for residue in chain:
                residue.subchain = residue.entity_id = ""
        return gemmi.FlatStructure(structure)


@lru_cache(maxsize=16)
def residues_of(table: AtomTable) -> ResidueTable:
    atoms, residues, residue_names = table.atoms, table.residue_of_atom, table.residue_names
    ca, is_nucleotide = _representative_atoms(table)
    letters = _letters(residue_names[ca].tobytes())
    beta_of = np.full(residues[-1] + 1, -1)
    betas = _one_per_residue(table, table.atom_names == _CB)
    beta_of[residues[betas]] = betas
    is_doubtful = (atoms.het_flags[ca] == ord("H")) | (letters == ord(OTHER))
    insertion_codes = atoms.icodes[ca]
    insertion_codes[insertion_codes == ord(" ")] = 0

    stretches = table.stretch_of_atom[ca]
    chain_ids = [printable(chain_id) for chain_id, _ in table.stretches]
    ids = np.array(chain_ids)[stretches]
    chains: list[tuple[str, Kind, Indexes]] = []
    follows_ter, is_in_chain = np.zeros(len(ca), bool), np.zeros(len(beta_of), bool)
    for chain_id in dict.fromkeys(ids.tolist()):
        for is_nucleic in (False, True):
            rows = ((ids == chain_id) & (is_nucleotide == is_nucleic)).nonzero()[0]
            known = rows[letters[rows] != ord(OTHER)]
            if len(known) >= _FEWEST_NUCLEOTIDES if is_nucleic else len(rows):
                kind = _nucleic_kind(residue_names[ca[known]]) if is_nucleic else "protein"
                chains.append((chain_id, kind, rows))
                follows_ter[rows[1:]] = stretches[rows[1:]] != stretches[rows[:-1]]
                is_in_chain[residues[ca[rows]]] = True
    others = ~is_in_chain[residues]
    # A standard residue without its representative atom is a chain's unfinished end, and no ligand.
    unfinished = set(residue_names[others & (atoms.het_flags != ord("H"))].tolist())
    unfinished = {code for code in unfinished if letter_of(text_of(code)).isalpha()}
    return ResidueTable(
        letters=np.where(letters == ord(OTHER), np.uint8(ord(UNKNOWN)), letters),
        numbers=atoms.resnums[ca],
        insertion_codes=insertion_codes.view("S1"),
        follows_ter=follows_ter,
        ca=ca,
        cb=np.where(beta_of[residues[ca]] < 0, ca, beta_of[residues[ca]]),
        doubtful={row: text_of(int(residue_names[ca[row]])) for row in is_doubtful.nonzero()[0].tolist()},
        chains=tuple(chains),
        chain_ids=tuple(dict.fromkeys(chain_ids)),
        other_residues=frozenset(map(text_of, set(residue_names[others].tolist()) - unfinished)),
    )


def _representative_atoms(table: AtomTable) -> tuple[Indexes, Mask]:
    """Cα of all that may be amino acids and C3' of all that may be nucleotides, and which are the latter."""
    names, residues = table.atom_names, table.residue_of_atom
    alphas = _one_per_residue(table, names == _CA)
    letters = _letters(table.residue_names[alphas].tobytes())
    alphas = alphas[(letters != ord(NEVER_IN_CHAIN)) & (letters < ord("a"))]
    sugars = _one_per_residue(table, (names == _C3) | (names == _OLD_C3))
    if not len(sugars):
        return alphas, np.zeros(len(alphas), bool)
    atoms = np.union1d(alphas, sugars[~np.isin(residues[sugars], residues[alphas])])
    return atoms, names[atoms] != _CA


def _nucleic_kind(residue_names: NDArray[np.uint64]) -> Kind:
    """Old files call DNA's residues A, C, G and T, so more thymine than uracil tells too."""
    names = [text_of(code) for code in residue_names.tolist()]
    letters = [letter_of(name) for name in names]
    is_dna = 2 * sum(map(is_deoxy, names)) > len(names) or letters.count("t") > letters.count("u")
    return "dna" if is_dna else "rna"


def _one_per_residue(table: AtomTable, is_chosen: Mask) -> Indexes:
    """Of an atom's alternative locations, the first with the highest occupancy."""
    chosen = is_chosen.nonzero()[0]
    owners = table.residue_of_atom[chosen]
    if (owners[1:] != owners[:-1]).all():
        return chosen
    return chosen[np.lexsort((-table.atoms.occ[chosen], owners))][np.unique(owners, return_index=True)[1]]


@lru_cache(maxsize=4096)
def text_of(code: int) -> str:
    return printable(code.to_bytes(8, "little").partition(b"\0")[0].decode(errors="replace"))


@lru_cache(maxsize=256)
def _letters(residue_names: bytes) -> NDArray[np.uint8]:
    codes = np.frombuffer(residue_names, "<u8").tolist()
    letters = {code: ord(letter_of(text_of(code))) for code in set(codes)}
    return np.array([letters[code] for code in codes], np.uint8)
