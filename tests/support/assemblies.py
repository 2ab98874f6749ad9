"""Made-up symmetric complexes, in which the right chain mapping is known."""

import numpy as np
from scipy.spatial.transform import Rotation

RESIDUES = 40


def chain(seed):
    """A compact, lopsided cloud of points, about 20 Å across."""
    return np.random.default_rng(seed).normal(size=(RESIDUES, 3)) * (5, 4, 3)


def turned(points, axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).apply(points)


def ring(copies, seed=0, height=0, closure=1.0):
    """(copies, residues, 3). A closure below 1 opens the ring, while neighbours stay much as they were."""
    radius = 18 * copies / (2 * np.pi * closure)
    placed = chain(seed) + np.array([radius, 0, height])
    return np.array([turned(placed, "z", 360 * closure * copy / copies) for copy in range(copies)])


def cage(copies):
    """Tetrahedral with 12 copies, octahedral with 24 and icosahedral with 60."""
    group = Rotation.create_group({12: "T", 24: "O", 60: "I"}[copies])
    placed = chain(0) + np.array([0.25, 0.5, 0.83]) * 5.5 * np.sqrt(copies)
    return np.array([rotation.apply(placed) for rotation in group])


def filament(copies, twist=50):
    placed = chain(0) + np.array([12, 0, 0])
    return np.array(
        [turned(placed, "z", twist * copy) + np.array([0, 0, 10 * copy]) for copy in range(copies)]
    )


def disturbed(chains, random, noise=1.0):
    """Each atom and each chain shaken by about `noise` Å along each axis, and the whole put elsewhere."""
    shaken = chains + noise * (random.normal(size=chains.shape) + random.normal(size=(len(chains), 1, 3)))
    return shaken @ Rotation.from_quat(random.normal(size=4)).as_matrix() + random.normal(size=3) * 100


def without(chains, missing):
    chains = chains.copy()
    chains[missing] = np.nan
    return chains


def shuffled_order(subunits, random):
    """A permutation that keeps each chain within its subunit."""
    return np.lexsort([random.random(len(subunits)), subunits])
