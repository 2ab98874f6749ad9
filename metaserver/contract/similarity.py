"""Similarities: how alike two models are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaserver.contract.measure import Measure
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.mapping.atoms import Ligand
from metaserver.structures.model import Need
from metaserver.structures.target import Target


@dataclass(frozen=True, kw_only=True)
class PairBatch:
    """P pairs among M models of L residues. Equal chains are already matched: row i goes with row i.

    Each pair comes in one direction only, and a model is also paired with itself.
    """

    target: Target  # what the models are of
    ca: Floats  # (M, L, 3) in Å, NaN where a model lacks the residue
    cb: Floats  # (M, L, 3) the same for Cβ
    first: Indexes  # (P,) each pair's first model, as an index
    second: Indexes  # (P,) its second model
    # The second model is the truth: divide by its length, not the target's, and spare no effort.
    against_native: bool = False
    chain_order: Indexes | None = None  # (M, chains) each chain's place in its file; it comes with the atoms
    # The atoms, ligands or PAE of a batch made by hand.
    needed: Mapping[Need, Any] = field(default_factory=dict, repr=False)

    @property
    def atoms(self) -> Floats:
        """(M, A, 3) the heavy atoms of `target.atoms`, NaN where a model lacks one."""
        return self._needed("atoms")

    @property
    def ligands(self) -> Sequence[Sequence[Ligand]]:
        """(M,) each model's `ligands`."""
        return self._needed("ligands")

    @property
    def pae(self) -> Sequence[Floats | None]:
        """(M,) each model's (L, L) predicted aligned error, or None."""
        return self._needed("pae")

    def _needed(self, need: Need) -> Any:
        if need not in self.needed:
            raise RuntimeError(f'set `needs = {{"{need}"}}` to read `batch.{need}`')
        return self.needed[need]

    def directions(self) -> tuple[Indexes, Indexes]:
        """References and models, for a directed score: each pair once against a native, else both ways."""
        if self.against_native:
            return self.second, self.first
        return np.concatenate([self.second, self.first]), np.concatenate([self.first, self.second])

    def normalising_lengths(self) -> NDArray[np.intp]:
        """(P,) the residue count that a perfect score stands for."""
        if self.against_native:
            return np.count_nonzero(~np.isnan(self.ca[:, :, 0]), axis=1)[self.second]
        return np.full(len(self.first), self.target.length)


class Similarity(ABC):
    """One computation on pairs, yielding one measure or several. Several threads may call it at once."""

    name: str  # it identifies the stored values
    measures: Sequence[Measure]  # users choose a similarity by a measure's name
    version = "1"  # change it to have stored values computed again, as an edit to the plugin's own file does
    needs: Collection[Need] = frozenset()  # what it reads beside Cα and Cβ
    # Whether `compare` scores `batch.target.interface` alone where there is one. If not, it is given each
    # model's interface residues in turn, as if they were a native.
    reads_interface = False

    @abstractmethod
    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        """A (P,) array for each measure's name."""

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        """Optional: (P, L) from 0 to 1, how well the second model bears out each residue of the first.

        It is 0 where only the second lacks the residue, and NaN where the first lacks it or the measure says
        nothing about it.
        """
        raise NotImplementedError

    def per_chain_pair(self, batch: PairBatch, measure: str) -> Floats:
        """Optional: (P, K), the measure on each pair of chains, in the order of `itertools.combinations`.

        It is NaN where it does not apply. A model's interfaces are those that aren't NaN against itself.
        """
        raise NotImplementedError
