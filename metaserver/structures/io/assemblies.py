"""The biological assemblies that an experimental structure declares, and its neighbours in the crystal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import gemmi
import numpy as np

from metaserver.structures.arrays import Doubles

CONTACT_DISTANCE = 10.0  # Å between Cα atoms, for chains that touch
_OVERLAP_DISTANCE, _MOST_OVERLAP = 2.0, 0.03  # Å, and the share of residues: more means a wrong cell
SAME_PLACE = 0.1  # Å; more than rounding, and less than any prediction's error
_NEARBY_CELLS = np.array(list(product(range(-2, 3), repeat=3)))


@dataclass(frozen=True, eq=False)
class Placement:
    """One of the file's chains, and where a copy of it goes."""

    chain_id: str
    matrix: Doubles  # (4, 4)

    @property
    def is_mate(self) -> bool:
        return not np.allclose(self.matrix, np.eye(4), atol=1e-4)

    def move(self, points: Doubles) -> Doubles:
        return points @ self.matrix[:3, :3].T + self.matrix[:3, 3]


Points = dict[str, Doubles]  # the Cα or C3' atoms under each chain id


def declared_assemblies(structure: gemmi.Structure, points: Points) -> dict[str, list[Placement]]:
    """By name. Left out are chains without points, such as water, and operators that aren't rotations."""
    # PDB files list chains, and mmCIF files their subchains.
    owners = {chain[0].subchain: chain.name for model in structure for chain in reversed(model) if len(chain)}
    owners = {subchain: name for subchain, name in owners.items() if name in points}
    assemblies = {}
    for assembly in structure.assemblies:
        placements = [
            Placement(name, _matrix(operator.transform))
            for part in assembly.generators
            for operator in part.operators
            for name in [*part.chains, *(owners.get(subchain) for subchain in part.subchains)]
            if name in points and abs(operator.transform.mat.determinant() - 1) < 0.05
        ]
        if unique := {(one.chain_id, one.matrix.tobytes()): one for one in placements}:
            assemblies[assembly.name] = list(unique.values())
    return assemblies


def assembly_in_models(first: Points, others: Iterable[Points]) -> list[Placement]:
    """Of a file whose later MODEL blocks are symmetry mates of the first, as in the PDB's `.pdb1` files.

    Nothing if any chain of theirs has another shape or lies on the first, as in an ensemble.
    """
    mates = []
    for points in others:
        for name, copy in points.items():
            if name not in first or copy.shape != first[name].shape:
                return []
            mates.append(mate := Placement(name, superposition(first[name], copy)))
            is_rigid = np.allclose(mate.move(first[name]), copy, atol=SAME_PLACE)
            if not is_rigid or np.median(np.linalg.norm(copy - first[name], axis=1)) < _OVERLAP_DISTANCE:
                return []
    return [*(Placement(name, np.eye(4)) for name in first), *mates] if mates else []


def superposition(points: Doubles, onto: Doubles) -> Doubles:
    """The (4, 4) motion of least RMSD. The kernels have their own, but reading must not load Numba."""
    centre, other_centre = points.mean(0), onto.mean(0)
    left, _, right = np.linalg.svd((onto - other_centre).T @ (points - centre))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    matrix = np.eye(4)
    matrix[:3, :3] = left @ right
    matrix[:3, 3] = other_centre - matrix[:3, :3] @ centre
    return matrix


def crystal_neighbours(structure: gemmi.Structure, points: Points) -> list[Placement]:
    """The file's chains and the symmetry mates that touch them; nothing without a cell that they fit in."""
    from scipy.spatial import KDTree

    cell, group = structure.cell, structure.find_spacegroup()
    if not cell.is_crystal() or group is None or not cell.volume > 0:
        return []
    to_cell, from_cell = _matrix(cell.frac), _matrix(cell.orth)
    everything = np.concatenate(list(points.values()))
    tree, centre = KDTree(everything), np.append(everything.mean(0), 1)
    reach = _radius(everything) + CONTACT_DISTANCE
    placements = [Placement(name, np.eye(4)) for name in points]
    for operation, (name, own) in product(group.operations(), points.items()):
        symmetry, own_centre = np.array(operation.float_seitz()), np.append(own.mean(0), 1)
        nearest = np.round(to_cell @ centre - symmetry @ to_cell @ own_centre)[:3]
        shifted = np.tile(symmetry, (len(_NEARBY_CELLS), 1, 1))
        shifted[:, :3, 3] += nearest + _NEARBY_CELLS
        matrices = from_cell @ shifted @ to_cell
        is_near = np.linalg.norm(matrices @ own_centre - centre, axis=1) < reach + _radius(own)
        for mate in (Placement(name, matrix) for matrix in matrices[is_near]):
            if mate.is_mate:
                distances, _ = tree.query(mate.move(own), distance_upper_bound=CONTACT_DISTANCE)
                if np.mean(distances < _OVERLAP_DISTANCE) > _MOST_OVERLAP:
                    return []
                placements += [mate] * bool(np.isfinite(distances).any())
    return placements


def nearest_placements(placements: Sequence[Placement], points: Points, most: int) -> list[Placement]:
    """Of a large assembly, such as a capsid, one copy of each chain and those nearest to them."""
    centres = np.array([one.move(points[one.chain_id].mean(0)) for one in placements])
    rows = {placements[row].chain_id: row for row in reversed(range(len(placements)))}
    distances = np.linalg.norm(centres[:, None] - centres[list(rows.values())], axis=2).min(1)
    return [placements[row] for row in np.sort(np.argsort(distances, kind="stable")[: max(most, len(rows))])]


def build(structure: gemmi.Structure, placements: Iterable[Placement]) -> bytes:
    """mmCIF text. The symmetry mates of chain A are called A-2, A-3 and so on, as the PDB calls them."""
    built, mates = gemmi.Structure(), Counter[str]()
    model = built.add_model(gemmi.Model(1))
    for placement in sorted(placements, key=lambda one: one.is_mate):
        name = placement.chain_id or "A"
        if placement.is_mate:
            mates[name] += 1
            name += f"-{mates[name] + 1}"
        chain = gemmi.Chain(name)
        for stretch in structure[0]:
            if stretch.name == placement.chain_id:
                chain.append_residues([residue for residue in stretch if not residue.is_water()])
        for residue in chain:
            residue.subchain = residue.entity_id = ""
        rotation, shift = placement.matrix[:3, :3].tolist(), placement.matrix[:3, 3].tolist()
        chain.whole().transform_pos_and_adp(gemmi.Transform(gemmi.Mat33(rotation), gemmi.Vec3(*shift)))
        model.add_chain(chain)
    built.setup_entities()
    groups = gemmi.MmcifOutputGroups(False, atoms=True, block_name=True, group_pdb=True)
    built.name = "assembly"
    return built.make_mmcif_document(groups).as_string().encode()


def _matrix(transform: gemmi.Transform) -> Doubles:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = transform.mat.tolist(), transform.vec.tolist()
    return matrix


def _radius(points: Doubles) -> float:
    return float(np.linalg.norm(points - points.mean(0), axis=1).max())
