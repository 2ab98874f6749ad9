"""Two copies of a simulated fold in one chain, joined by a hinge."""

import gemmi
import numpy as np
from scipy.spatial.transform import Rotation

from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool

HALF = 90  # residues


def hinged_files(degrees, chain="A", first=1):
    """A model for each angle, from four servers in turn. Its residues are numbered from `first`."""
    parts = [
        gemmi.read_pdb_string(file.content)[0][0]
        for file in simulated_pool(2 * len(degrees), 1, residues=HALF).files
    ]
    # With one sequence twice, the chain would be read as two fused copies.
    names = [residue.name for residue in parts[0]]
    names += names[::-1]
    files = []
    for index, angle in enumerate(degrees):
        joined = gemmi.Chain(chain)
        for side, part in zip((-1, 1), parts[2 * index : 2 * index + 2], strict=True):
            place = _placing(_trace(part), _trace(parts[0]), side, angle if side > 0 else 0)
            for residue in part:
                residue = joined.add_residue(residue)
                residue.name, residue.seqid.num = names[len(joined) - 1], first + len(joined) - 1
                for atom in residue:
                    atom.pos = gemmi.Position(*place(np.array(atom.pos.tolist())))
        structure = gemmi.Structure()
        structure.add_model(gemmi.Model(1)).add_chain(joined)
        number, server = divmod(index, 4)
        files.append(RawFile(f"server{server}_TS{number + 1}", structure.make_pdb_string().encode()))
    return files


def _trace(chain):
    return np.array([residue["CA"][0].pos.tolist() for residue in chain])


def _placing(trace, frame, side, degrees):
    """The half lies along the x axis, with its joined end near the origin, and is then turned about z."""
    centre, frame = trace.mean(axis=0), frame - frame.mean(axis=0)
    fit, end = Rotation.align_vectors(frame, trace - centre)[0], frame[0 if side > 0 else -1]
    turn = Rotation.from_euler("z", degrees, degrees=True) * Rotation.align_vectors([side, 0, 0], -end)[0]
    return lambda point: turn.apply(fit.apply(point - centre) - end) + np.array([1.9 * side, 0, 0])
