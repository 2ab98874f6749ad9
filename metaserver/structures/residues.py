"""What a residue's name stands for."""

from __future__ import annotations

from functools import lru_cache

import gemmi

UNKNOWN = "X"
NUCLEOTIDE = "n"
OTHER = "?"  # a ligand, unless it sits in a protein chain
NEVER_IN_CHAIN = "+"  # calcium and a chain's caps, though they have an atom called CA

# Protonation states in Amber, CHARMM and GROMACS. Some are also the codes of rare ligands.
_FORCE_FIELD_NAMES = {
    "C": "CYX CYM CYF CY2",
    "D": "ASH",
    "E": "GLH",
    "H": "HID HIE HIP HSD HSE HSP HSH",
    "K": "LYN LSN",
    "R": "ARN",
    "Y": "TYM",
}
_LETTERS = {name: letter for letter, names in _FORCE_FIELD_NAMES.items() for name in names.split()}
_LETTERS |= dict.fromkeys(("CA", "CAL", "CA2", "ACE", "NME", "NMA"), NEVER_IN_CHAIN)

_STATES = "HISA HISB HISD HISE HISH HISP HIS1 CYSH CYS2 LYSH LYSN ASPH ASPP GLUH GLUP ARGN"
_CHAIN_ENDS = [*gemmi.expand_one_letter_sequence("ACDEFGHIKLMNPQRSTVWY", gemmi.ResidueKind.AA), "HID", "HIE"]
FOUR_LETTER_NAMES = {name.encode(): name[:3].encode() for name in _STATES.split()} | {
    (end + name).encode(): name.encode() for end in "NC" for name in _CHAIN_ENDS
}


@lru_cache(maxsize=4096)
def letter_of(name: str) -> str:
    """The one-letter code, a modified residue taking its parent's; or one of the marks above."""
    name = name.upper()
    if name in _LETTERS:
        return _LETTERS[name]
    residue = gemmi.find_tabulated_residue(name)
    if residue.is_amino_acid():
        return residue.one_letter_code.upper().strip() or UNKNOWN
    return NUCLEOTIDE if residue.is_nucleic_acid() else OTHER
