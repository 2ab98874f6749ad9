"""Base pairs, from the hydrogen bonds between bases that lie edge to edge in nearly one plane."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from metaserver.geometry.arrays import Floats, Indexes

HYDROGEN_BOND = 3.5  # Å between donor and acceptor, at most
MOST_TILT = 55  # degrees between the two planes
MOST_RISE = 1.8  # Å from a base's plane to the other's atom in the bond; stacked bases are 3.4 apart

_DONORS = {"A": "N6", "C": "N4", "G": "N1 N2", "U": "N3", "T": "N3"}
_ACCEPTORS = {"A": "N1 N3 N7", "C": "O2 N3", "G": "O6 N3 N7", "U": "O2 O4", "T": "O2 O4"}
_RING = ("C2", "C4", "C6")  # of the six-membered ring, which all bases have
# For Watson-Crick and wobble pairs, two bonds that no other pair of these bases has together.
_CANONICAL_BONDS = {
    ("G", "C"): (("N1", "N3"), ("O6", "N4")),
    ("A", "U"): (("N1", "N3"), ("N6", "O4")),
    ("G", "U"): (("N1", "O2"), ("O6", "N3")),
}
_CANONICAL_REACH = 4.0  # Å; once a pair is found, its second bond may be stretched


class BasePairs(NamedTuple):
    """The K pairs that any of M models has."""

    residues: Indexes  # (K, 2) the lower first
    is_paired: NDArray[np.bool_]  # (M, K)
    is_canonical: NDArray[np.bool_]  # (M, K)


def find_base_pairs(
    atoms: Floats, names: NDArray[np.str_], residues: Indexes, bases: NDArray[np.str_]
) -> BasePairs:
    """Among (M, A, 3) atoms with these names and residues. `bases` (L,) is empty for an amino acid."""
    length = len(bases)
    points = np.pad(atoms, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)  # for index -1

    def atom_named(name: str) -> Indexes:
        found, chosen = np.full(length, -1), np.flatnonzero((names == name) & (bases[residues] != ""))
        found[residues[chosen]] = chosen
        return found

    def polar(table: dict[str, str]) -> Indexes:
        found = np.concatenate(
            [atom_named(name)[bases == base] for base, own in table.items() for name in own.split()]
        )
        return found[found >= 0]

    donors, acceptors = polar(_DONORS), polar(_ACCEPTORS)
    models, donors, acceptors = _hydrogen_bonds(atoms, donors, acceptors).T
    first, second = residues[donors], residues[acceptors]
    ring = [points[:, atom_named(name)] for name in _RING]
    normals = np.cross(ring[1] - ring[0], ring[2] - ring[0])
    with np.errstate(invalid="ignore"):
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    one, other = normals[models, first], normals[models, second]
    bonds = atoms[models, acceptors] - atoms[models, donors]
    is_pair = (
        (first != second)
        & (np.abs(np.vecdot(one, other)) > np.cos(np.radians(MOST_TILT)))
        & (np.maximum(np.abs(np.vecdot(one, bonds)), np.abs(np.vecdot(other, bonds))) < MOST_RISE)
    )

    keys = np.minimum(first, second) * length + np.maximum(first, second)
    keys, columns = np.unique(keys[is_pair], return_inverse=True)
    pairs = np.column_stack(np.divmod(keys, length))
    is_paired = np.zeros((len(atoms), len(pairs)), bool)
    is_paired[models[is_pair], columns] = True

    is_canonical, letters = np.zeros_like(is_paired), np.where(bases == "T", "U", bases)
    for (purine, pyrimidine), needed in _CANONICAL_BONDS.items():
        for left, right in (pairs.T, pairs.T[::-1]):
            chosen = np.flatnonzero((letters[left] == purine) & (letters[right] == pyrimidine))
            gaps = [
                points[:, atom_named(own)[left[chosen]]] - points[:, atom_named(theirs)[right[chosen]]]
                for own, theirs in needed
            ]
            is_canonical[:, chosen] = (np.linalg.norm(gaps, axis=3) < _CANONICAL_REACH).all(axis=0)
    return BasePairs(pairs, is_paired, is_paired & is_canonical)


def _hydrogen_bonds(atoms: Floats, donors: Indexes, acceptors: Indexes) -> Indexes:
    """(bonds, 3) the model, the donor and the acceptor of each."""
    bonds = []
    for model, points in enumerate(atoms):
        givers, takers = (some[~np.isnan(points[some, 0])] for some in (donors, acceptors))
        near = KDTree(points[givers]).sparse_distance_matrix(
            KDTree(points[takers]), HYDROGEN_BOND, output_type="ndarray"
        )
        bonds.append(np.column_stack([np.full(len(near), model), givers[near["i"]], takers[near["j"]]]))
    return np.concatenate(bonds)


def network_fidelity(
    is_paired: NDArray[np.bool_],
    first: Indexes,
    second: Indexes,
    is_resolved: NDArray[np.bool_] | None = None,
) -> Floats:
    """(P,) the geometric mean of precision and recall; NaN where neither model has a pair.

    With `is_resolved` (M, K), the first model's pairs count only where it is true of the second.
    """
    has = is_paired.astype(np.float32)
    counts, shared = has.sum(axis=1), (has @ has.T)[first, second]
    own = counts[first] if is_resolved is None else (has @ is_resolved.T)[first, second]
    fidelity = shared / np.sqrt(np.maximum(own * counts[second], 1))
    return np.where(own + counts[second] > 0, fidelity, np.float32(np.nan))
