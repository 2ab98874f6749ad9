"""A made-up screen in AlphaFold Server's layout: one bait, and preys that it is more or less sure of."""

import json
from dataclasses import replace

import numpy as np

from tests.structures.files import OTHER_SEQUENCE, SEQUENCE, chain, hetero, mmcif, pdb
from tests.support.docked import ANTIGEN, rod

PREYS = {"strong": OTHER_SEQUENCE, "weak": ANTIGEN, "none": OTHER_SEQUENCE[::-1]}
IPTM = {"strong": 0.9, "weak": 0.3, "none": 0.1}


def job(name, prey, iptm, seed=0, bait=SEQUENCE):
    """Two models. The lower the ipTM, the more their poses differ."""
    pae = np.full((len(bait) + len(prey),) * 2, round(30 * (1 - iptm)))
    pae[: len(bait), : len(bait)] = pae[len(bait) :, len(bait) :] = 2
    summary = {"iptm": iptm, "ptm": 0.8, "ranking_score": iptm, "chain_pair_iptm": [[0.8, iptm], [iptm, 0.8]]}
    files, start = {}, f"fold_{name}/fold_{name}"
    for model in range(2):
        chains = rod(bait, "A", seed=seed + model), rod(prey, "B", 60 * model * (0.9 - iptm), 5.5, seed=model)
        files[f"{start}_model_{model}.cif"] = mmcif(*chains)
        files[f"{start}_summary_confidences_{model}.json"] = json.dumps(summary)
        files[f"{start}_full_data_{model}.json"] = json.dumps({"pae": pae.tolist()})
    return files


def jobs():
    files = {}
    for name, prey in PREYS.items():
        files |= job(f"bait_{name}", prey, IPTM[name])
    return files


def with_ligand(seed, name="LIG", nitrogen=0, order=1):
    """A chain of seven atoms, of which one is nitrogen."""
    atoms = [
        replace(hetero(name, "L", 1, f"{'CN'[place == nitrogen]}{row}"), position=(1.5 * place, 30, 0))
        for row, place in enumerate(range(7)[::order])
    ]
    return pdb(chain(seed=seed), atoms)
