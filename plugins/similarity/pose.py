"""Pose similarity: DockQ as the Cα and Cβ atoms tell it, at the weakest link of an assembly."""

from collections.abc import Mapping, Sequence

import numpy as np

from metaserver.geometry.interfaces.confidence import weakest_link
from metaserver.hookspecs import Floats, Measure, PairBatch, Similarity

from .interfaces import chain_pairs, over_directions

# In Å, for a contact and for the interface. They take in about the residues that DockQ's do on all atoms.
PROTEIN_CUTOFFS = 8.0, 12.0
NUCLEIC_CUTOFFS = 12.0, 16.0  # a nucleotide has only its C3', which lies further from its partners


class Pose(Similarity):
    """It needs no side chains, so all pairs of a large pool are cheap."""

    name = "pose"
    reads_interface = True
    measures = (
        Measure(
            name,
            "DockQ on Cα and Cβ, of the weakest interface that holds the assembly together",
            complexes_only=True,
            may_be_blank=True,
            per_chain_pair=True,
        ),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        if batch.target.interface:
            return {self.name: _dockq(batch, [batch.target.interface])[:, 0]}
        chains, values = len(batch.target.chains), self.per_chain_pair(batch, self.name)
        links = np.full((len(values), chains, chains), np.nan, np.float32)
        one, other = np.triu_indices(chains, 1)
        # A chain that touches nothing is loose in a model, but in a native it was just not seen.
        links[:, one, other] = links[:, other, one] = (
            values if batch.against_native else np.nan_to_num(values)
        )
        return {self.name: weakest_link(links).astype(np.float32)}

    def per_chain_pair(self, batch: PairBatch, measure: str) -> Floats:
        return _dockq(batch, chain_pairs(batch))


def _dockq(batch: PairBatch, interfaces: Sequence[tuple[Sequence[int], Sequence[int]]]) -> Floats:
    from metaserver.geometry.interfaces.dockq import dockq

    target = batch.target
    scores = dockq(
        np.concatenate([batch.ca, batch.cb], axis=2).reshape(len(batch.ca), -1, 3),
        np.tile(["CA", "CB"], target.length),
        2 * np.arange(target.length + 1),
        target.chain_starts,
        batch.second,
        batch.first,
        interfaces,
        cutoffs=NUCLEIC_CUTOFFS if target.has_nucleic_acid else PROTEIN_CUTOFFS,
        both_ways=not batch.against_native,
        with_parts=False,
    )
    return over_directions("dockq", scores.dockq.reshape(-1, len(batch.first), len(interfaces)))


SIMILARITIES = [Pose()]
