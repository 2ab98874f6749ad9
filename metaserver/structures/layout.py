"""Which atoms of a model are the Cα and Cβ of which residue, in which chain.

That depends on the atoms' labels and not on their coordinates. The models of a pool mostly share their
labels, so it is worked out once for them all.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import gemmi
import numpy as np
from numpy.typing import NDArray

from metaserver.structures.model import Indexes, Mask
from metaserver.structures.residues import NEVER_IN_CHAIN, NUCLEOTIDE, OTHER, UNKNOWN, letter_of
from metaserver.wording import printable

_CA, _CB = (int.from_bytes(name, "little") for name in (b"CA", b"CB"))


@dataclass(frozen=True, eq=False)
class ChainLayout:
    """The residues under one chain id that may be amino acids. `ca` and `cb` index the atoms."""

    id: str
    sequence: str
    numbers: NDArray[np.int32]
    insertion_codes: NDArray[np.bytes_]
    follows_ter: Mask
    ca: Indexes
    cb: Indexes
    doubtful: dict[int, str]  # by row, the names of hetero groups and unknown residues
    is_ascending: bool


@dataclass(frozen=True, eq=False)
class Layout:
    chains: tuple[ChainLayout, ...]
    other_residues: frozenset[str]


class AtomTable:
    """A model's atoms as columns. Two tables are equal if their labels are, wherever the atoms lie."""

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


def _flatten(structure: gemmi.Structure) -> Any:
    """A FlatStructure, whose columns have no declared types."""
    try:
        return gemmi.FlatStructure(structure)
    except RuntimeError:  # the table has room for ids of seven characters, and these aren't needed
        for chain in structure[0]:
            chain.name = ""
            for residue in chain:
                residue.subchain = residue.entity_id = ""
        return gemmi.FlatStructure(structure)


@lru_cache(maxsize=16)
def layout_of(table: AtomTable) -> Layout:
    atoms = table.atoms
    names, residue_names = (column.view("<u8")[:, 0] for column in (atoms.atom_names, atoms.residue_names))
    stretches = np.arange(len(table.stretches)).repeat([size for _, size in table.stretches])
    chain_ids = np.array([chain_id for chain_id, _ in table.stretches])
    residues = _number_residues(atoms, residue_names, stretches)
    ca, cb = (_one_per_residue((names == name).nonzero()[0], residues, atoms) for name in (_CA, _CB))
    letters = _letters(residue_names[ca].tobytes())
    may_be_protein = (letters != ord(NEVER_IN_CHAIN)) & (letters != ord(NUCLEOTIDE))
    ca, letters = ca[may_be_protein], letters[may_be_protein]
    beta_of = np.full(residues[-1] + 1, -1)
    beta_of[residues[cb]] = cb
    cb = np.where(beta_of[residues[ca]] < 0, ca, beta_of[residues[ca]])

    chain_ids = chain_ids[stretches[ca]]

    def chain(chain_id: str) -> ChainLayout:
        rows = chain_ids == chain_id
        own = ca[rows]
        numbers, insertion_codes = atoms.resnums[own], atoms.icodes[own]
        insertion_codes[insertion_codes == ord(" ")] = 0
        is_doubtful = (atoms.het_flags[own] == ord("H")) | (letters[rows] == ord(OTHER))
        return ChainLayout(
            id=printable(chain_id),
            sequence=letters[rows].tobytes().decode().replace(OTHER, UNKNOWN),
            numbers=numbers,
            insertion_codes=insertion_codes.view("S1"),
            follows_ter=np.concatenate(([False], stretches[own[1:]] != stretches[own[:-1]])),
            ca=own,
            cb=cb[rows],
            doubtful={row: _text(int(residue_names[own[row]])) for row in is_doubtful.nonzero()[0].tolist()},
            is_ascending=bool((numbers[1:] >= numbers[:-1]).all()),
        )

    is_traced = np.zeros(len(beta_of), bool)
    is_traced[residues[ca]] = True
    others = set(residue_names[~is_traced[residues]].tolist())
    return Layout(tuple(map(chain, dict.fromkeys(chain_ids.tolist()))), frozenset(map(_text, others)))


def _number_residues(atoms: gemmi.FlatStructure, names: NDArray[np.uint64], stretches: Indexes) -> Indexes:
    is_new = np.ones(len(names), bool)
    # Alternative locations may hold different amino acids, and are still one residue.
    is_new[1:] = (names[1:] != names[:-1]) & (atoms.altlocs[1:] == 0)
    for column in (atoms.resnums, atoms.icodes, stretches):
        is_new[1:] |= column[1:] != column[:-1]
    return is_new.cumsum()


def _one_per_residue(chosen: Indexes, residues: Indexes, atoms: gemmi.FlatStructure) -> Indexes:
    """Of an atom's alternative locations, the first with the highest occupancy."""
    owners = residues[chosen]
    if (owners[1:] != owners[:-1]).all():
        return chosen
    return chosen[np.lexsort((-atoms.occ[chosen], owners))][np.unique(owners, return_index=True)[1]]


def _text(code: int) -> str:
    return printable(code.to_bytes(8, "little").partition(b"\0")[0].decode(errors="replace"))


@lru_cache(maxsize=256)
def _letters(residue_names: bytes) -> NDArray[np.uint8]:
    codes = np.frombuffer(residue_names, "<u8").tolist()
    letters = {code: ord(letter_of(_text(code))) for code in set(codes)}
    return np.array([letters[code] for code in codes], np.uint8)
