"""Estimates of a complex's interfaces from one model's pLDDT and PAE."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from metaserver.geometry.interfaces import confidence
from metaserver.geometry.interfaces.confidence import ModelContacts, Sides
from metaserver.hookspecs import Measure, Measurement, Model, Parameters, Quality, Target

Chains = tuple[NonNegativeInt, ...]

_measure = partial(Measure, complexes_only=True, may_be_blank=True, per_chain_pair=True)


class ContactParameters(Parameters):
    contact: float = Field(
        confidence.CB_CUTOFF, gt=0, le=20, description="Residues are in contact up to this many Å between Cβ."
    )
    sides: tuple[Chains, Chains] | None = Field(
        None, description="Two groups of chains, counted from 0. A model's value is then their interface's."
    )

    @model_validator(mode="after")
    def _sides_are_apart(self) -> Self:
        if self.sides and (not all(self.sides) or set(self.sides[0]) & set(self.sides[1])):
            raise ValueError("each side needs a chain, and no chain can be on both")
        return self


class PaeParameters(ContactParameters):
    # The ipsae program takes 15 Å for PDB files. One cutoff for all keeps predictors comparable.
    ipsae_cutoff: float = Field(10, gt=0, description="ipSAE counts the pairs with a PAE below this, in Å.")
    lis_cutoff: float = Field(12, gt=0, description="LIS counts the pairs with a PAE up to this, in Å.")


class InterfacePlddt(Quality):
    """Scores of the residues in contact, from their pLDDT."""

    name = "interface-plddt"
    parameters = ContactParameters
    measures = (
        _measure("pdockq", "pDockQ: DockQ as estimated from the interface's size and pLDDT"),
        _measure("interface-plddt", "Mean pLDDT of the residues in contact with another chain", high=100),
    )

    def judge(self, model: Model, target: Target, parameters: ContactParameters) -> dict[str, Measurement]:
        if (plddt := model.confidence) is None:
            return {}
        scores = {"pdockq": confidence.pdockq, "interface-plddt": confidence.interface_plddt}
        return _measurements(model, parameters, {name: partial(scores[name], plddt=plddt) for name in scores})


class PaeScores(Quality):
    """Scores of each interface from the predicted aligned error, which is read once for them all."""

    name = "pae"
    needs = frozenset({"pae"})
    parameters = PaeParameters
    measures = (
        _measure("ipsae", "ipSAE: ipTM over the pairs of residues with a low PAE"),
        _measure("pdockq2", "pDockQ2: DockQ as estimated from the interface's PAE and pLDDT"),
        _measure("lis", "Local interaction score: how far below 12 Å the low PAE between chains lies"),
    )

    def judge(self, model: Model, target: Target, parameters: PaeParameters) -> dict[str, Measurement]:
        if (pae := model.pae) is None:
            return {}
        scores = {
            "ipsae": partial(confidence.ipsae, pae=pae, cutoff=parameters.ipsae_cutoff),
            "lis": partial(confidence.lis, pae=pae, cutoff=parameters.lis_cutoff),
        }
        if model.confidence is not None:
            scores["pdockq2"] = partial(confidence.pdockq2, plddt=model.confidence, pae=pae)
        return _measurements(model, parameters, scores)


def _measurements(
    model: Model, parameters: ContactParameters, scores: Mapping[str, Callable[[Sides], float]]
) -> dict[str, Measurement]:
    count = len(model.target.chains)
    if parameters.sides and max(map(max, parameters.sides)) >= count:
        raise ValueError(f"sides: the target's chains count from 0 to {count - 1}")
    target = model.target
    contacts = ModelContacts(model.cb, target.chain_starts, target.nucleic_chains, parameters.contact)

    def values(chains: tuple[Chains, Chains]) -> list[float]:
        sides = contacts.between(*chains)
        return [score(sides) if len(sides.one) and len(sides.other) else np.nan for score in scores.values()]

    pairs = np.full((len(scores), count, count), np.nan, np.float32)
    for one, other in combinations(range(count), 2):
        pairs[:, one, other] = pairs[:, other, one] = values(((one,), (other,)))
    whole = values(parameters.sides) if parameters.sides else confidence.weakest_link(pairs).tolist()
    return {
        name: Measurement(value, per_chain_pair=own)
        for name, value, own in zip(scores, whole, pairs, strict=True)
    }
