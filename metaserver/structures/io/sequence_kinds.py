"""Whether a sequence is protein, RNA or DNA: by its header, its letters, or the name of its target."""

from __future__ import annotations

import re

from metaserver.errors import InputError
from metaserver.structures.residues import KIND_NAMES, Kind
from metaserver.structures.target import Subunit

_STATED: dict[str, Kind] = {kind: kind for kind in KIND_NAMES} | {"smiles": "ligand", "ccd": "ligand"}
_CASP_ID = re.compile(r"([THRD])\d{4}(?!\d)")
_BY_CASP_LETTER: dict[str, Kind] = {"T": "protein", "H": "protein", "R": "rna", "D": "dna"}
_SHORTEST_NUCLEIC_ACID = 6  # a shorter run of A, C, G, T and N is as likely to be a peptide


class DoubtfulSubunit(Subunit):
    """Its letters are both bases and amino acids, and nothing has said which. `kind` is the likeliest."""


def stated_kind(header: str) -> Kind | None:
    """Chai-1 writes `>ligand|name`, and Boltz `>B|smiles`."""
    fields = header.lower().split("|")[:2] if "|" in header else []
    return next((_STATED[field.strip()] for field in fields if field.strip() in _STATED), None)


def of_kind(sequence: str, kind: Kind, copies: int | None = None) -> Subunit:
    """RNA is often written with T, as its gene is."""
    if kind in ("rna", "dna") and (unexpected := set(sequence) - set("ACGTUNXI")):
        raise InputError(
            f"{_shown(sequence)} is marked as {KIND_NAMES[kind]}, but {min(unexpected)} is not a base"
        )
    return Subunit(sequence.replace("T", "U") if kind == "rna" else sequence, copies, kind)


def subunit_of(sequence: str, header: str, target_id: str) -> Subunit:
    letters, is_short = set(sequence), len(sequence) < _SHORTEST_NUCLEIC_ACID
    if kind := stated_kind(header):
        return _ligand(sequence, header) if kind == "ligand" else of_kind(sequence, kind)
    # X and I, for an unknown base and inosine, are amino acids too.
    if "U" in letters and letters <= set("ACGTUNXI"):
        return of_kind(sequence, "rna")
    if not letters <= set("ACGTN"):
        return Subunit(sequence)
    by_id = _BY_CASP_LETTER[casp[1]] if (casp := _CASP_ID.match(target_id)) else None
    if by_id and (by_id != "protein" or not _looks_like_dna(sequence)):
        return of_kind(sequence, by_id)
    # A strand with T may be named after the RNA that it encodes or binds.
    named = [kind for kind in ("rna", "dna") if re.search(rf"{kind.upper()}\b|\b{kind}\b", header)]
    if len(named) == 1 and not is_short and (named == ["dna"] or "T" not in letters):
        return of_kind(sequence, _STATED[named[0]])
    return DoubtfulSubunit(sequence, kind="protein" if is_short else "dna" if "T" in letters else "rna")


def without_doubt(unit: Subunit, stoichiometry: str = "") -> Subunit:
    """The subunit as it is taken when no model can tell its kind. InputError where that would be a guess."""
    if not isinstance(unit, DoubtfulSubunit):
        return unit
    marks = set(re.findall(r"[A-Z](?=:?[\dn])", stoichiometry))
    is_marked_as_rna = unit.kind == "rna" and "R" in marks and not marks & set("DQ")
    if unit.kind == "protein" or _looks_like_dna(unit.sequence) or is_marked_as_rna:
        return Subunit(unit.sequence, unit.copies, unit.kind)
    raise InputError(
        f"{_shown(unit.sequence)} could be RNA, DNA or protein; "
        "say which in its header, as in >name|rna, >name|dna or >name|protein"
    )


def _ligand(text: str, header: str) -> Subunit:
    """Unless the header says which it is, a text is a CCD code only if it can't be SMILES."""
    fields = {field.strip() for field in header.lower().split("|")}
    is_code = re.fullmatch("[A-Z0-9]{1,5}", text) and not re.fullmatch("[BCFINOPS][BCFINOPS0-9]*", text)
    if "ccd" in fields or (is_code and "smiles" not in fields):
        return Subunit(text.upper(), kind="ligand", is_ccd_code=True)
    return Subunit(text, kind="ligand")


def _looks_like_dna(sequence: str) -> bool:
    return len(sequence) >= _SHORTEST_NUCLEIC_ACID and "T" in sequence and len(set(sequence) - {"N"}) >= 3


def _shown(sequence: str) -> str:
    return f"the sequence {sequence[:12]}{'...' * (len(sequence) > 12)}"
