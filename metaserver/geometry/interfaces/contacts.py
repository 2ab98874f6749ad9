"""Contacts between chains, and CASP's two scores of them: ICS and IPS.

A contact is two residues of different chains that have heavy atoms less than 5 Å apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Floats, Indexes, read_only
from metaserver.geometry.compiling import njit_in_place
from metaserver.geometry.interfaces.near_residues import Residues, find_near_residues

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CONTACT_CUTOFF = 5.0

Interface = tuple[Sequence[int], Sequence[int]]  # the chains of each side
Counts = NDArray[np.int32]


@dataclass(frozen=True)
class ResiduePairs:
    """Residues that lie near each other across each of K interfaces, in order of model and interface."""

    length: int  # of the target
    interface_count: int
    starts: Indexes  # (M K + 1,) the first pair of each model's each interface
    lower: Residues  # (N,) the residue that comes first in the target
    upper: Residues
    distances: Floats  # (N,) between their nearest atoms

    @classmethod
    def find(
        cls,
        atoms: Floats,
        residue_starts: Indexes,
        chain_starts: Indexes,
        cutoff: float = CONTACT_CUTOFF,
        *,
        interfaces: Sequence[Interface] | None = None,
    ) -> ResiduePairs:
        """In (M, A, 3) atoms. `residue_starts` (L + 1,) gives each residue's first atom.

        Without `interfaces`, all pairs of chains count as one.
        """
        if interfaces is None:
            chain_pairs = [list(combinations(range(len(chain_starts) - 1), 2))]
        else:
            chain_pairs = [list(product(*sides)) for sides in interfaces]
        found = find_near_residues(atoms, residue_starts, chain_starts, chain_pairs, cutoff)
        return cls(int(chain_starts[-1]), len(chain_pairs), *found)

    @property
    def sizes(self) -> Indexes:
        """(M, K) how many pairs each model has."""
        return np.diff(self.starts).reshape(-1, self.interface_count)

    @property
    def models(self) -> Indexes:
        """(N,) each pair's."""
        sizes = self.sizes.sum(axis=1)
        return np.repeat(np.arange(len(sizes)), sizes)

    def closer_than(self, cutoff: float) -> ResiduePairs:
        rows = np.flatnonzero(self.distances < cutoff)
        return self._taken(rows, self.interface_count, np.searchsorted(rows, self.starts))

    def by_interface(self) -> Iterator[ResiduePairs]:
        for interface, sizes in enumerate(self.sizes.T):
            starts = np.concatenate([[0], np.cumsum(sizes)])
            shifts = self.starts[interface : -1 : self.interface_count] - starts[:-1]
            yield self._taken(np.arange(starts[-1]) + np.repeat(shifts, sizes), 1, starts)

    def _taken(self, rows: Indexes, interface_count: int, starts: Indexes) -> ResiduePairs:
        columns = self.lower[rows], self.upper[rows], self.distances[rows]
        return ResiduePairs(self.length, interface_count, starts, *columns)

    def count_shared(self, first: Indexes, second: Indexes) -> Counts:
        """(P, K) how many pairs both models have."""
        return _count_shared(self._keys(), self.starts, self.interface_count, first, second)

    def _keys(self) -> Indexes:
        return self.lower.astype(np.intp) * self.length + self.upper

    def as_matrices(self) -> tuple[csr_array, csr_array]:
        """Of the K distinct pairs: (M, K) which of them each model has, and (K, L) their residues."""
        from scipy.sparse import csr_array

        def ones(rows: Indexes, columns: Indexes, shape: tuple[int, int]) -> csr_array:
            return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)

        distinct, which = np.unique(self._keys(), return_inverse=True)
        count, residues = len(distinct), np.concatenate(np.divmod(distinct, self.length))
        return (
            ones(self.models, which, (len(self.sizes), count)),
            ones(np.tile(np.arange(count), 2), residues, (count, self.length)),
        )


def ics(contacts: ResiduePairs, first: Indexes, second: Indexes) -> Floats:
    """(P,) interface contact similarity: the F1 score of the contacts. NaN where neither model has one."""
    sizes, shared = contacts.sizes.sum(axis=1), contacts.count_shared(first, second).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return (2 * shared / (sizes[first] + sizes[second])).astype(np.float32)


def ips(contacts: ResiduePairs, first: Indexes, second: Indexes) -> Floats:
    """(P,) interface patch similarity: the Jaccard index of the residues in contacts. NaN without any."""
    in_contacts = np.unique(contacts.models * contacts.length + [contacts.lower, contacts.upper])
    models, residues = np.divmod(in_contacts, contacts.length)
    starts = np.searchsorted(models, np.arange(len(contacts.sizes) + 1))
    sizes, shared = np.diff(starts), _count_shared(residues, starts, 1, first, second)[:, 0]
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


def _count_shared(members: Indexes, starts: Indexes, sets: int, first: Indexes, second: Indexes) -> Counts:
    """(P, sets) how many members a pair shares. `starts` says where each set of each model begins."""
    shared, order = np.zeros((len(first), sets), np.int32), np.argsort(first, kind="stable")
    marks = np.zeros(members.max(initial=0) // 8 + 1, np.uint8)
    _intersect(members, starts, read_only(first), read_only(second), order, marks, shared)
    return shared


@njit_in_place
def _intersect(
    members: Indexes,
    starts: Indexes,
    first: Indexes,
    second: Indexes,
    order: Indexes,
    marks: NDArray[np.uint8],
    shared: Counts,
) -> None:
    """`marks` has a bit for each member of the first model, which the `order` of pairs seldom changes."""
    sets, marked = shared.shape[1], range(0)
    for pair in order:
        own = range(starts[first[pair] * sets], starts[(first[pair] + 1) * sets])
        if own.start != marked.start or own.stop != marked.stop:
            for index in marked:
                marks[members[index] // 8] = 0
            for index in own:
                marks[members[index] // 8] |= 1 << members[index] % 8
            marked = own
        for column in range(sets):
            place, count = second[pair] * sets + column, 0
            for member in members[starts[place] : starts[place + 1]]:
                count += marks[np.uintp(member // 8)] >> member % 8 & 1
            shared[pair, column] = count
