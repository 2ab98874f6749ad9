"""A target's heavy atoms in one order, so that row i is the same atom in every model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.arrays import Indexes
from metaserver.structures.residues import Kind

_SIDE_CHAINS = {  # beyond Cβ
    "C": "SG",
    "D": "CG OD1 OD2",
    "E": "CG CD OE1 OE2",
    "F": "CG CD1 CD2 CE1 CE2 CZ",
    "H": "CG ND1 CD2 CE1 NE2",
    "I": "CG1 CG2 CD1",
    "K": "CG CD CE NZ",
    "L": "CG CD1 CD2",
    "M": "CG SD CE",
    "N": "CG OD1 ND2",
    "P": "CG CD",
    "Q": "CG CD OE1 NE2",
    "R": "CG CD NE CZ NH1 NH2",
    "S": "OG",
    "T": "OG1 CG2",
    "V": "CG1 CG2",
    "W": "CG CD1 CD2 NE1 CE2 CE3 CZ2 CZ3 CH2",
    "Y": "CG CD1 CD2 CE1 CE2 CZ OH",
}
_BASES = {
    "A": "N9 C8 N7 C5 C6 N6 N1 C2 N3 C4",
    "C": "N1 C2 O2 N3 C4 N4 C5 C6",
    "G": "N9 C8 N7 C5 C6 O6 N1 C2 N2 N3 C4",
    "T": "N1 C2 O2 N3 C4 O4 C5 C7 C6",
    "U": "N1 C2 O2 N3 C4 O4 C5 C6",
}
_SUGAR_PHOSPHATE = "P OP1 OP2 O5' C5' C4' O4' C3' O3' C2' C1'"
# The atoms that a mutation leaves in place.
COMMON_ATOMS = frozenset(f"N CA C O CB OXT {_SUGAR_PHOSPHATE} O2'".split())
_OLD_NAMES = {"O1P": "OP1", "O2P": "OP2", "C5M": "C7", "OT1": "O", "OC1": "O", "OT2": "OXT", "OC2": "OXT"}
_OLD_NAMES_BY_LETTER = {("M", "SE"): "SD", ("I", "CD"): "CD1"}


@dataclass(frozen=True, eq=False)
class AtomAxis:
    """The A heavy atoms of the standard residues, residue after residue. A protein chain ends in OXT."""

    names: NDArray[np.str_]  # (A,)
    elements: NDArray[np.str_]  # (A,)
    residues: Indexes  # (A,) each atom's row among the L residues
    starts: Indexes  # (L + 1,) where each residue begins, and where the last one ends

    def __len__(self) -> int:
        return len(self.names)


@lru_cache(maxsize=16)
def atom_axis(chains: Iterable[tuple[str, Kind]]) -> AtomAxis:
    """Of a tuple of each chain's sequence and kind."""
    by_residue = []
    for sequence, kind in chains:
        by_residue += [_atom_names(letter, kind) for letter in sequence]
        by_residue[-1] += ("OXT",) * (kind == "protein")
    sizes = np.array([len(names) for names in by_residue], np.intp)
    names = np.array([name for residue in by_residue for name in residue], "U3")
    starts = np.concatenate(([0], sizes.cumsum()))
    return AtomAxis(names, names.astype("U1"), np.arange(len(sizes)).repeat(sizes), starts)


def _atom_names(letter: str, kind: Kind) -> tuple[str, ...]:
    if kind == "protein":
        names = "N CA C O" if letter == "G" else f"N CA C O CB {_SIDE_CHAINS.get(letter, '')}"
    else:
        names = " ".join([_SUGAR_PHOSPHATE, "O2'" * (kind == "rna"), _BASES.get(letter, "")])
    return tuple(names.split())


def standard_atom_name(name: str, residue_letter: str) -> str:
    """Today's PDB name for an atom that has an old one, or a force field's."""
    name = name.replace("*", "'")
    return _OLD_NAMES_BY_LETTER.get((residue_letter, name)) or _OLD_NAMES.get(name, name)
