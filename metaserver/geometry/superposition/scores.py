"""Each goal's sum under a vector of candidate transforms. These are the results, so they are exact."""

import numpy as np

from metaserver.geometry.compiling import inlined
from metaserver.geometry.simd import if_less, load, minimum, splat, store
from metaserver.geometry.superposition.counters import count_below, counter_value
from metaserver.geometry.superposition.goals import CUTOFFS, MAXSUB_CUTOFF, S_SCALE, Goal
from metaserver.geometry.superposition.moments import squared_distance
from metaserver.geometry.superposition.tables import Table, Workspace, load_transform

_FAR = 1e10  # in Å²: as good as infinite, yet float32 holds its cube


@inlined
def record_counts(residue_count: int, space: Workspace, column: int) -> None:
    """From the squared distances that the last pass over the residues left behind."""
    store(space.squares, residue_count, 0, splat(np.inf))  # a partner for an odd residue out
    zero = splat(0)
    counters = (zero, zero, zero, zero, zero, zero)
    for row in range(0, residue_count, 2):
        squares = load(space.squares, row, 0), load(space.squares, row + 1, 0)
        counters = (
            count_below(counters[0], *squares, CUTOFFS[0] ** 2),
            count_below(counters[1], *squares, CUTOFFS[1] ** 2),
            count_below(counters[2], *squares, CUTOFFS[2] ** 2),
            count_below(counters[3], *squares, CUTOFFS[3] ** 2),
            count_below(counters[4], *squares, CUTOFFS[4] ** 2),
            count_below(counters[5], *squares, CUTOFFS[5] ** 2),
        )
    for goal, counter in enumerate(counters):
        store(space.scores, goal, column, counter_value(counter))


@inlined
def record_smooth_sums(residues: Table, d0: float, space: Workspace, column: int) -> None:
    """TM-score's, MaxSub's and the S-score's. It leaves the squared distances behind."""
    transform = load_transform(space.candidates, column)
    tm_sum = maxsub_sum = s_sum = splat(0)
    for row in range(len(residues)):
        square = minimum(squared_distance(residues, row, transform), _FAR)
        store(space.squares, row, 0, square)
        tm_divisor = 1 + square * (1 / d0**2)
        maxsub_divisor = 1 + square * (1 / MAXSUB_CUTOFF**2)
        s_divisor = 1 + square * (1 / S_SCALE**2)
        # Division is slow, so all three terms share one: 1 / a is bc / abc.
        shared = 1 / (tm_divisor * (maxsub_divisor * s_divisor))
        tm_sum += shared * (maxsub_divisor * s_divisor)
        maxsub_sum += if_less(square, MAXSUB_CUTOFF**2, shared * tm_divisor * s_divisor, 0)
        s_sum += shared * tm_divisor * maxsub_divisor
    store(space.scores, Goal.TM.value, column, tm_sum)
    store(space.scores, Goal.MAXSUB.value, column, maxsub_sum)
    store(space.scores, Goal.S.value, column, s_sum)
