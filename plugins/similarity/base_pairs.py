"""How far two models of a nucleic acid agree on its base pairs."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from metaserver.hookspecs import Floats, Measure, PairBatch, Similarity

_measure = partial(Measure, nucleic_only=True, may_be_blank=True)


class NetworkFidelity(Similarity):
    """The interaction network fidelity of base pairs, from 0 to 1; blank where neither model has one.

    It is the number of pairs that both have, over the geometric mean of the numbers that each has.
    Against a native, only pairs between the native's residues count. Stacking is left out, and a pair's
    edges are not told apart, so this is not RNA-Puzzles' INF_all.
    """

    name = "inf"
    needs = frozenset({"atoms"})
    measures = (
        _measure("inf", "Interaction network fidelity: agreement on all base pairs"),
        _measure("inf-wc", "Agreement on Watson-Crick and wobble base pairs"),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        from metaserver.geometry.base_pairs import find_base_pairs, network_fidelity

        target, axis = batch.target, batch.target.atoms
        bases = np.where(target.is_nucleotide, list(target.sequence), "")
        found = find_base_pairs(batch.atoms, axis.names, axis.residues, bases)
        has_one, has_other = (~np.isnan(batch.ca[:, residues, 0]) for residues in found.residues.T)
        is_resolved = has_one & has_other if batch.against_native else None
        return {
            name: network_fidelity(is_paired, batch.first, batch.second, is_resolved)
            for name, is_paired in (("inf", found.is_paired), ("inf-wc", found.is_canonical))
        }


SIMILARITIES = [NetworkFidelity()]
