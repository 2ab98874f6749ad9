"""Made-up complexes of rods side by side, in which it is plain which chains touch and which poses agree."""

import numpy as np

from metaserver.structures.files import RawFile
from tests.structures.files import OTHER_SEQUENCE, SEQUENCE, changed, pdb
from tests.support.natives import strand

HEAVY, LIGHT, ANTIGEN = SEQUENCE, OTHER_SEQUENCE, "DWEYHKPNCMRFTQGAVLISDEKRHYWPNC"
# Where the antigen lies on the antibody: along the rods, and above or below them.
EPITOPES = {"top": (0, 5.5), "bottom": (45, -5.5), "end": (95, 5.5), "apart": (0, 60)}


def rod(sequence, id, x=0.0, y=0.0, z=0.0, seed=0):
    """With a backbone, Cβ and a pLDDT."""
    residues = strand(sequence, id, y, z, seed)
    return changed(
        residues,
        position=lambda row: tuple(np.add(residues[row].position, (x, 0, 0)).round(3)),
        atoms=("N", "CA", "C", "O", "CB"),
        b_factor=lambda row: 95 - row,
    )


def antibody(epitope="top", seed=0, names="HLA", light=5.5):
    """A third name is the antigen's, and a fourth that of a second copy, which lies on it."""
    x, z = EPITOPES[epitope]
    chains = [rod(HEAVY, names[0], seed=seed), rod(LIGHT, names[1], y=light, seed=seed + 100)]
    for copy, name in enumerate(names[2:]):
        chains.append(rod(ANTIGEN, name, x, 2.0, z + copy * np.sign(z) * 7, seed + 200 + copy))
    return pdb(*sorted(chains, key=lambda chain: chain[0].chain))


def as_files(texts):
    return [RawFile(name, text.encode()) for name, text in texts.items()]


def written(folder, texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


def three_poses():
    """Three servers have the antigen on top, one of them twice. Two have it below, and one at the end."""
    poses = {"alpha_TS1": "top", "alpha_TS2": "top", "beta_TS1": "top", "gamma_TS1": "top"}
    poses |= {"delta_TS1": "bottom", "zeta_TS1": "bottom", "eta_TS1": "end"}
    return {name: antibody(epitope, seed) for seed, (name, epitope) in enumerate(poses.items())}
