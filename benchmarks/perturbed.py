"""Large pools, made by perturbing real models."""

from pathlib import Path

import gemmi
import numpy as np
from scipy.ndimage import gaussian_filter1d

from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.reading import read_paths

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
SOURCE = SHARED / "casp" / "T0951"  # 276 residues; a second, shifted copy makes up the rest
WOBBLE = 1.0  # Å along each axis, changing slowly along the chain
SERVERS = 40


def write_perturbed_pool(
    folder: Path, models: int, residues: int = 300, seed: int = 0, shift: float = 12
) -> Path:
    """All-atom PDB files, in a subfolder for each server. Copies lie `shift` Å apart along each axis."""
    reading = read_paths([SOURCE])
    parents = [
        _Parent(all_atoms(model, reading.target), residues, shift)
        for model in reading.models
        if model.coverage == 1
    ]
    random = np.random.default_rng(seed)
    for index in range(models):
        choice = random.integers(len(parents))
        file = folder / f"server{choice * SERVERS // len(parents):02d}" / f"model{index:05d}.pdb"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(parents[choice].perturbed(random))
    return folder


class _Parent:
    """A model as rows of PDB text, whose coordinates can be rewritten all at once."""

    def __init__(self, structure: gemmi.Structure, residues: int, shift: float) -> None:
        source = list(structure[0][0])
        lines, positions, numbers = [], [], []
        for index in range(residues):
            lap, place = divmod(index, len(source))
            for atom in source[place]:
                name, serial = source[place].name, len(lines) + 1
                lines.append(
                    f"ATOM  {serial % 100_000:5d}  {atom.name:<3} {name} A{index + 1:4d}".ljust(54)
                    + "  1.00  0.00\n"
                )
                positions.append(np.array(atom.pos.tolist()) + shift * lap)
                numbers.append(index)
        self.template = "".join(f"{line[:30]}%8.3f%8.3f%8.3f{line[54:]}" for line in lines) + "END\n"
        self.positions, self.residue_of = np.array(positions) - np.mean(positions, axis=0), np.array(numbers)

    def perturbed(self, random: np.random.Generator) -> bytes:
        shifts = gaussian_filter1d(random.normal(size=(self.residue_of[-1] + 1, 3)), 4, axis=0)
        shifts *= WOBBLE * random.uniform(0.2, 1.5) / shifts.std()
        return (self.template % tuple((self.positions + shifts[self.residue_of]).ravel().tolist())).encode()
