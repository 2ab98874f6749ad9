"""A simulated PAE and ipTM for each model of the demo's complex, in the files that Boltz writes them in."""

from __future__ import annotations

import io
import json
import zipfile

import gemmi
import numpy as np

from metaserver.structures.files import RawFile

BINDER = 2  # the chain whose place is in doubt
DIMER_ERROR, BINDER_ERRORS = 1.0, (7.0, 16.0)  # Å that the PAE gains between chains


def with_score_files(model: RawFile, random: np.random.Generator) -> RawFile:
    """An archive, so that the model and its scores arrive together."""
    server, number = model.path.split("_TS")
    name = f"{server}_model_{int(number) - 1}"
    chains = gemmi.read_pdb_string(model.content)[0]
    chain_of = np.repeat(np.arange(len(chains)), [len(chain) for chain in chains])
    pae = _pae([residue["CA"][0] for chain in chains for residue in chain], chain_of, random)
    aligned = 1 / (1 + (pae / (1.24 * np.cbrt(len(pae) - 15) - 1.8)) ** 2)  # the terms of a TM-score
    members = [chain_of == chain for chain in range(len(chains))]
    pairs = [[aligned[one][:, other].mean(axis=1).max() for other in members] for one in members]
    iptm = np.average(aligned, axis=1, weights=chain_of[:, None] != chain_of).max()
    scores = {"confidence_score": iptm, "iptm": iptm, "pair_chains_iptm": pairs}

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(f"{name}.pdb", model.content)
        files.writestr(f"confidence_{name}.json", json.dumps(scores))
        arrays = io.BytesIO()
        np.savez(arrays, pae=pae.astype(np.float16))
        files.writestr(f"pae_{name}.npz", arrays.getvalue())
    return RawFile(f"{name}.zip", archive.getvalue())


def _pae(atoms: list[gemmi.Atom], chain_of: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """It grows with distance, with falling pLDDT and between chains."""
    positions = np.array([atom.pos.tolist() for atom in atoms])
    errors = np.array([(1 - atom.b_iso / 100) ** 2 * 25 for atom in atoms])
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    is_binder = chain_of == BINDER
    between = np.where(is_binder[:, None] | is_binder, random.uniform(*BINDER_ERRORS), DIMER_ERROR)
    within = (0.6 + errors[:, None] + errors / 2) * np.sqrt(distances / 25)
    return (0.25 + within + between * (chain_of[:, None] != chain_of)).clip(max=31.75)
