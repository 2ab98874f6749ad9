"""Each goal's sum under one candidate transform. These are the results, so they are exact."""

import numpy as np

from metaserver.geometry.compiling import inlined
from metaserver.geometry.simd import (
    LANES,
    Vector,
    bit_count,
    if_less,
    lane_sums,
    lane_value,
    less_bits,
    load,
    minimum,
    splat,
)
from metaserver.geometry.superposition.goals import CUTOFFS, MAXSUB_CUTOFF, S_SCALE, Goal
from metaserver.geometry.superposition.residues import FAR
from metaserver.geometry.superposition.tables import Workspace

# A sum in fixed point and a candidate share one integer, so keeping the best takes no branch.
_UNIT, _CANDIDATES = 1 << 20, 1 << 20

Counts = tuple[int, int, int, int, int, int]  # one for each of the CUTOFFS


@inlined
def add_counts(counts: Counts, squares: Vector) -> Counts:
    return (
        counts[0] + bit_count(less_bits(squares, CUTOFFS[0] ** 2)),
        counts[1] + bit_count(less_bits(squares, CUTOFFS[1] ** 2)),
        counts[2] + bit_count(less_bits(squares, CUTOFFS[2] ** 2)),
        counts[3] + bit_count(less_bits(squares, CUTOFFS[3] ** 2)),
        counts[4] + bit_count(less_bits(squares, CUTOFFS[4] ** 2)),
        counts[5] + bit_count(less_bits(squares, CUTOFFS[5] ** 2)),
    )


@inlined
def record_counts(counts: Counts, slot: int, candidate: int, own_goal: int, space: Workspace) -> int:
    """Returns by how many residues the best of one goal has risen."""
    place = np.uintp(slot), np.uintp(own_goal)
    before = space.best[place]
    for goal in range(len(CUTOFFS)):
        _keep_if_best(slot, goal, counts[goal], candidate, space)
    return (space.best[place] // _CANDIDATES - before // _CANDIDATES) // _UNIT


@inlined
def record_smooth_sums(residues: int, d0: float, slot: int, candidate: int, space: Workspace) -> None:
    """TM-score's, MaxSub's and the S-score's, from the squared distances in the workspace."""
    tm_sum = maxsub_sum = s_sum = splat(0)
    for column in range(0, residues, LANES):
        squares = minimum(load(space.squares, 0, column), FAR)
        tm_divisor = 1 + squares * (1 / d0**2)
        maxsub_divisor = 1 + squares * (1 / MAXSUB_CUTOFF**2)
        s_divisor = 1 + squares * (1 / S_SCALE**2)
        # Division is slow, so all three terms share one: 1 / a is bc / abc.
        shared = 1 / (tm_divisor * (maxsub_divisor * s_divisor))
        tm_sum += shared * (maxsub_divisor * s_divisor)
        maxsub_sum += if_less(squares, MAXSUB_CUTOFF**2, shared * tm_divisor * s_divisor, 0)
        s_sum += shared * tm_divisor * maxsub_divisor
    sums = lane_sums((tm_sum, maxsub_sum, s_sum))
    for lane, goal in enumerate((Goal.TM.value, Goal.MAXSUB.value, Goal.S.value)):
        _keep_if_best(slot, goal, lane_value(sums, lane), candidate, space)


@inlined
def _keep_if_best(slot: int, goal: int, total: float, candidate: int, space: Workspace) -> None:
    packed = int(total * _UNIT) * _CANDIDATES + candidate
    space.best[np.uintp(slot), goal] = max(space.best[np.uintp(slot), goal], packed)


@inlined
def best_so_far(slot: int, goal: int, space: Workspace) -> tuple[float, int]:
    """The goal's highest sum, and the candidate that gives it."""
    packed = space.best[slot, goal]
    return packed // _CANDIDATES / _UNIT, packed % _CANDIDATES
