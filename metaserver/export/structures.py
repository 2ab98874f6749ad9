"""Ranked models as structure files, numbered as the target, with consensus confidence in the B column."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import gemmi
import numpy as np

from metaserver.scoring.local import MOST_REFERENCES, local_confidence
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.runners import Task
from metaserver.scoring.stack import Stack
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.model import Floats
from metaserver.structures.target import Target

CONTACT_DISTANCE = 10.0
PDB_ATOMS, PDB_RESIDUES = 99_999, 9_999


def with_confidence(
    ranking: Ranking, entries: Sequence[Entry], superposed: bool = False
) -> list[gemmi.Structure]:
    """Whole models, even where a range ranked them. `superposed` moves each onto the first, by that range."""
    whole = ranking.on_whole_target()
    whole_entries = [whole.by_position[entry.position] for entry in entries]
    target, structures = whole.pool.target, []
    for entry, confidence in zip(
        whole_entries, local_confidence(whole, whole_entries, MOST_REFERENCES), strict=True
    ):
        structures.append(all_atoms(entry.model, target))
        _write_b_column(structures[-1], target, _never_constant(confidence, entry))
    if superposed and entries:
        stack = Stack.of(ranking.pool.target, [entry.model for entry in entries])
        motions = ranking.pool.engine.runner.submit(Task(partial(_motions, stack), "superposition")).result()
        for structure, (rotation, translation) in zip(structures[1:], motions, strict=True):
            structure[0].transform_pos_and_adp(
                gemmi.Transform(gemmi.Mat33(rotation.tolist()), gemmi.Vec3(*translation))
            )
    return structures


def as_file(structures: Sequence[gemmi.Structure]) -> tuple[str, str]:
    """The suffix and text of one file that holds them all: PDB, or mmCIF for what PDB can't number."""
    joined = gemmi.Structure()
    joined.name = "models"
    for structure in structures:
        joined.add_model(structure[0])
    joined.renumber_models()
    joined.setup_entities()
    fits = all(
        model.count_atom_sites() <= PDB_ATOMS
        and all(len(chain.name) == 1 and (chain[-1].seqid.num or 0) <= PDB_RESIDUES for chain in model)
        for model in joined
    )
    if fits:
        return ".pdb", joined.make_pdb_string(
            gemmi.PdbWriteOptions(minimal=True, cryst1_record=False, end_record=True)
        )
    return ".cif", joined.make_mmcif_document().as_string()


def _never_constant(confidence: Floats, entry: Entry) -> Floats:
    """CASP rejects a constant column, which a lone model or a pool of copies would give.

    Then the model's own confidence stands in or, failing that, how buried each residue is.
    """
    present = entry.model.present
    for values in (confidence, entry.model.confidence):
        if values is not None and np.ptp(np.nan_to_num(values[present]).round(2)) > 0:
            return np.nan_to_num(values)
    ca = entry.model.ca[present]
    neighbours = np.array(
        [np.count_nonzero(np.linalg.norm(ca - atom, axis=1) < CONTACT_DISTANCE) for atom in ca]
    )
    from_ends = np.minimum(np.arange(len(ca)), np.arange(len(ca))[::-1])
    buried = np.zeros(len(present), np.float32)
    buried[present] = 25 + 20 * neighbours / neighbours.max() + np.minimum(from_ends, 5)
    return buried


def _write_b_column(structure: gemmi.Structure, target: Target, values: Floats) -> None:
    starts = {chain.id: chain.start for chain in target.chains}
    for chain in structure[0]:
        for residue in chain:
            value = float(values[starts[chain.name] + (residue.seqid.num or 1) - 1])
            for atom in residue:
                atom.b_iso, atom.occ = value, 1.0


def _motions(stack: Stack) -> list[tuple[np.ndarray, np.ndarray]]:
    from metaserver.geometry.superposition import superpose

    others = np.arange(1, len(stack.ca))
    return [
        superpose(batch.ca[second], batch.ca[batch.first[0]])
        for batch in (stack.batches(np.zeros_like(others), others) if len(others) else ())
        for second in batch.second
    ]
