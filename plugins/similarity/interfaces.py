"""Similarities of the interfaces between chains, on heavy atoms. docs/methods.md defines them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from metaserver.hookspecs import Floats, Measure, PairBatch, Similarity

# Geometry loads Numba, so it is imported only to score.
if TYPE_CHECKING:
    from metaserver.geometry.interfaces.contacts import Interface, ResiduePairs

_measure = partial(Measure, complexes_only=True, may_be_blank=True, per_chain_pair=True)


def _rmsd(name: str, description: str, scale: float) -> Measure:
    """As a similarity, it is its own term in DockQ."""
    return _measure(
        name,
        description,
        high=inf,
        higher_is_better=False,
        to_similarity=lambda rmsd, _: 1 / (1 + (rmsd / scale) ** 2),
    )


class InterfaceSimilarity(Similarity):
    needs = frozenset({"atoms"})
    reads_interface = True

    @abstractmethod
    def per_interface(self, batch: PairBatch, measure: str, interfaces: Sequence[Interface]) -> Floats:
        """(P, interfaces), where each side of an interface is a group of chains that counts as one body."""

    def per_chain_pair(self, batch: PairBatch, measure: str) -> Floats:
        return self.per_interface(batch, measure, chain_pairs(batch))


class Dockq(InterfaceSimilarity):
    """DockQ and its parts (Basu and Wallner 2016), as the mean over the reference's interfaces.

    A native is the only reference. Two models are the reference in turn, and the results are averaged.
    The CAPRI class is the lowest of them instead.
    """

    name = "dockq"
    measures = (
        _measure("dockq", "DockQ, as the mean over interfaces"),
        _measure("fnat", "Share of the reference's contacts between chains that the model has"),
        _rmsd("irmsd", "Backbone RMSD of the interface in Å", 1.5),
        _rmsd("lrmsd", "Backbone RMSD of the smaller side in Å, once the larger is superposed", 8.5),
        _measure(
            "capri-class",
            "CAPRI class of the worst interface: 0 incorrect, 1 acceptable, 2 medium, 3 high",
            high=3,
            to_similarity=lambda classes, _: classes / np.float32(3),
        ),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        interfaces = [batch.target.interface] if batch.target.interface else chain_pairs(batch)
        return {
            name: over_directions(name, _combined(name, values, axis=2))
            for name, values in self._directed(batch, interfaces).items()
        }

    def per_interface(self, batch: PairBatch, measure: str, interfaces: Sequence[Interface]) -> Floats:
        return over_directions(measure, self._directed(batch, interfaces)[measure])

    def _directed(self, batch: PairBatch, interfaces: Sequence[Interface]) -> dict[str, Floats]:
        """(directions, P, interfaces) for each measure."""
        from metaserver.geometry.interfaces.dockq import dockq

        axis = batch.target.atoms
        shape = 1 if batch.against_native else 2, len(batch.first), len(interfaces)
        # Between models, the order of chains in a file has no say.
        order = batch.chain_order if batch.against_native else None
        layout, pairs = (axis.names, axis.starts, batch.target.chain_starts), (batch.second, batch.first)
        scores = dockq(batch.atoms, *layout, *pairs, interfaces, order, both_ways=not batch.against_native)
        return {
            measure.name: _unless_trace(part.reshape(shape), batch)
            for measure, part in zip(self.measures, scores, strict=True)
        }


def over_directions(measure: str, values: Floats) -> Floats:
    """A model that lacks the other's interface earns nothing as the reference. An RMSD has no such value."""
    if measure not in ("irmsd", "lrmsd"):
        values = np.where(np.isnan(values).all(axis=0), values, np.fmax(values, 0))
    return _combined(measure, values, axis=0)


def _combined(measure: str, values: Floats, axis: int) -> Floats:
    """Of those that are not blank."""
    if measure == "capri-class":
        return np.fmin.reduce(values, axis)
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / (~np.isnan(values)).sum(axis, dtype=np.float32)


class ContactScores(InterfaceSimilarity):
    """CASP's ICS and IPS, as OpenStructure computes them. All interfaces count together."""

    name = "contacts"
    measures = (
        _measure(
            "ics",
            "Interface contact similarity: the F1 score of the contacts between chains",
            per_residue=True,
        ),
        _measure(
            "ips", "Interface patch similarity: the Jaccard index of the interface residues", per_residue=True
        ),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        contacts = _ranked_contacts(batch)
        return {measure.name: _contact_score(measure.name, contacts, batch) for measure in self.measures}

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        from metaserver.geometry.interfaces.contacts import ics_per_residue, ips_per_residue

        score = {"ics": ics_per_residue, "ips": ips_per_residue}[measure]
        values = score(_ranked_contacts(batch), batch.first, batch.second)
        values[np.isnan(batch.ca[batch.first, :, 0])] = np.nan
        return values

    def per_interface(self, batch: PairBatch, measure: str, interfaces: Sequence[Interface]) -> Floats:
        parts = find_contacts(batch, interfaces).by_interface()
        return np.column_stack([_contact_score(measure, contacts, batch) for contacts in parts])


def find_contacts(batch: PairBatch, interfaces: Sequence[Interface] | None) -> ResiduePairs:
    from metaserver.geometry.interfaces.contacts import ResiduePairs

    target = batch.target
    return ResiduePairs.find(batch.atoms, target.atoms.starts, target.chain_starts, interfaces=interfaces)


def _ranked_contacts(batch: PairBatch) -> ResiduePairs:
    """All of them, unless the target is ranked on one interface."""
    return find_contacts(batch, [batch.target.interface] if batch.target.interface else None)


def _contact_score(measure: str, contacts: ResiduePairs, batch: PairBatch) -> Floats:
    from metaserver.geometry.interfaces.contacts import ics, ips

    return _unless_trace(
        {"ics": ics, "ips": ips}[measure](contacts, batch.first, batch.second)[:, None], batch
    )[:, 0]


def _unless_trace(values: Floats, batch: PairBatch) -> Floats:
    """Of (..., P, K). Cα atoms alone are never in contact, so a perfect trace would pass for a poor model."""
    atoms, residues = (np.count_nonzero(~np.isnan(each[:, :, 0]), axis=1) for each in (batch.atoms, batch.ca))
    is_trace = atoms <= residues
    return np.where((is_trace[batch.first] | is_trace[batch.second])[:, None], np.float32("nan"), values)


def chain_pairs(batch: PairBatch) -> list[Interface]:
    return [([one], [other]) for one, other in combinations(range(len(batch.target.chains)), 2)]


SIMILARITIES = [Dockq(), ContactScores()]
