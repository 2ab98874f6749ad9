"""Small crystals, and a model and its reference on one target."""

from pathlib import Path

import gemmi
import numpy as np

from metaserver.structures.files import RawFile
from metaserver.structures.mapping.labels import labelled
from metaserver.structures.mapping.natives import Native, map_native, map_structure
from metaserver.structures.single_files import read_structure
from metaserver.structures.target import Subunit, Target
from tests.structures.files import SEQUENCE, chain, changed

X_RAY = "EXPDTA    X-RAY DIFFRACTION\n"
IDENTITY, TWOFOLD = np.eye(3, 4), np.diag([1, -1, -1, 0])[:3]
DIMER = Target("H1", (Subunit(SEQUENCE, 2),))


def strand(sequence=SEQUENCE, id="A", y=2.3, z=0.0, seed=0):
    """A rough helix along x, which touches another that is 4 to 6 Å away. Its atoms are Cα and O."""
    turns = 1.7 * np.arange(len(sequence))
    points = np.column_stack([3.3 * np.arange(len(sequence)), y + np.cos(turns), z + np.sin(turns)])
    points += np.random.default_rng(seed).normal(0, 0.15, points.shape)
    return changed(chain(sequence, id), position=lambda row: tuple(points[row].round(3)), atoms=("CA", "O"))


def moved(residues, matrix, id):
    return changed(
        residues,
        chain=id,
        position=lambda row: tuple(matrix @ [*residues[row].position, 1]),
        rotation=lambda row: tuple(map(tuple, np.asarray(matrix)[:, :3] @ residues[row].rotation)),
    )


A = strand()


def assembly(number, chains, *matrices):
    """REMARK 350."""
    rows = "".join(
        f"REMARK 350   BIOMT{axis}{serial:4}{x:10.6f}{y:10.6f}{z:10.6f}{shift:15.5f}\n"
        for serial, matrix in enumerate(matrices or [IDENTITY], 1)
        for axis, (x, y, z, shift) in enumerate(matrix, 1)
    )
    return f"REMARK 350 BIOMOLECULE: {number}\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: {chains}\n{rows}"


def as_mmcif(pdb_text):
    structure = gemmi.read_pdb_string(pdb_text)
    structure.setup_entities()
    return structure.make_mmcif_document().as_string()


def read_pair(model_path, reference_path):
    """The target that `compare` would use, and both files on it. Their equal chains are not matched."""
    model_file, reference = (
        RawFile(str(path), Path(path).read_bytes()) for path in (model_path, reference_path)
    )
    prediction, trace = read_structure(model_file, "auto")
    target = Native(reference).target_for(trace)
    native = map_native(reference, target)
    return labelled(target, [native]), map_structure(prediction, trace, target), native
