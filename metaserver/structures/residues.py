"""What a residue's name stands for."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

import gemmi

Kind = Literal["protein", "rna", "dna", "ligand"]  # "protein", "rna", "dna" or "ligand"
KIND_NAMES: dict[Kind, str] = {"protein": "protein", "rna": "RNA", "dna": "DNA", "ligand": "ligand"}

# Amino acids have capital letters and nucleotides small ones, so that neither can match the other.
UNKNOWN = "X"
OTHER = "?"  # a ligand, unless it sits in a chain
NEVER_IN_CHAIN = "+"  # calcium and a chain's caps, though they have an atom called CA
WATERS = frozenset({"HOH", "WAT", "DOD", "SOL", "TIP"})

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
# CHARMM's names, and the common modified nucleotides whose parent gemmi's table lacks.
_NUCLEOTIDE_NAMES = {
    "a": "ADE 12A 2MA 6IA 6MA A23 A2M AET M7A T6A",
    "c": "CYT 1CC 5FC 5HC 5MC RSP",
    "g": "GUA 6OG G7M QUO YG YYG",
    "t": "THY",
    "u": "URA URI 3AU 5IU 70U U8U",
}
_LETTERS = {
    name: letter
    for letter, names in (_FORCE_FIELD_NAMES | _NUCLEOTIDE_NAMES).items()
    for name in names.split()
}
# Amber and GROMACS mark a chain's ends with 5 and 3. Rosetta and old PDB files use some of these too.
_LETTERS |= {
    sugar + base + end: base.lower() for sugar in ("", "R", "D") for base in "ACGTU" for end in ("", "5", "3")
}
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
    letter = residue.one_letter_code.strip()
    if residue.is_amino_acid():
        return letter.upper() or UNKNOWN
    return letter.lower() if residue.is_nucleic_acid() and letter.upper() in set("ACGTU") else OTHER


def is_deoxy(name: str) -> bool:
    return gemmi.find_tabulated_residue(name.upper().rstrip("35")).kind == gemmi.ResidueKind.DNA


@lru_cache(maxsize=256)
def standard_name(letter: str, kind: Kind) -> str:
    """The PDB's name for the unmodified residue."""
    if kind == "protein":
        is_standard = letter in "ACDEFGHIKLMNPQRSTVWY"
        return gemmi.expand_one_letter(letter if is_standard else UNKNOWN, gemmi.ResidueKind.AA)
    base = letter.upper() if letter.upper() in "ACGTU" else "N"
    return f"D{base}" if kind == "dna" else base
