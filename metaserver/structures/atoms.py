"""A mapped model with all its heavy atoms, for whatever needs more than Cα and Cβ."""

from __future__ import annotations

from collections import defaultdict

import gemmi
import numpy as np

from metaserver.structures.formats import open_text, parsing
from metaserver.structures.model import Model
from metaserver.structures.residues import UNKNOWN, letter_of
from metaserver.structures.target import Target

_STANDARD_LETTERS = set("ACDEFGHIKLMNPQRSTVWY")


def all_atoms(model: Model, target: Target) -> gemmi.Structure:
    """The model's mapped residues, with chains named and residues numbered as the target's.

    Each residue has one conformation, no hydrogens and its parent amino acid's name. The B column is
    the file's own.
    """
    with parsing():
        source = open_text(model.prediction.read()).structure(all_atoms=True)
    # The mapped Cα atoms identify their residues, so nothing is aligned again.
    residues = defaultdict(list)
    for chain in source[0]:
        for residue in chain:
            for atom in residue:
                if atom.name == "CA":
                    residues[np.array(atom.pos.tolist(), np.float32).tobytes()].append((residue, atom.altloc))

    mapped = gemmi.Model(1)
    present = model.present
    for slot in target.chains:
        chain = gemmi.Chain(slot.id)
        for position in present[slot.span].nonzero()[0].tolist():
            row = slot.start + position
            at_point = residues[model.ca[row].tobytes()]
            residue, altloc = next(
                (one for one in at_point if one[0].seqid.num == model.numbers[row]), at_point[0]
            )
            chain.add_residue(_tidied(residue, altloc, position + 1))
        if len(chain):
            mapped.add_chain(chain)
    structure = gemmi.Structure()
    structure.name = model.prediction.name
    structure.add_model(mapped)
    structure.setup_entities()
    return structure


def _tidied(original: gemmi.Residue, altloc: str, number: int) -> gemmi.Residue:
    letter = letter_of(original.name)
    residue = gemmi.Residue()
    residue.name = gemmi.expand_one_letter(
        letter if letter in _STANDARD_LETTERS else UNKNOWN, gemmi.ResidueKind.AA
    )
    residue.seqid = gemmi.SeqId(number, " ")
    residue.label_seq = number
    residue.het_flag = "A"
    chosen: dict[str, gemmi.Atom] = {}
    for atom in original:
        if atom.name not in chosen or atom.altloc == altloc:
            chosen[atom.name] = atom
    for name, atom in chosen.items():
        if original.name == "MSE" and name == "SE":
            atom.name = name = "SD"
        # In an amino acid the name tells the element, and the element column is often wrong or missing.
        element = "Se" if name == "SE" else name.lstrip("0123456789")[:1]
        if element not in ("H", "D", ""):
            atom.element, atom.altloc = gemmi.Element(element), "\0"
            residue.add_atom(atom)
    return residue
