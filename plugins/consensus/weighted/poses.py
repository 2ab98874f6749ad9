"""What a complex's score loses for a pose that may be wrong, or that is a poor version of a right one."""

import numpy as np

from metaserver.hookspecs import AssemblyEstimates, Floats, similarity_sums

from .references import Doubles, References

WRONG_BELOW, CLOSE_FROM = 0.23, 0.6  # in DockQ. Outside these, differences say nothing of which is best.


def pose_factor(pose: Floats, assembly: AssemblyEstimates, references: References) -> Doubles:
    """(N,) from 0 to 1, from the (N, R) pose similarity.

    The probability chooses between poses, and counts for little among likely ones. The best version of a
    pose is the one nearest to all the rest, fellow samples included, unless its own ipTM promises more.
    """
    nearness = similarity_sums(pose, references.rows, references.pose_weights, sample=references.sample)
    closeness = np.fmax(nearness, assembly.own_dockq).clip(WRONG_BELOW, CLOSE_FROM) / CLOSE_FROM
    return np.asarray((1 - (1 - assembly.probability) ** 2) * closeness)
