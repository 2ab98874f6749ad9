"""Simulated models under ColabFold's names, so that they can have a PAE file."""

import json

import numpy as np

from metaserver.structures.files import RawFile


def with_pae(file, rank, pae, **reported):
    """The model, and its score file."""
    tag = f"rank_{rank:03}_alphafold2_ptm_model_{rank}_seed_000"
    scores = {"plddt": [80] * len(pae), "pae": np.asarray(pae).tolist(), "ptm": 0.5, **reported}
    return [
        RawFile(f"job_unrelaxed_{tag}.pdb", file.content),
        RawFile(f"job_scores_{tag}.json", json.dumps(scores).encode()),
    ]
