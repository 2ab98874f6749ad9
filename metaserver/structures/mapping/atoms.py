"""A mapped model with all its heavy atoms, for whatever needs more than Cα and Cβ."""

from __future__ import annotations

from functools import lru_cache

import gemmi
import numpy as np

from metaserver.structures.io.formats import open_text, parsing
from metaserver.structures.layout import AtomTable
from metaserver.structures.model import Model
from metaserver.structures.residues import UNKNOWN, letter_of
from metaserver.structures.target import Target

_STANDARD_LETTERS = set("ACDEFGHIKLMNPQRSTVWY")
_INITIALS = np.zeros(256, np.int8)  # by atomic number
_INITIALS[[6, 7, 8, 16]] = list(b"CNOS")


def all_atoms(model: Model, target: Target) -> gemmi.Structure:
    """The model's mapped residues, with chains named and residues numbered as the target's.

    Each residue has one conformation, no hydrogens and its parent amino acid's name. The B column is
    the file's own.
    """
    with parsing():
        source = open_text(model.prediction.read()).structure(all_atoms=True)
        source.remove_hydrogens()
        residues = _by_alpha_carbon(source)

    structure = gemmi.Structure()
    structure.name = model.prediction.name
    mapped = structure.add_model(gemmi.Model(1))
    present, points, numbers = model.present, model.ca.tolist(), model.numbers.tolist()
    for slot in target.chains:
        positions = present[slot.span].nonzero()[0].tolist()
        if not positions:
            continue
        chain = mapped.add_chain(gemmi.Chain(slot.id))
        for position in positions:
            # The mapped Cα atom identifies its residue, so nothing is aligned again.
            original, altloc = residues[numbers[slot.start + position], *points[slot.start + position]]
            residue = chain.add_residue(original if altloc is None else _tidied(original, altloc))
            residue.name = _standard_name(original.name)
            residue.seqid, residue.label_seq = gemmi.SeqId(position + 1, " "), position + 1
            residue.het_flag, residue.subchain, residue.entity_type = "A", slot.id, gemmi.EntityType.Polymer
    structure.ensure_entities()
    return structure


def _by_alpha_carbon(source: gemmi.Structure) -> dict[tuple[float, ...], tuple[gemmi.Residue, str | None]]:
    """By Cα's number and position: its residue, and its altloc if the atoms need tidying one by one."""
    residues = [residue for chain in source[0] for residue in chain]
    owners = np.arange(len(residues)).repeat([len(residue) for residue in residues])
    atoms = AtomTable(source).atoms
    names = atoms.atom_names
    is_usual = (atoms.altlocs == 0) & (names[:, 0] == _INITIALS[atoms.elements])
    is_usual &= names.view("S8")[:, 0] != b"SE"
    untidy = set(owners[~is_usual].tolist())
    ca = (names.view("S8")[:, 0] == b"CA").nonzero()[0]
    columns = (owners[ca], atoms.altlocs[ca], atoms.resnums[ca], atoms.pos[ca].astype(np.float32))
    return {
        (number, *point): (residues[owner], chr(altloc) if owner in untidy else None)
        for owner, altloc, number, point in zip(*(column.tolist() for column in columns), strict=True)
    }


def _tidied(original: gemmi.Residue, altloc: str) -> gemmi.Residue:
    chosen: dict[str, gemmi.Atom] = {}
    for atom in original:
        if atom.name not in chosen or atom.altloc == altloc:
            chosen[atom.name] = atom
    residue = gemmi.Residue()
    for name, atom in chosen.items():
        name = "SD" if (original.name, name) == ("MSE", "SE") else name
        # In an amino acid the name tells the element, and the element column is often wrong or missing.
        element = "Se" if name == "SE" else name.lstrip("0123456789")[:1]
        if element not in ("H", "D", ""):
            added = residue.add_atom(atom)
            added.name, added.element, added.altloc = name, gemmi.Element(element), "\0"
    return residue


@lru_cache(maxsize=256)
def _standard_name(name: str) -> str:
    letter = letter_of(name)
    return gemmi.expand_one_letter(letter if letter in _STANDARD_LETTERS else UNKNOWN, gemmi.ResidueKind.AA)
