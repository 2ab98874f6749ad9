"""A per-residue, all-atom score."""

import numpy as np
from scipy.spatial import KDTree

from metaserver.hookspecs import Measure, Measurement, Parameters, Quality, RankByQuality, hookimpl


class Reach(Parameters):
    reach: float = 8


class Burial(Quality):
    """The mean number of heavy atoms within reach of an atom."""

    name, needs, parameters = "burial", {"atoms"}, Reach
    measures = (Measure("burial", "Heavy atoms within reach", high=np.inf, per_residue=True),)

    def judge(self, model, target, parameters):
        present = ~np.isnan(model.atoms[:, 0])
        atoms, residues = model.atoms[present], target.atoms.residues[present]
        neighbours = KDTree(atoms).query_ball_point(atoms, parameters.reach, return_length=True) - 1
        totals, counts = (np.bincount(residues, each, target.length) for each in (neighbours, None))
        return Measurement(neighbours.mean(), per_residue=totals / np.where(counts, counts, np.nan))


register_qualities = hookimpl(lambda register: register(Burial()))
register_methods = hookimpl(lambda register: register(RankByQuality("burial")))
