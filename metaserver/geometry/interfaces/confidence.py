"""What a model's own pLDDT and PAE say of an interface.

Each side of an interface is a group of chains that counts as one body. Directed scores become symmetric as in
the ipsae program: the higher direction for ipSAE and pDockQ2, and the mean for LIS.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import exp, log10, nan

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes, read_only

CB_CUTOFF = 8.0  # Å between Cβ atoms, as CASP defines an interface residue
_BEYOND_C3 = 3.5  # Å more for each nucleotide, whose C3' lies further from its partners than a Cβ does
_ROUNDING = 0.001  # Å
_LEAST_NUCLEIC_D0 = 2.0  # Å
_PDOCKQ2_D0 = 10.0  # Å


@dataclass(frozen=True)
class Sides:
    """The residues that a model has on either side of an interface, and the contacts between them."""

    one: Indexes
    other: Indexes
    contacts: Indexes  # (N, 2) residues, in either order
    has_nucleic_acid: bool

    def directions(self, pae: Floats) -> tuple[Floats, Floats]:
        """The errors of the other side when superposed on one, and the reverse."""
        one, other = _as_slice(self.one), _as_slice(self.other)
        return read_only(pae[one][:, other], np.float32), read_only(pae[other][:, one], np.float32)


class ModelContacts:
    """One model's residues and contacts, sorted by chain once for all its interfaces."""

    def __init__(self, cb: Floats, chain_starts: Indexes, is_nucleic: Sequence[bool], cutoff: float) -> None:
        from metaserver.geometry.close_pairs import close_pairs

        self._is_nucleic, present = is_nucleic, np.flatnonzero(~np.isnan(cb[:, 0]))
        self._residues = [present[start:stop] for start, stop in pairwise(present.searchsorted(chain_starts))]
        cutoffs, next_chains = (
            chain_pair_cutoffs(is_nucleic, cutoff),
            chain_starts[1:].repeat(np.diff(chain_starts)),
        )
        near = close_pairs(cb, next_chains, cutoffs.max() + _ROUNDING)
        contacts = contacts_among(near, cb, chain_starts, cutoffs)
        one, other = chain_starts[1:].searchsorted(contacts.T, "right")
        chain_pairs = one * len(is_nucleic) + other
        order = chain_pairs.argsort(kind="stable")
        self._contacts = contacts[order]
        self._starts = chain_pairs[order].searchsorted(np.arange(len(is_nucleic) ** 2 + 1)).tolist()

    def between(self, one: Sequence[int], other: Sequence[int]) -> Sides:
        """Two groups of chains."""
        pairs = (min(pair) * len(self._is_nucleic) + max(pair) for pair in product(set(one), set(other)))
        first, second = ([self._residues[chain] for chain in sorted(set(side))] for side in (one, other))
        contacts = [self._contacts[self._starts[pair] : self._starts[pair + 1]] for pair in pairs]
        is_nucleic = any(self._is_nucleic[chain] for chain in (*one, *other))
        return Sides(np.concatenate(first), np.concatenate(second), np.concatenate(contacts), is_nucleic)


def chain_pair_cutoffs(is_nucleic: Sequence[bool], cutoff: float = CB_CUTOFF) -> Doubles:
    """(C, C) how near two chains' residues are when they touch, from that distance between Cβ atoms."""
    further = _BEYOND_C3 * np.array(is_nucleic)
    return cutoff + np.add.outer(further, further)


def contacts_among(pairs: Indexes, cb: Floats, chain_starts: Indexes, cutoffs: Doubles) -> Indexes:
    """Those of (N, 2) residues that are in different chains, and within their chains' cutoff."""
    one, other = chain_starts[1:].searchsorted(pairs.T, "right")
    distances = np.linalg.norm(cb[pairs[:, 0]] - cb[pairs[:, 1]], axis=1)
    return pairs[(one != other) & (distances <= cutoffs[one, other])]


def interface_plddt(sides: Sides, plddt: Floats) -> float:
    """The mean over the residues of both sides that have a contact; NaN if there are none."""
    if not len(sides.contacts):
        return nan
    values = plddt[: sides.contacts.max() + 1][np.bincount(sides.contacts.ravel()) > 0]
    return float(values.sum()) / len(values)


def pdockq(sides: Sides, plddt: Floats) -> float:
    """Bryant, Pozzati and Elofsson 2022. For proteins alone, and 0 without a contact."""
    if sides.has_nucleic_acid:
        return nan
    if not len(sides.contacts):
        return 0.0
    x = interface_plddt(sides, plddt) * log10(len(sides.contacts))
    return 0.724 / (1 + exp(-0.052 * (x - 152.611))) + 0.018


def pdockq2(sides: Sides, plddt: Floats, pae: Floats) -> float:
    """Zhu, Shenoy, Kundrotas and Elofsson 2023. For proteins alone, and 0 without a contact."""
    if sides.has_nucleic_acid:
        return nan
    if not len(sides.contacts):
        return 0.0
    first, second = sides.contacts.T
    is_forward = np.isin(first, sides.one)
    one, other = np.where(is_forward, first, second), np.where(is_forward, second, first)
    errors = pae[[one, other], [other, one]]
    closeness = (1 / (1 + np.square(errors / _PDOCKQ2_D0))).mean(axis=1).max()
    x = interface_plddt(sides, plddt) * float(closeness)
    return 1.31 / (1 + exp(-0.075 * (x - 84.733))) + 0.005


def ipsae(sides: Sides, pae: Floats, cutoff: float) -> float:
    """Dunbrack 2025: the best residue's TM-score over those of the other side with a PAE below the cutoff."""
    from metaserver.geometry.interfaces.low_errors import best_tm_score

    least_d0 = _LEAST_NUCLEIC_D0 if sides.has_nucleic_acid else 0.0
    return max(best_tm_score(errors, np.float32(cutoff), least_d0) for errors in sides.directions(pae))


def lis(sides: Sides, pae: Floats, cutoff: float) -> float:
    """Kim et al. 2024: the mean of 1 - PAE / cutoff over the residue pairs with a PAE up to the cutoff."""
    from metaserver.geometry.interfaces.low_errors import mean_margin

    return sum(mean_margin(errors, np.float32(cutoff)) for errors in sides.directions(pae)) / 2


def weakest_link(pairs: NDArray[np.floating]) -> Doubles:
    """Of (..., C, C) symmetric values: the highest at which the pairs that reach it still join all chains.

    Blank pairs don't count, nor do chains that have no other. It is NaN if all are blank.
    """
    links = pairs.reshape(-1, *pairs.shape[-2:])
    rows, is_waiting = np.arange(len(links)), ~np.isnan(links).all(axis=1)
    weakest, strongest = np.full(len(links), nan), np.zeros(is_waiting.shape)
    chain = is_waiting.argmax(axis=1)
    for _ in range(links.shape[1] - 1):  # Prim's algorithm, on all at once
        is_waiting[rows, chain] = False
        strongest = np.fmax(strongest, links[rows, chain])
        chain = np.where(is_waiting, strongest, -np.inf).argmax(axis=1)
        weakest = np.fmin(weakest, np.where(is_waiting[rows, chain], strongest[rows, chain], nan))
    return weakest.reshape(pairs.shape[:-2])


def _as_slice(residues: Indexes) -> slice | Indexes:
    """Where there is no gap, since a slice copies nothing."""
    return slice(residues[0], residues[-1] + 1) if residues[-1] - residues[0] < len(residues) else residues
