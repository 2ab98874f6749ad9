"""All that a model's file holds beyond its trace: heavy atoms on the target's axis, ligands and tokens."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import gemmi
import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError
from metaserver.structures.arrays import Floats, Indexes, Mask
from metaserver.structures.atom_axis import COMMON_ATOMS, standard_atom_name
from metaserver.structures.io.atom_table import AtomTable, residues_of, text_of
from metaserver.structures.io.formats import open_text, parsing
from metaserver.structures.io.trace import is_placeholder
from metaserver.structures.predictors.confidence import as_confidence
from metaserver.structures.predictors.pae import tokens_by_plddt
from metaserver.structures.residues import UNKNOWN, WATERS, letter_of, standard_name
from metaserver.structures.target import Target

if TYPE_CHECKING:
    from metaserver.structures.model import Model


@dataclass(frozen=True, eq=False)
class Ligand:
    """A residue outside the chains, such as a cofactor, an ion or a sugar, but not water."""

    name: str  # its residue name in the file
    chain: str  # its chain there
    number: int  # its residue number there
    atom_names: tuple[str, ...]  # one for each atom
    elements: tuple[str, ...]  # one for each atom
    positions: Floats  # (atoms, 3) in Å


class AllAtoms:
    """A mapped model's file, parsed in full and without hydrogens."""

    def __init__(self, model: Model) -> None:
        self.model, text = model, model.prediction.read()
        with parsing():
            self.structure = open_text(text).structure(all_atoms=True)
            self.structure.remove_hydrogens()
            self.table = AtomTable(self.structure)
        self.residues = residues_of(self.table)
        self.source_rows = model.source_rows[model.present]
        if self.source_rows.max(initial=0) >= len(self.residues.ca):
            raise InputError(f"{model.prediction.path} has changed since it was read")

    def on_axis(self) -> tuple[Floats, Floats | None]:
        """(A, 3) positions and (A,) confidence, NaN where the model lacks the atom."""
        model = self.model
        chosen = _atoms_on_axis(self.table, model.source_rows.tobytes(), model.target)
        positions = self.table.atoms.pos.take(chosen, 0).astype(np.float32)
        positions[chosen < 0] = np.nan
        if model.confidence is None:
            return positions, None
        own = self.confidence()
        confidence = model.confidence[model.target.atoms.residues] if own is None else own[chosen]
        confidence[chosen < 0] = np.nan
        return positions, confidence

    def confidence(self) -> Floats | None:
        """For each atom of the file, if its B column is pLDDT throughout."""
        own, by_residue = as_confidence(self.table.atoms.b_iso, "plddt"), self.model.confidence
        if own is None or by_residue is None:
            return None
        return (
            own
            if np.allclose(own[self.residues.ca[self.source_rows]], by_residue[self.model.present])
            else None
        )

    def placeholders(self) -> Mask:
        """For each atom of the file, whether its residue has placeholder coordinates."""
        owners, ca = self.table.residue_of_atom, self.residues.ca
        return np.isin(owners, owners[ca[is_placeholder(self.table.atoms.pos[ca])]])

    def target_rows(self) -> Indexes:
        """For each atom of the file, the target's residue that it belongs to; -1 for none."""
        return _target_rows(self.table, self.model.source_rows)

    def ligands(self) -> tuple[Ligand, ...]:
        table, atoms = self.table, self.table.atoms
        chosen = (~self._is_polymer()[table.residue_of_atom] & _is_first_location(table)).nonzero()[0]
        ligands = []
        for own in np.split(chosen, np.diff(table.residue_of_atom[chosen]).nonzero()[0] + 1):
            if len(own) and (name := text_of(int(table.residue_names[own[0]]))) not in WATERS:
                chain, _ = table.stretches[table.stretch_of_atom[own[0]]]
                names = tuple(map(text_of, table.atom_names[own].tolist()))
                elements = tuple(gemmi.Element(number).name for number in atoms.elements[own].tolist())
                positions = atoms.pos[own].astype(np.float32)
                ligands.append(Ligand(name, chain, int(atoms.resnums[own[0]]), names, elements, positions))
        return tuple(ligands)

    def tokens(self, count: int) -> Indexes | None:
        """Each present residue's index among a predictor's `count` tokens; None if they don't fit the file.

        All predictors give a standard residue one token and a ligand one for each atom. A modified residue
        has one for each atom in AlphaFold 3 and its likes, where Cα or C3' speaks for it, and one in Boltz-2.
        """
        table, owners = self.table, self.table.residue_of_atom
        sizes = np.bincount(owners)
        firsts = sizes.cumsum() - sizes
        names = [text_of(code) for code in table.residue_names[firsts].tolist()]
        is_polymer = self._is_polymer()
        is_standard = is_polymer & [gemmi.find_tabulated_residue(name).is_standard() for name in names]
        is_written = np.array([name not in WATERS for name in names])
        atoms = self.residues.ca[self.source_rows]
        for is_one_token, is_counted in (
            (is_standard, is_written),
            (is_polymer, is_written),
            (is_polymer,) * 2,
        ):
            counts = np.where(is_one_token, 1, sizes) * is_counted
            if counts.sum() == count:
                within = np.where(is_one_token[owners[atoms]], 0, atoms - firsts[owners[atoms]])
                return (counts.cumsum() - counts)[owners[atoms]] + within
        file = self.model.prediction.pae_file
        tokens = tokens_by_plddt(file, table.atoms.b_iso[self.residues.ca], count) if file else None
        return None if tokens is None else tokens[self.source_rows]

    def _is_polymer(self) -> Mask:
        """For each residue of the file, whether it is on the target or looks like part of a chain."""
        table = self.table
        is_polymer = np.zeros(table.residue_of_atom[-1] + 1, bool)
        kinds, kind_of_atom = np.unique(table.residue_names, return_inverse=True)
        is_known = np.array([letter_of(text_of(code)).isalpha() for code in kinds.tolist()])[kind_of_atom]
        is_polymer[table.residue_of_atom[is_known & (table.atoms.het_flags != ord("H"))]] = True
        is_polymer[table.residue_of_atom[self.residues.ca[self.source_rows]]] = True
        return is_polymer


def _is_first_location(table: AtomTable) -> Mask:
    return np.isin(table.atoms.altlocs, (0, *b"A1"))


def _target_rows(table: AtomTable, source_rows: NDArray[np.int32]) -> Indexes:
    owners, rows = table.residue_of_atom, (source_rows >= 0).nonzero()[0]
    row_of_residue = np.full(owners[-1] + 1, -1)
    row_of_residue[owners[residues_of(table).ca[source_rows[rows]]]] = rows
    return row_of_residue[owners]


@lru_cache(maxsize=32)
def _atoms_on_axis(table: AtomTable, source_row_bytes: bytes, target: Target) -> Indexes:
    """For each atom of the target, the file's atom, or -1. A mutated residue gives only its backbone."""
    source_rows, residues, axis = np.frombuffer(source_row_bytes, np.int32), residues_of(table), target.atoms
    rows = _target_rows(table, source_rows)
    atoms = (rows >= 0).nonzero()[0]
    rows, own_rows = rows[atoms], source_rows[rows[atoms]]
    # The conformation is that of the representative atom, so its atoms are written last.
    order = np.lexsort((-atoms, table.atoms.altlocs[atoms] == table.atoms.altlocs[residues.ca[own_rows]]))
    atoms, rows, letters = atoms[order], rows[order], residues.letters[own_rows[order]]

    expected = "".join(target.subunits[chain.subunit].letters for chain in target.chains)
    is_mutated = (letters != np.frombuffer(expected.encode(), np.uint8)[rows]) & (letters != ord(UNKNOWN))
    # Names are short, so the last byte of each is free for the residue's letter.
    tagged = table.atom_names[atoms] << np.uint64(8) | letters
    kinds, kind_of_atom = np.unique(tagged, return_inverse=True)
    names = [standard_atom_name(text_of(kind >> 8), chr(kind & 255)) for kind in kinds.tolist()]
    vocabulary, axis_words = np.unique(axis.names, return_inverse=True)
    word_of = {name: word for word, name in enumerate(vocabulary.tolist())}
    slots = np.full((target.length, len(vocabulary) + 1), -1)
    slots[axis.residues, axis_words] = np.arange(len(axis))
    wanted = slots[rows, np.array([word_of.get(name, -1) for name in names], np.intp)[kind_of_atom]]
    is_common = np.array([name in COMMON_ATOMS for name in names], bool)[kind_of_atom]
    is_used = (wanted >= 0) & (is_common | ~is_mutated)
    chosen = np.full(len(axis), -1)
    chosen[wanted[is_used]] = atoms[is_used]
    return chosen


def all_atoms(model: Model, target: Target) -> gemmi.Structure:
    """The model's mapped residues, with the target's chain names, and numbered from 1 along each.

    Each residue has one conformation, no hydrogens and its parent residue's name. The B column is
    the file's own.
    """
    source = AllAtoms(model)
    originals = [residue for chain in source.structure[0] for residue in chain]
    owners = np.arange(len(originals)).repeat([len(residue) for residue in originals])
    structure = gemmi.Structure()
    structure.name = model.prediction.name
    mapped = structure.add_model(gemmi.Model(1))
    for target_chain in target.chains:
        positions = model.present[target_chain.span].nonzero()[0]
        if not len(positions):
            continue
        chain = mapped.add_chain(gemmi.Chain(target_chain.id))
        rows = model.source_rows[target_chain.start + positions]
        atoms = source.residues.ca[rows]
        columns = positions, owners[atoms], source.table.atoms.altlocs[atoms], source.residues.letters[rows]
        for position, owner, altloc, letter in zip(*(column.tolist() for column in columns), strict=True):
            residue = chain.add_residue(_one_conformation(originals[owner], chr(altloc), chr(letter)))
            residue.name = standard_name(chr(letter), target_chain.kind)
            residue.seqid, residue.label_seq = gemmi.SeqId(position + 1, " "), position + 1
            residue.het_flag, residue.entity_type = "A", gemmi.EntityType.Polymer
            residue.subchain = target_chain.id
    structure.ensure_entities()
    return structure


def _one_conformation(original: gemmi.Residue, altloc: str, letter: str) -> gemmi.Residue:
    chosen: dict[str, gemmi.Atom] = {}
    for atom in original:
        if atom.name not in chosen or atom.altloc == altloc:
            chosen[atom.name] = atom
    residue = gemmi.Residue()
    for name, atom in chosen.items():
        name = standard_atom_name(name, letter)
        # The name tells the element, which an mmCIF file may lack.
        element = "Se" if name == "SE" else name.lstrip("0123456789")[:1]
        if element not in ("H", "D", ""):
            added = residue.add_atom(atom)
            added.name, added.element, added.altloc = name, gemmi.Element(element), "\0"
    return residue
