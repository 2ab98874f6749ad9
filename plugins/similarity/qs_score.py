"""QS-score: how alike the interfaces of two complexes are."""

from collections.abc import Mapping

import numpy as np

from metaserver.geometry.interfaces.confidence import chain_pair_cutoffs
from metaserver.hookspecs import Floats, Measure, PairBatch, Similarity


class QsScore(Similarity):
    """OpenStructure's QS-global (Bertoni et al. 2017), from 0 to 1; blank where neither has an interface."""

    name = "qs-score"
    reads_interface = True
    measures = (
        Measure(
            name,
            "The weighted share of contacts between chains that both models have",
            complexes_only=True,
            may_be_blank=True,
            per_residue=True,
            per_chain_pair=True,
        ),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        from metaserver.geometry.interfaces.qs_score import qs_scores, qs_scores_by_interface

        pairs = batch.ca, batch.cb, batch.first, batch.second, batch.target.chain_starts
        if interface := batch.target.interface:
            return {self.name: qs_scores_by_interface(*pairs, [interface])[:, 0]}
        return {self.name: qs_scores(*pairs)}

    def per_chain_pair(self, batch: PairBatch, measure: str) -> Floats:
        from metaserver.geometry.interfaces.qs_score import qs_scores_by_chain_pair

        return qs_scores_by_chain_pair(
            batch.ca, batch.cb, batch.first, batch.second, batch.target.chain_starts
        )

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        """For each interface residue of the first model, 1 if it is one in the second, else 0."""
        from metaserver.geometry.interfaces.neighbours import interface_residues

        cutoffs = chain_pair_cutoffs(batch.target.nucleic_chains)
        at_interface = interface_residues(batch.cb, batch.target.chain_starts, cutoffs)
        return np.where(at_interface[batch.first], at_interface[batch.second], np.float32(np.nan))


SIMILARITIES = [QsScore()]
