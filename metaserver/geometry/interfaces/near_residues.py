"""The search for residues of two chains whose nearest atoms are within a cutoff.

Spheres around *runs* of LANES residues are tried first, then those around single residues, and only then
the atoms.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Floats, Indexes, aligned_zeros, read_only
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.simd import LANES, if_less, lane_numbers, largest_lane, lowest_bit, minimum, splat
from metaserver.geometry.spheres import enclose, near_bits, near_spheres, squared_distances

Residues = NDArray[np.uint32]

_USUAL_MOST = 8  # pairs found for each residue of a model


class _Layout(NamedTuple):
    chain_pairs: Indexes  # (N, 2) the earlier chain first
    groups: Indexes  # (K + 1,) where each group of those begins
    residue_starts: Indexes  # (L + 1,) each residue's first atom
    chain_runs: Indexes  # (C + 1,) each chain's first run
    run_residues: Indexes  # (R + 1,) each run's first residue
    run_atoms: Indexes  # (R + 1,) and first atom


class _Model(NamedTuple):
    points: Floats  # (3, A + LANES)
    residue_spheres: Floats
    run_spheres: Floats
    near_runs: Indexes  # room for those of one residue


class _Found(NamedTuple):
    starts: Indexes  # (M K + 1,) by model and group
    lower: Residues
    upper: Residues
    distances: Floats


def find_near_residues(
    atoms: Floats,
    residue_starts: Indexes,
    chain_starts: Indexes,
    groups: Sequence[Sequence[tuple[int, ...]]],
    cutoff: float,
) -> _Found:
    """In (M, A, 3) atoms, for each of K groups of pairs of chains."""
    length = chain_starts[-1]
    runs = np.concatenate([*(np.arange(*span, LANES) for span in pairwise(chain_starts)), [length]])
    chain_pairs = np.sort(np.reshape(list(chain(*groups)), (-1, 2)))
    by_group = chain_pairs, np.cumsum([0, *map(len, groups)])
    by_run = np.searchsorted(runs, chain_starts), runs, residue_starts[runs]
    layout = _Layout(*map(read_only, [*by_group, residue_starts, *by_run]))
    model = _Model(
        points=aligned_zeros(3, atoms.shape[1] + LANES),
        residue_spheres=aligned_zeros(4, length + LANES),
        run_spheres=aligned_zeros(4, len(runs) + LANES),
        near_runs=np.zeros(len(runs), np.intp),
    )

    starts, room = np.zeros(len(atoms) * len(groups) + 1, np.intp), _USUAL_MOST * length * len(atoms)
    while True:
        lower, upper = np.empty((2, room + 1), np.uint32)
        found = _Found(starts, lower, upper, np.empty(room + 1, np.float32))
        _find(read_only(atoms, np.float32), layout, float(cutoff), model, found)
        if starts[-1] <= room:
            return _Found(starts, lower[: starts[-1]], upper[: starts[-1]], found.distances[: starts[-1]])
        room = starts[-1]


@njit_in_place
def _find(atoms: Floats, layout: _Layout, cutoff: float, model: _Model, found: _Found) -> None:
    """Pairs for which there is no room are counted all the same."""
    count, groups, runs = 0, len(layout.groups) - 1, model.run_spheres
    for index in range(len(atoms)):
        for atom in range(atoms.shape[1]):
            for axis in range(3):
                model.points[axis, atom] = atoms[index, atom, axis]
        enclose(model.points, layout.residue_starts, model.residue_spheres)
        enclose(model.points, layout.run_atoms, model.run_spheres)
        for group in range(groups):
            for row in range(layout.groups[group], layout.groups[group + 1]):
                one, other = layout.chain_pairs[row, 0], layout.chain_pairs[row, 1]
                first, last = layout.chain_runs[other], layout.chain_runs[other + 1]
                for run in range(layout.chain_runs[one], layout.chain_runs[one + 1]):
                    if near_spheres(runs, run, runs, first, last, cutoff, model.near_runs):
                        for residue in range(layout.run_residues[run], layout.run_residues[run + 1]):
                            count = _add_neighbours(residue, first, last, layout, cutoff, model, found, count)
            found.starts[index * groups + group + 1] = count


@inlined
def _add_neighbours(
    residue: int,
    first: int,
    last: int,
    layout: _Layout,
    cutoff: float,
    model: _Model,
    found: _Found,
    count: int,
) -> int:
    """Those in the runs from `first` up to `last`. Returns the new count."""
    spheres = model.residue_spheres
    for index in range(
        near_spheres(spheres, residue, model.run_spheres, first, last, cutoff, model.near_runs)
    ):
        run = np.uintp(model.near_runs[index])
        start = layout.run_residues[run]
        near = near_bits(spheres, residue, spheres, start, layout.run_residues[1:][run], cutoff)
        while near:
            other, near = start + lowest_bit(near), near & (near - 1)
            distance = _nearest_atoms(model.points, layout.residue_starts, residue, other)
            # Always writing, and advancing only if it is near, spares a branch that nothing could predict.
            place = np.uintp(min(count, len(found.lower) - 1))
            found.lower[place], found.upper[place], found.distances[place] = residue, other, distance
            count += distance < cutoff
    return count


@inlined
def _nearest_atoms(points: Floats, starts: Indexes, residue: int, other: int) -> float:
    nearest, block, stop = splat(np.inf), starts[np.uintp(other)], starts[np.uintp(other + 1)]
    while block < stop:
        squared = splat(np.inf)
        for atom in range(starts[residue], starts[residue + 1]):
            squared = minimum(squared_distances(points, atom, points, block), squared)
        nearest = if_less(lane_numbers(), stop - block, minimum(squared, nearest), nearest)
        block += LANES
    return np.sqrt(-largest_lane(-nearest))
