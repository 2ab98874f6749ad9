"""Contacts between chains, and CASP's two scores of them: ICS and IPS.

A contact is two residues of different chains that have heavy atoms less than 5 Å apart.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes, read_only
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.simd import LANES, if_less, lane_numbers, largest_lane, minimum, splat
from metaserver.geometry.spheres import bounding_spheres, near_spheres, squared_distances

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CONTACT_CUTOFF = 5.0

Interface = tuple[Sequence[int], Sequence[int]]  # the chains of each side


@dataclass(frozen=True)
class ResiduePairs:
    """Residues of different chains that lie near each other, in order of model, `lower` and `upper`."""

    model_count: int
    chain_starts: Indexes  # (C + 1,) each chain's first residue
    models: Indexes  # (N,)
    lower: Indexes  # (N,) the residue that comes first in the target
    upper: Indexes
    distances: Floats  # (N,) between their nearest atoms

    @classmethod
    def find(
        cls, atoms: Floats, residue_starts: Indexes, chain_starts: Indexes, cutoff: float = CONTACT_CUTOFF
    ) -> ResiduePairs:
        """In (M, A, 3) atoms. `residue_starts` (L + 1,) gives each residue's first atom."""
        found = _find(
            read_only(atoms, np.float32), read_only(residue_starts), read_only(chain_starts), cutoff
        )
        return cls(len(atoms), chain_starts, *found)

    def take(self, rows: Indexes) -> ResiduePairs:
        columns = self.models[rows], self.lower[rows], self.upper[rows], self.distances[rows]
        return ResiduePairs(self.model_count, self.chain_starts, *columns)

    def by_interface(self, interfaces: Iterable[Interface]) -> Iterator[ResiduePairs]:
        """For each interface, the pairs with one residue on each side."""
        chains = len(self.chain_starts) - 1
        chain_of = np.repeat(np.arange(chains), np.diff(self.chain_starts))
        chain_pairs = chain_of[self.lower] * chains + chain_of[self.upper]
        order = np.argsort(chain_pairs, kind="stable")
        starts = np.searchsorted(chain_pairs[order], np.arange(chains**2 + 1))
        for sides in interfaces:
            wanted = [min(pair) * chains + max(pair) for pair in product(*sides)]
            rows = np.concatenate([order[starts[pair] : starts[pair + 1]] for pair in wanted])
            yield self.take(np.sort(rows, kind="stable"))

    def model_starts(self) -> Indexes:
        """(M + 1,) each model's first pair."""
        return np.searchsorted(self.models, np.arange(self.model_count + 1))

    def count_shared(self, first: Indexes, second: Indexes) -> tuple[Indexes, Indexes]:
        """(M,) how many pairs each model has, and (P,) how many both `first` and `second` have."""
        members = self.lower * self.chain_starts[-1] + self.upper
        return _set_sizes(members, self.model_starts(), first, second)

    def as_matrices(self) -> tuple[csr_array, csr_array]:
        """Of the K distinct pairs: (M, K) which of them each model has, and (K, L) their residues."""
        from scipy.sparse import csr_array

        def ones(rows: Indexes, columns: Indexes, shape: tuple[int, int]) -> csr_array:
            return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)

        length = self.chain_starts[-1]
        distinct, which = np.unique(self.lower * length + self.upper, return_inverse=True)
        count, residues = len(distinct), np.concatenate(np.divmod(distinct, length))
        return (
            ones(self.models, which, (self.model_count, count)),
            ones(np.tile(np.arange(count), 2), residues, (count, length)),
        )


def ics(contacts: ResiduePairs, first: Indexes, second: Indexes) -> Floats:
    """(P,) interface contact similarity: the F1 score of the contacts. NaN where neither model has one."""
    sizes, shared = contacts.count_shared(first, second)
    with np.errstate(invalid="ignore"):
        return (2 * shared / (sizes[first] + sizes[second])).astype(np.float32)


def ips(contacts: ResiduePairs, first: Indexes, second: Indexes) -> Floats:
    """(P,) interface patch similarity: the Jaccard index of the residues in contacts. NaN without any."""
    length = contacts.chain_starts[-1]
    models, residues = np.divmod(
        np.unique(contacts.models * length + [contacts.lower, contacts.upper]), length
    )
    starts = np.searchsorted(models, np.arange(contacts.model_count + 1))
    sizes, shared = _set_sizes(residues, starts, first, second)
    with np.errstate(invalid="ignore"):
        return (shared / (sizes[first] + sizes[second] - shared)).astype(np.float32)


def ics_per_residue(contacts: ResiduePairs, first: Indexes, second: Indexes) -> Floats:
    """(P, L) the F1 score of each residue's own contacts. NaN where it has none in either model."""
    own, residues = contacts.as_matrices()
    sizes, shared = (own @ residues).toarray(), (own[first].multiply(own[second]) @ residues).toarray()
    with np.errstate(invalid="ignore"):
        return 2 * shared / (sizes[first] + sizes[second])


def ips_per_residue(contacts: ResiduePairs, first: Indexes, second: Indexes) -> Floats:
    """(P, L) 1 for a residue that has a contact in both models, 0 if in one, and NaN if in neither."""
    own, residues = contacts.as_matrices()
    touches = (own @ residues).toarray() > 0
    return np.where(touches[first] | touches[second], touches[first] & touches[second], np.float32(np.nan))


def _set_sizes(members: Indexes, starts: Indexes, first: Indexes, second: Indexes) -> tuple[Indexes, Indexes]:
    return np.diff(starts), _intersect(members, starts, read_only(first), read_only(second))


@njit
def _intersect(members: Indexes, starts: Indexes, first: Indexes, second: Indexes) -> Indexes:
    """How many members each pair shares. Model m's are `members[starts[m] : starts[m + 1]]`, sorted."""
    shared = np.empty(len(first), np.intp)
    for pair in range(len(first)):
        here, here_end = np.uintp(starts[first[pair]]), np.uintp(starts[first[pair] + 1])
        there, there_end = np.uintp(starts[second[pair]]), np.uintp(starts[second[pair] + 1])
        count = 0
        while here < here_end and there < there_end:
            one, other = members[here], members[there]
            count += one == other
            here += np.uintp(one <= other)
            there += np.uintp(other <= one)
        shared[pair] = count
    return shared


@njit
def _find(
    atoms: Floats, residue_starts: Indexes, chain_starts: Indexes, cutoff: float
) -> tuple[Indexes, Indexes, Indexes, Floats]:
    length = chain_starts[-1]
    points = np.full((3, atoms.shape[1] + LANES), np.nan, np.float32)
    near = np.empty(length, np.intp)
    models = []
    lower = []
    upper = []
    distances = []
    for model in range(len(atoms)):
        for atom in range(atoms.shape[1]):
            for axis in range(3):
                points[axis, atom] = atoms[model, atom, axis]
        spheres = bounding_spheres(points, residue_starts)
        for chain in range(len(chain_starts) - 2):
            later = chain_starts[chain + 1]
            for residue in range(chain_starts[chain], later):
                for index in range(near_spheres(spheres, residue, spheres, later, length, cutoff, near)):
                    distance = _nearest_atoms(points, residue_starts, residue, near[index])
                    if distance < cutoff:
                        models.append(model)
                        lower.append(residue)
                        upper.append(near[index])
                        distances.append(distance)
    return np.array(models), np.array(lower), np.array(upper), np.array(distances)


@inlined
def _nearest_atoms(points: Floats, starts: Indexes, residue: int, other: int) -> float:
    nearest = splat(np.inf)
    for block in range(starts[other], starts[other + 1], LANES):
        squared = splat(np.inf)
        for atom in range(starts[residue], starts[residue + 1]):
            squared = minimum(squared_distances(points, np.uintp(atom), block), squared)
        nearest = if_less(lane_numbers(), starts[other + 1] - block, minimum(squared, nearest), nearest)
    return np.sqrt(-largest_lane(-nearest))
