"""Large pools, made by bending real models smoothly."""

import copy
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import gemmi
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.reading import read_paths

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
SOURCE = SHARED / "casp" / "T0951"  # 276 residues; a second, shifted copy makes up the rest
WOBBLE = 1.0  # Å along each axis, changing slowly along the chain
SERVERS = 40
CONTACT, FEWEST_CONTACTS = 5.0, 25  # Å between atoms, and how many atoms of a docked chain are that near


def write_perturbed_pool(
    folder: Path, models: int, residues: int = 300, seed: int = 0, shift: float = 12
) -> Path:
    """All-atom PDB files, in a subfolder for each server. Copies lie `shift` Å apart along each axis."""
    reading = read_paths([SOURCE])
    parents = [
        Parent(_of_length(all_atoms(model, reading.target), residues, shift), reach=4)
        for model in reading.models
        if model.coverage == 1
    ]
    random = np.random.default_rng(seed)
    for index in range(models):
        choice = random.integers(len(parents))
        file = folder / f"server{choice * SERVERS // len(parents):02d}" / f"model{index:05d}.pdb"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(parents[choice].bent(random))
    return folder


class Parent:
    """A model as lines of PDB text, whose coordinates can be rewritten all at once."""

    def __init__(self, text: str, reach: float = 16) -> None:
        """Residues within about `reach` of each other along the chain move together."""
        lines = [line for line in text.splitlines() if line.startswith("ATOM")]
        self.reach = reach
        self.template = "".join(f"{line[:30]}%8.3f%8.3f%8.3f{line[54:]}\n" for line in lines) + "END\n"
        positions = np.array([[float(line[start : start + 8]) for start in (30, 38, 46)] for line in lines])
        residues = np.array([line[21:27] for line in lines])
        self.positions = positions - positions.mean(axis=0)
        self.residue_of = np.cumsum(np.append(False, residues[1:] != residues[:-1]))
        self.in_first_chain = np.array([line[21] == lines[0][21] for line in lines])

    def docked(self, random: np.random.Generator) -> "Parent":
        """With the other chains turned at random, and brought up to the first from a random side."""
        receptor, ligand = self.positions[self.in_first_chain], self.positions[~self.in_first_chain]
        ligand = Rotation.from_quat(random.normal(size=4)).apply(ligand - ligand.mean(axis=0))
        tree, step = KDTree(receptor), Rotation.from_quat(random.normal(size=4)).apply([1, 0, 0])
        for distance in range(100, 0, -1):
            moved = ligand + receptor.mean(axis=0) + distance * step
            if np.isfinite(tree.query(moved, distance_upper_bound=CONTACT)[0]).sum() >= FEWEST_CONTACTS:
                break
        pose = copy.copy(self)
        pose.positions = self.positions.copy()
        pose.positions[~self.in_first_chain] = moved
        return pose

    def bent(self, random: np.random.Generator) -> bytes:
        shifts = gaussian_filter1d(random.normal(size=(self.residue_of[-1] + 1, 3)), self.reach, axis=0)
        shifts *= WOBBLE * random.uniform(0.2, 1.5) / shifts.std()
        return (self.template % tuple((self.positions + shifts[self.residue_of]).ravel().tolist())).encode()


def parents_in(archive: Path, folder: str) -> dict[str, Parent]:
    """By name, in order, the PDB files of an archive whose path holds `folder`."""
    with tarfile.open(archive) as tar:
        texts = {
            Path(member.name).stem: tar.extractfile(member).read().decode()
            for member in tar
            if member.isfile() and folder in member.name and not member.name.endswith((".json", ".fasta"))
        }
    return {name: Parent(texts[name]) for name in sorted(texts)}


def labels_in(archive: Path, table: str) -> dict[str, float]:
    """The first score of each model, from the table whose path ends so."""
    with tarfile.open(archive) as tar:
        member = next(member for member in tar if member.name.endswith(table))
        rows = [line.split("\t") for line in tar.extractfile(member).read().decode().splitlines()[1:]]
    return {name: float(score) for name, score, *_ in rows}


def write_samples(folder: Path, parents: Sequence[Parent], models: int, seed: int = 0) -> Path:
    """One source's samples, with their parents' pLDDT. Some parents are drawn far more often than others."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    drawn = random.choice(len(parents), models, p=random.dirichlet(np.full(len(parents), 0.5)))
    for index, choice in enumerate(drawn):
        (folder / f"sample_{index:05d}.pdb").write_bytes(parents[choice].bent(random))
    return folder


def _of_length(structure: gemmi.Structure, residues: int, shift: float) -> str:
    def atoms() -> Iterator[tuple[str, str, int, np.ndarray]]:
        for index in range(residues):
            lap, place = divmod(index, len(source))
            for atom in source[place]:
                yield atom.name, source[place].name, index + 1, np.array(atom.pos.tolist()) + shift * lap

    source = list(structure[0][0])
    return "".join(
        f"ATOM  {serial % 100_000:5d}  {atom:<3} {name} A{number:4d}    "
        f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00\n"
        for serial, (atom, name, number, (x, y, z)) in enumerate(atoms(), 1)
    )
