"""Models as the arrays that similarities take, with each pair's equal chains matched."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.hookspecs import PairBatch
from metaserver.structures.model import Floats, Indexes, Model
from metaserver.structures.target import Target

PERMUTED_RESIDUES = 2_000_000  # in one batch: about 50 MB of copies


@dataclass(frozen=True)
class Stack:
    target: Target
    ca: Floats  # (M, L, 3)
    cb: Floats
    fingerprints: Indexes  # (M,)

    @classmethod
    def of(cls, target: Target, models: Sequence[Model]) -> Stack:
        return cls(
            target,
            np.array([model.ca for model in models]),
            np.array([model.cb for model in models]),
            np.array([model.fingerprint for model in models]),
        )

    def in_fixed_order(self, first: Indexes, second: Indexes) -> tuple[Indexes, Indexes]:
        """A search is not exactly symmetric, so coordinates decide who goes first, not time of arrival."""
        swap = self.fingerprints[first] > self.fingerprints[second]
        return np.where(swap, second, first), np.where(swap, first, second)

    def batches(self, first: Indexes, second: Indexes, against_native: bool = False) -> Iterator[PairBatch]:
        """The pairs in order, in one batch or several."""
        size = max(1, PERMUTED_RESIDUES // self.target.length) if self.target.has_equal_chains else len(first)
        for start in range(0, len(first), size):
            firsts, seconds = first[start : start + size], second[start : start + size]
            ca, cb = self.ca, self.cb
            if self.target.has_equal_chains:
                ca, cb, seconds = self._with_permuted_copies(firsts, seconds)
            yield PairBatch(
                target=self.target, ca=ca, cb=cb, first=firsts, second=seconds, against_native=against_native
            )

    def chain_mappings(self, first: Indexes, second: Indexes) -> Indexes:
        """(P, chains): the chain of each second model that is mapped to each chain of the first."""
        from metaserver.geometry.chain_matching import match_chains

        subunits = np.array([chain.subunit for chain in self.target.chains])
        return match_chains(self.ca, first, second, self.target.chain_starts, subunits)

    def residue_mappings(self, chain_mappings: Indexes) -> Indexes:
        """(P, L): the same, residue by residue."""
        starts = self.target.chain_starts[:-1]
        lengths = [len(chain.sequence) for chain in self.target.chains]
        return np.repeat(starts[chain_mappings] - starts, lengths, axis=1) + np.arange(self.target.length)

    def _with_permuted_copies(self, first: Indexes, second: Indexes) -> tuple[Floats, Floats, Indexes]:
        wanted = np.column_stack([second, self.chain_mappings(first, second)])
        copies, copy_of_pair = np.unique(wanted, axis=0, return_inverse=True)
        rows = copies[:, :1] * self.target.length + self.residue_mappings(copies[:, 1:])
        ca, cb = (
            np.concatenate([atoms, atoms.reshape(-1, 3).take(rows, axis=0)]) for atoms in (self.ca, self.cb)
        )
        return ca, cb, len(self.ca) + copy_of_pair.ravel()
