"""Similarities that compare distances within each model, and so need no superposition."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from metaserver.hookspecs import Floats, Indexes, Measure, PairBatch, Similarity


class Lddt(Similarity):
    """The local distance difference test on Cα atoms (Mariani et al. 2013), from 0 to 1.

    It is the share of a reference's distances under 15 Å, within and between chains, that the other model
    keeps within 0.5, 1, 2 and 4 Å. A distance that the other model lacks is lost.

    A native is the only reference. Two models are the reference in turn, and the results are averaged,
    each first multiplied by its reference's coverage of the target. A fragment would otherwise earn half
    marks against anything that keeps its few distances. Full models are unaffected.
    """

    name = "lddt"
    measures = (
        Measure("lddt", "Share of Cα distances under 15 Å kept within 0.5, 1, 2 and 4 Å", per_residue=True),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        from metaserver.geometry.distances.lddt import lddt

        references, subjects = _directions(batch)
        kept = np.fmax(lddt(batch.ca, references, subjects), 0)  # 0 for a reference without contacts
        if batch.against_native:
            return {self.name: kept}
        coverage = _present(batch).mean(axis=1).astype(np.float32)
        one_way, other_way = np.split(kept * coverage[references], 2)
        return {self.name: (one_way + other_way) / 2}

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        """The same over each residue's own distances, without the factor for coverage."""
        from metaserver.geometry.distances.lddt import lddt_per_residue

        kept = lddt_per_residue(batch.ca, *_directions(batch))
        if not batch.against_native:
            one_way, other_way = np.split(kept, 2)
            kept = (np.fmax(one_way, 0) + np.fmax(other_way, 0)) / 2
            kept[np.isnan(one_way) & np.isnan(other_way)] = np.nan
        present = _present(batch)
        kept[~present[batch.second]] = 0
        kept[~present[batch.first]] = np.nan
        return kept


class QScore(Similarity):
    """The mean of exp(-(d - d')²) over all pairs of shared Cα atoms, d in Å, from 0 to 1.

    The mean is multiplied by the share of the target, or of the native, that both models cover.
    """

    name = "q-score"
    measures = (Measure("q-score", "Mean of exp(-(d - d')²) over all Cα distances, scaled by coverage"),)

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        from metaserver.geometry.distances.q_score import q_sums

        shared = _shared_counts(batch)
        means = q_sums(batch.ca, batch.first, batch.second) / np.maximum(shared * (shared - 1) / 2, 1)
        return {self.name: (means * shared / np.maximum(batch.normalising_lengths(), 1)).astype(np.float32)}


def _directions(batch: PairBatch) -> tuple[Indexes, Indexes]:
    """References and subjects: each pair once against a native, otherwise there and back."""
    if batch.against_native:
        return batch.second, batch.first
    return np.concatenate([batch.second, batch.first]), np.concatenate([batch.first, batch.second])


def _present(batch: PairBatch) -> NDArray[np.bool_]:
    return ~np.isnan(batch.ca[:, :, 0])


def _shared_counts(batch: PairBatch) -> Indexes:
    present = _present(batch)
    words = np.packbits(np.pad(present, [(0, 0), (0, -present.shape[1] % 64)]), axis=1).view(np.uint64)
    counts = np.zeros(len(batch.first), np.intp)
    for word in words.T:
        counts += np.bitwise_count(word[batch.first] & word[batch.second])
    return counts


SIMILARITIES = [Lddt(), QScore()]
