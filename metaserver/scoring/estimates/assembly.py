"""From pose agreement and predictors' own scores to the probability that an interface is right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles
from metaserver.geometry.interfaces.confidence import weakest_link
from metaserver.hookspecs import AssemblyEstimates, Evidence, Floats, Indexes, Target
from metaserver.scoring.calibration.estimators import Estimators

if TYPE_CHECKING:
    from metaserver.scoring.method_spec import MethodSpec

POSE, IPTM, IPSAE, INTERFACE_PLDDT = "pose", "iptm", "ipsae", "interface-plddt"
AGREEMENT, CONFIDENCE, PLDDT = "agreement", "confidence", "plddt"
# What may be known of an interface. Each has its own curves, and the first that a model has all of is used.
TERMS = ((AGREEMENT, CONFIDENCE), (AGREEMENT, PLDDT), (AGREEMENT,), (CONFIDENCE,), (PLDDT,), ())
FULL_VOTE = 5  # a source with fewer models has that much less weight, so that one stray file decides little
FEW_SOURCES = 4  # the most in any pool that the curves were fitted on
LEAST_WEIGHT = 0.001
CELLS_AT_ONCE = 250_000

Terms = Mapping[str, Doubles]


def key_of(terms: tuple[str, ...]) -> str:
    return " and ".join(terms) or "nothing"


def own_measures(target: Target) -> list[str]:
    """The quality measures that the estimates read. A dimer's ipTM is its interface's: it needs no PAE."""
    return [IPTM, INTERFACE_PLDDT, *([IPSAE] if len(target.chains) > 2 or target.interface else [])]


def is_between_proteins(target: Target, sides: tuple[tuple[int, ...], ...] | None = None) -> bool:
    """The curves are fitted on proteins, and say nothing of an interface with a nucleic acid."""
    chains = [chain for side in sides or target.interface or [range(len(target.chains))] for chain in side]
    return all(target.chains[chain].kind == "protein" for chain in chains)


def own_scores_by_chain_pair(evidence: Evidence) -> dict[str, Floats]:
    """(N, C, C) from 0 to 1 for each score."""
    pairs = evidence.quality_per_chain_pair
    # Chains that don't touch are no link, whatever their pLDDT.
    plddt = np.nan_to_num(pairs[INTERFACE_PLDDT] / np.float32(100))
    plddt[np.isnan(evidence.confidence).all(axis=1)] = np.nan
    unknown = np.full_like(pairs[IPTM], np.nan)
    return {IPTM: pairs[IPTM], IPSAE: pairs.get(IPSAE, unknown), PLDDT: plddt}


def of_assembly(by_chain_pair: Floats, target: Target) -> Doubles:
    """(N,) of the weakest link or, where the target names an interface, of the best pair across it."""
    if target.interface is None:
        return weakest_link(by_chain_pair)
    one, other = map(list, target.interface)
    return np.fmax.reduce(by_chain_pair[:, one][:, :, other], axis=(1, 2)).astype(float)


def own_terms(scores: Terms, predictors: Sequence[str], estimators: Estimators) -> dict[str, Doubles]:
    """The confidence is ipTM, or else ipSAE, as log-odds on one scale for all predictors."""
    iptm, ipsae = (estimators.own_scores[name].log_odds(scores) for name in (IPTM, IPSAE))
    offsets = [estimators.predictor_offsets.get(predictor.lower(), 0) for predictor in predictors]
    confidence = (np.where(np.isnan(iptm), ipsae, iptm).T + offsets).T
    return {CONFIDENCE: confidence, PLDDT: np.asarray(scores[PLDDT], float)}


class Estimated(NamedTuple):
    probability: Doubles
    dockq: Doubles
    known: Indexes  # which of `TERMS` they rest on


def estimate(terms: Terms, estimators: Estimators) -> Estimated:
    """The terms have one shape, and are NaN where they are unknown."""
    shape = next(iter(terms.values())).shape
    found = Estimated(np.zeros(shape), np.zeros(shape), np.full(shape, -1))
    for index, names in enumerate(TERMS):
        if not (terms.keys() >= set(names) and key_of(names) in estimators.interfaces):
            continue
        cells = np.logical_and.reduce([found.known < 0, *(~np.isnan(terms[name]) for name in names)])
        curves, known = estimators.interfaces[key_of(names)], {name: terms[name][cells] for name in names}
        found.probability[cells] = curves.probability.at(known)
        found.dockq[cells], found.known[cells] = curves.dockq.curve.at(known), index
    return found


def estimate_among(sources: NDArray[np.str_], terms: Terms, estimators: Estimators) -> Estimated:
    """`sources` are the references'. Among many, own scores are on too many scales, and agreement decides."""
    found, share = estimate(terms, estimators), FEW_SOURCES / len(set(sources))
    if share >= 1:
        return found
    plain = estimate({AGREEMENT: terms[AGREEMENT]}, estimators)
    return found._replace(
        probability=share * found.probability + (1 - share) * plain.probability,
        dockq=share * found.dockq + (1 - share) * plain.dockq,
    )


class Votes:
    """How much each reference's pose counts for each model.

    A reference weighs as much as its own scores make it likely to be right, shared with the rest of its
    source. Other sources come first. A model's fellow samples fill in only for the weight that those lack
    beside its own source's, and their agreement is squared, since samples of one run agree more readily.
    """

    def __init__(
        self, sources: NDArray[np.str_], references: Indexes, own: Terms, estimators: Estimators
    ) -> None:
        own_probabilities = np.maximum(estimate(own, estimators).probability, LEAST_WEIGHT)
        self._codes, self._references = np.unique(sources, return_inverse=True)[1], references
        voters = self._codes[references]
        self._weights = own_probabilities[references] / np.maximum(np.bincount(voters)[voters], FULL_VOTE)
        self._own = np.bincount(voters, self._weights, self._codes.max() + 1)[self._codes]
        self._others = (self._weights.sum() - self._own).round(12)
        self._samples = self._own.copy()
        self._samples[references] = (self._own[references] - self._weights).round(12)

    def weights(self, rows: Indexes, columns: Indexes) -> Doubles:
        """(2, ...) of the references in `columns` for the models in `rows`: as others, and as samples."""
        references = self._references[columns]
        is_other = self._codes[rows] != self._codes[references]
        return np.array([is_other, ~is_other & (rows != references)]) * self._weights[columns]

    def agreement(self, rows: Indexes, sums: Doubles) -> Doubles:
        """From (2, rows, ...) sums of pose similarity by those weights. NaN for a model that is alone."""
        others, samples, (from_others, from_samples) = (
            self._others[rows],
            self._samples[rows],
            sums.swapaxes(1, -1),
        )
        lacking = np.maximum(self._own[rows] - others, 0) * (samples > 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            filled = lacking * np.nan_to_num(from_samples / samples) ** 2
            return np.asarray((from_others + filled) / (others + lacking)).swapaxes(0, -1)


@dataclass(frozen=True)
class AssemblyEvidence:
    """What is known of the weakest link of each of N models."""

    pose: Floats  # (N, R)
    references: Indexes
    sources: NDArray[np.str_]
    predictors: Sequence[str]
    own_scores: Terms  # ipTM, ipSAE and interface pLDDT, from 0 to 1

    @classmethod
    def of(cls, evidence: Evidence) -> AssemblyEvidence:
        pairs = own_scores_by_chain_pair(evidence)
        own = {name: of_assembly(values, evidence.target) for name, values in pairs.items()}
        return cls(
            evidence.similarity[POSE], evidence.references, evidence.families, evidence.predictors, own
        )

    def terms(self, estimators: Estimators) -> dict[str, Doubles]:
        own = own_terms(self.own_scores, self.predictors, estimators)
        votes = Votes(self.sources, self.references, own, estimators)
        rows, columns = np.arange(len(self.pose)), np.arange(len(self.references))
        sums = [
            np.einsum("kmr,mr->km", votes.weights(some[:, None], columns), self.pose[some])
            for some in np.array_split(rows, 1 + self.pose.size // CELLS_AT_ONCE)
        ]
        agreement = votes.agreement(rows, np.hstack(sums))
        # A lone model's only pair is with itself, and scores 0 if its chains don't hold together.
        agreement[np.isnan(agreement) & (self.pose[:, :1] == 0).any(axis=1)] = 0
        return own | {AGREEMENT: agreement_term(agreement)}


def agreement_term(agreement: Doubles) -> Doubles:
    """The root, since the step from no agreement to a little says most about being right."""
    return np.sqrt(agreement)


def with_assembly(evidence: Evidence, spec: MethodSpec) -> Evidence:
    """The evidence with its `assembly` filled in, if the method reads that."""
    if not spec.reads_assembly:
        return evidence
    estimators = spec.context.estimators
    terms = AssemblyEvidence.of(evidence).terms(estimators)
    found = estimate_among(evidence.families[evidence.references], terms, estimators)
    basis = np.array([key_of(names) for names in TERMS])[found.known]
    return replace(
        evidence, assembly=AssemblyEstimates(found.probability, found.dockq, terms[AGREEMENT] ** 2, basis)
    )
