"""Similarities that compare distances within each model, and so need no superposition."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from metaserver.hookspecs import Floats, Indexes, Measure, PairBatch, Similarity, Target

from .interfaces import chain_pairs, find_contacts, over_directions

# Atoms such as OD1 and OD2, and the residues in which they are equivalent. Only nucleotides have OP.
EQUIVALENT_ATOMS = {"OD": "D", "OE": "E", "NH": "R", "CG": "V", "CD": "LFY", "CE": "FY", "OP": "ACGTUNX"}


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
        kept = np.fmax(self._kept(batch, per_residue=False), 0)  # 0 without distances
        if batch.against_native:
            return {self.name: kept}
        coverage = _present(batch).mean(axis=1).astype(np.float32)
        one_way, other_way = np.split(kept * coverage[batch.directions()[0]], 2)
        return {self.name: (one_way + other_way) / 2}

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        """The same over each residue's own distances, without the factor for coverage."""
        kept = self._kept(batch, per_residue=True)
        if not batch.against_native:
            one_way, other_way = np.split(kept, 2)
            kept = (np.fmax(one_way, 0) + np.fmax(other_way, 0)) / 2
            kept[np.isnan(one_way) & np.isnan(other_way)] = np.nan
        present = _present(batch)
        kept[~present[batch.second]] = 0
        kept[~present[batch.first]] = np.nan
        return kept

    def _kept(self, batch: PairBatch, per_residue: bool) -> Floats:
        """For each of the batch's directions."""
        from metaserver.geometry.distances.lddt import lddt, lddt_per_residue

        both_ways = (lddt_per_residue if per_residue else lddt)(batch.ca, batch.second, batch.first)
        return both_ways[0] if batch.against_native else np.concatenate(both_ways)


class AtomLddt(Lddt):
    """The same on all heavy atoms but OXT, as OpenStructure has it."""

    name = "lddt-atoms"
    measures = (
        Measure(
            name,
            "lDDT on all heavy atoms, whichever way equivalent ones are named",
            per_residue=True,
            per_chain_pair=True,
        ),
    )
    needs = frozenset({"atoms"})

    def per_chain_pair(self, batch: PairBatch, measure: str) -> Floats:
        """The interface lDDT: of the distances between two chains alone, where the reference's touch."""
        from metaserver.geometry.distances.atom_lddt import atom_lddt

        target, (references, models), interfaces = batch.target, batch.directions(), chain_pairs(batch)
        chains = target.chain_of_row
        residues, (unique, equivalent) = target.atoms.residues, _counted_atoms(target)
        kept = np.full((len(models), len(interfaces)), np.nan, np.float32)
        for column, contacts in enumerate(find_contacts(batch, interfaces).by_interface()):
            if len(pairs := np.flatnonzero(np.isin(references, contacts.models))):
                is_in = np.isin(chains[residues], interfaces[column])
                counted = unique[is_in[unique]], equivalent[is_in[equivalent[:, 0]]]
                kept[pairs, column] = atom_lddt(
                    batch.atoms, residues, *counted, references[pairs], models[pairs], chains=chains
                )
        return over_directions(measure, kept.reshape(-1, len(batch.first), len(interfaces)))

    def _kept(self, batch: PairBatch, per_residue: bool) -> Floats:
        from metaserver.geometry.distances.atom_lddt import atom_lddt

        residues, counted = batch.target.atoms.residues, _counted_atoms(batch.target)
        return atom_lddt(batch.atoms, residues, *counted, *batch.directions(), per_residue)


def _counted_atoms(target: Target) -> tuple[Indexes, Indexes]:
    """The (U,) unique and the (E, 2) equivalent ones, on the target's axis of atoms."""
    axis = target.atoms
    letters = np.array(list(target.sequence))[axis.residues]
    found = []
    for stem, residues in EQUIVALENT_ATOMS.items():
        names = np.where(np.isin(letters, list(residues)), axis.names, "")
        found.append(np.column_stack([np.flatnonzero(names == stem + digit) for digit in "12"]))
    pairs = np.concatenate(found)
    return np.setdiff1d(np.flatnonzero(axis.names != "OXT"), pairs), pairs[pairs[:, 0].argsort()]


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


def _present(batch: PairBatch) -> NDArray[np.bool_]:
    return ~np.isnan(batch.ca[:, :, 0])


def _shared_counts(batch: PairBatch) -> Indexes:
    present = _present(batch)
    words = np.packbits(np.pad(present, [(0, 0), (0, -present.shape[1] % 64)]), axis=1).view(np.uint64)
    counts = np.zeros(len(batch.first), np.intp)
    for word in words.T:
        counts += np.bitwise_count(word[batch.first] & word[batch.second])
    return counts


SIMILARITIES = [Lddt(), AtomLddt(), QScore()]
