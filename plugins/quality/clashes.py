"""Heavy atoms that overlap."""

from math import inf

import numpy as np
from pydantic import Field

from metaserver.hookspecs import Indexes, Measure, Measurement, Model, Parameters, Quality, Target

RADII = {"C": 1.70, "N": 1.55, "O": 1.52, "P": 1.80, "S": 1.80}  # van der Waals, in Å (Bondi 1964)
LINKS = (("C", "N"), ("O3'", "P"))  # from one residue to the next
NEIGHBOURS = 16  # searched for each atom, so that even a collapsed model takes memory linear in atoms


class ClashParameters(Parameters):
    overlap: float = Field(
        1.5, ge=1.2, le=3, description="Atoms clash if their van der Waals spheres overlap by more, in Å."
    )


class Clashes(Quality):
    name = "clashes"
    description = "Pairs of heavy atoms in different residues that overlap by more than 1.5 Å, bonds aside."
    needs = frozenset({"atoms"})
    parameters = ClashParameters
    measures = (
        Measure(
            "clashes",
            "Number of pairs of heavy atoms that overlap",
            high=inf,
            higher_is_better=False,
            may_be_blank=True,
            per_residue=True,
            per_chain_pair=True,
        ),
    )

    def judge(self, model: Model, target: Target, parameters: ClashParameters) -> Measurement | None:
        present = np.flatnonzero(~np.isnan(model.atoms[:, 0]))
        if len(present) <= 2 * model.present.sum():  # a trace would pass for flawless
            return None
        residues = target.atoms.residues[_clashing_atoms(model, present, parameters.overlap)]
        by_residue = np.bincount(residues.ravel(), minlength=target.length).astype(np.float32)
        by_residue[~model.present] = np.nan
        one, other = target.chain_of_row[residues]
        by_pair = np.zeros((len(target.chains),) * 2, np.float32)
        np.add.at(by_pair, (one, other), 1)
        by_pair += np.triu(by_pair, 1).T
        is_lacking = np.array([name is None for name in model.chain_ids])
        by_pair[is_lacking] = by_pair[:, is_lacking] = np.nan
        return Measurement(len(one), by_residue, by_pair)


def _clashing_atoms(model: Model, present: Indexes, overlap: float) -> Indexes:
    """(2, N), the earlier atom first."""
    from scipy.spatial import KDTree

    axis, points = model.target.atoms, model.atoms[present]
    reach = 2 * max(RADII.values()) - overlap
    distances, found = map(np.asarray, KDTree(points).query(points, NEIGHBOURS, distance_upper_bound=reach))
    rows, columns = np.nonzero((found > np.arange(len(points))[:, None]) & np.isfinite(distances))
    pairs = present[np.array([rows, found[rows, columns]])]
    radii = np.select([axis.elements[pairs] == element for element in RADII], list(RADII.values()))
    (one, other), names = axis.residues[pairs], axis.names[pairs]
    is_next = (other == one + 1) & ~np.isin(other, model.target.chain_starts)
    is_bonded = (one == other) | (names == "SG").all(axis=0)
    for last, first in LINKS:
        is_bonded |= is_next & (names[0] == last) & (names[1] == first)
    return pairs[:, ~is_bonded & (distances[rows, columns] < radii.sum(axis=0) - overlap)]
