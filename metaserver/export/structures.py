"""Ranked models as structure files: whole, under their own names, with confidence in the B column."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import gemmi
import numpy as np

from metaserver.export.casp import records
from metaserver.export.chain_names import own_names, renaming, shared_names, unused_name
from metaserver.export.confidence import B_COLUMN, b_columns
from metaserver.export.provenance import provenance
from metaserver.export.superposing import superpose_on_first
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.structures.mapping.atoms import AllAtoms
from metaserver.structures.model import Model
from metaserver.structures.target import Target

PDB_ATOMS, PDB_NUMBERS = 99_999, range(-999, 10_000)
StructureFile = tuple[str, str]  # suffix and text


def separate_files(ranking: Ranking, entries: Sequence[Entry]) -> list[StructureFile]:
    """A file for each, superposed on the first, under its own chain names."""
    shared = [B_COLUMN, *provenance(ranking)]
    return [
        as_file([structure], [describe(ranking, entry), *shared, *renamed])
        for entry, structure, renamed in zip(entries, *_structures(ranking, entries, own_names), strict=True)
    ]


def one_file(ranking: Ranking, entries: Sequence[Entry]) -> StructureFile:
    """All in one file, superposed on the first, under the chain names that the pool mostly uses."""
    structures, renamings = _structures(ranking, entries, shared_names)
    remarks = [
        " ".join([f"MODEL {number}: {describe(ranking, entry)}", *renamed])
        for number, (entry, renamed) in enumerate(zip(entries, renamings, strict=True), 1)
    ]
    return as_file(structures, [*remarks, B_COLUMN, *provenance(ranking)])


def describe(ranking: Ranking, entry: Entry) -> str:
    place = next(place for place, each in enumerate(ranking.entries, 1) if each.position == entry.position)
    within = f" on {ranking.pool.region.description}" if ranking.pool.region else ""
    return (
        f"Model {entry.name} of server {entry.server}, rank {place} of {len(ranking.scored)} "
        f"by {ranking.spec.method}{within}."
    )


def as_file(structures: Sequence[gemmi.Structure], remarks: Sequence[str] = ()) -> StructureFile:
    """One file that holds them all: PDB, or mmCIF for what PDB has no room for."""
    joined = gemmi.Structure()
    joined.name = "models"
    for structure in structures:
        joined.add_model(structure[0])
    joined.renumber_models()
    joined.setup_entities()
    if all(map(_fits_pdb, joined)):
        header = "".join(f"{line}\n" for remark in remarks for line in records("REMARK 999", remark))
        options = gemmi.PdbWriteOptions(minimal=True, cryst1_record=False, end_record=True)
        return ".pdb", header + joined.make_pdb_string(options)
    document = gemmi.cif.Document()
    block = document.add_new_block(joined.name)
    if remarks:
        texts = [" ".join(remark.split()) for remark in remarks]
        block.set_mmcif_category(
            "_pdbx_database_remark", {"id": list(range(1, len(texts) + 1)), "text": texts}
        )
    joined.update_mmcif_block(block)
    return ".cif", document.as_string()


def _fits_pdb(model: gemmi.Model) -> bool:
    return model.count_atom_sites() <= PDB_ATOMS and all(
        len(chain.name) == 1
        and len(residue.name) <= 3
        and residue.seqid.num in PDB_NUMBERS
        and (residue.het_flag != "H" or all(len(atom.name) <= 4 for atom in residue))
        for chain in model
        for residue in chain
    )


def _structures(
    ranking: Ranking, entries: Sequence[Entry], chain_names: Callable[[Model, Target], list[str]]
) -> tuple[list[gemmi.Structure], list[list[str]]]:
    """Whole models, even where a range ranked them, and each one's remark on renamed chains."""
    pool, structures, renamings = ranking.pool.whole, [], []
    for entry, confidence in zip(entries, b_columns(ranking, entries), strict=True):
        model = pool.models[entry.position]
        structure, renamed = _whole_structure(model, chain_names(model, pool.target), confidence)
        structures.append(structure)
        renamings.append(renamed)
    superpose_on_first(ranking, entries, structures)
    return structures, renamings


def _whole_structure(
    model: Model, names: Sequence[str], confidence: Floats
) -> tuple[gemmi.Structure, list[str]]:
    """Every heavy atom of the file. What lies outside the target keeps its own confidence, or gets 0."""
    source = AllAtoms(model)
    rows, own = source.target_rows(), source.confidence()
    values = iter(np.where(rows < 0, 0 if own is None else own, confidence[rows]).tolist())
    chain_of_row = model.target.chain_of_row
    is_placeholder = source.placeholders()

    # Ligands and tags follow the chain whose id they share.
    renamed = {own: name for own, name in reversed(list(zip(model.chain_ids, names, strict=True))) if name}
    chains: dict[str, list[gemmi.Residue]] = {}
    first_atom = 0
    for chain, (chain_id, _) in zip(source.structure[0], source.table.stretches, strict=True):
        for residue in chain:
            for atom in residue:
                atom.b_iso, atom.occ = next(values), atom.occ if atom.has_altloc() else 1.0
            row, is_left_out = (rows[first_atom], is_placeholder[first_atom]) if len(residue) else (-1, True)
            first_atom += len(residue)
            if row < 0 and chain_id not in renamed:
                taken = {*names, *renamed.values()}
                is_free = chain_id and chain_id not in taken
                renamed[chain_id] = chain_id if is_free else unused_name(taken | set(model.file_chain_ids))
            if not is_left_out:
                residue.subchain, residue.entity_id = "", ""
                chains.setdefault(renamed[chain_id] if row < 0 else names[chain_of_row[row]], []).append(
                    residue
                )

    structure = gemmi.Structure()
    whole = structure.add_model(gemmi.Model(1))
    for name, residues in chains.items():
        whole.add_chain(gemmi.Chain(name)).append_residues(residues)
    structure.add_entity_types(overwrite=True)
    return structure, renaming([*zip(model.chain_ids, names, strict=True), *renamed.items()])
