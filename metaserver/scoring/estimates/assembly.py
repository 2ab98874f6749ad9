"""From pose agreement and predictors' own scores to the probability that an interface is right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.contract.sample import CELLS_AT_ONCE
from metaserver.geometry.arrays import Doubles
from metaserver.geometry.interfaces.confidence import weakest_link
from metaserver.hookspecs import AssemblyEstimates, Evidence, Floats, Indexes, Sample, Target
from metaserver.scoring.calibration.estimators import Estimators, logistic
from metaserver.scoring.estimates.pose_votes import Jury, PoseVotes

if TYPE_CHECKING:
    from metaserver.scoring.method_spec import MethodSpec

POSE, IPTM, IPSAE, INTERFACE_PLDDT = "pose", "iptm", "ipsae", "interface-plddt"
AGREEMENT, CONFIDENCE, PLDDT = "agreement", "confidence", "plddt"
# Agreement on all atoms, and ipSAE or pLDDT as a term beside ipTM, gained nothing in cross-validation.
# What may be known of an interface. Each has its own curves, and the first that a model has all of is used.
TERMS = ((AGREEMENT, CONFIDENCE), (AGREEMENT, PLDDT), (AGREEMENT,), (CONFIDENCE,), (PLDDT,), ())
FEW_SOURCES = 4  # the most in any pool that the curves were fitted on
MOST_FROM_SAMPLES = log(6)  # in log-odds, on top of what a model's confidence says
DOUBTERS_BELOW = 3  # references that are this many times less likely than a model begin to lose their say
SAME_POSE = 0.3  # a model this similar to a right one is as likely to be right as not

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


def estimate_before(jury: Jury, terms: Terms, estimators: Estimators) -> Estimated:
    """The curves, kept within what such a jury can show. The terms' first axis is the jury's."""
    found, alone = estimate(terms, estimators), estimate_alone(terms, estimators)
    own_share, others = (np.expand_dims(each, tuple(range(1, found.known.ndim))) for each in jury[:2])
    has_confidence = ~np.isnan(terms[CONFIDENCE])

    # With an ipTM or ipSAE, the estimate moves back towards what that says alone. Samples that agree may
    # share an error, and references that doubt their own pose are poor witnesses against a sure one.
    start, end = (_log_odds(each.probability) for each in (found, alone))
    by_samples = own_share * (1 - MOST_FROM_SAMPLES / np.maximum(start - end, MOST_FROM_SAMPLES))
    by_doubters = np.fmax(1 - DOUBTERS_BELOW * others / logistic(end), 0)
    back = has_confidence * np.where(start > end, by_samples, by_doubters)
    probability = logistic(start + back * (end - start))
    dockq = found.dockq + back * (alone.dockq - found.dockq)

    # Without them, one source keeps half of what it claims above 0.5: never enough for "probably right".
    # That costs a little on the test data, but a wrong pose can have a high pLDDT, of an unknown scale.
    kept = 1 - own_share * ~has_confidence * (1 - 0.5 / np.maximum(probability, 0.5)) / 2
    probability, dockq = kept * probability, kept * dockq

    # Among many sources, own scores are on too many scales, and agreement decides.
    if (share := FEW_SOURCES / jury.sources) < 1:
        plain = estimate({AGREEMENT: terms[AGREEMENT]}, estimators)
        probability = share * probability + (1 - share) * plain.probability
        dockq = share * dockq + (1 - share) * plain.dockq
    return Estimated(probability, dockq, found.known)


def estimate_alone(terms: Terms, estimators: Estimators) -> Estimated:
    """From models' own scores."""
    return estimate({name: terms[name] for name in (CONFIDENCE, PLDDT)}, estimators)


def _log_odds(probabilities: Doubles) -> Doubles:
    inside = probabilities.clip(1e-9, 1 - 1e-9)
    return np.asarray(np.log(inside / (1 - inside)))


@dataclass(frozen=True)
class AssemblyEvidence:
    """What is known of the weakest link of each of N models."""

    pose: Floats  # (N, R)
    references: Indexes
    sources: NDArray[np.str_]
    predictors: Sequence[str]
    own_scores: Terms  # ipTM, ipSAE and interface pLDDT, from 0 to 1
    sample: Sample | None = None  # which the columns of `pose` then are

    @classmethod
    def of(cls, evidence: Evidence) -> AssemblyEvidence:
        pairs = own_scores_by_chain_pair(evidence)
        own = {name: of_assembly(values, evidence.target) for name, values in pairs.items()}
        return cls(
            evidence.similarity[POSE],
            evidence.references,
            evidence.families,
            evidence.predictors,
            own,
            evidence.sample,
        )

    def estimates(self, estimators: Estimators) -> AssemblyEstimates:
        terms = self.terms(estimators)
        alone = estimate_alone(terms, estimators)
        votes = PoseVotes(self.sources, self.references, alone.probability)
        found = estimate_before(votes.jury(np.arange(len(self.pose))), terms, estimators)
        found = self._capped_by_supporters(found, terms, votes, estimators)
        probability, dockq = self._shared_within_poses(found)
        return AssemblyEstimates(
            np.maximum(found.probability, probability),
            np.maximum(found.dockq, dockq),
            terms[AGREEMENT] ** 2,
            np.array([key_of(names) for names in TERMS])[found.known],
            np.where(np.isnan(terms[CONFIDENCE]), np.nan, alone.dockq),
            np.maximum(found.probability - probability, 0),
        )

    def terms(self, estimators: Estimators) -> dict[str, Doubles]:
        own = own_terms(self.own_scores, self.predictors, estimators)
        votes = PoseVotes(self.sources, self.references, estimate(own, estimators).probability)
        agreement = votes.agreement(np.arange(len(self.pose)), votes.sums(self.pose, self.sample))
        # A lone model's only pair is with itself, and scores 0 if its chains don't hold together.
        agreement[np.isnan(agreement) & (self.pose[:, :1] == 0).any(axis=1)] = 0
        return own | {AGREEMENT: agreement_term(agreement)}

    def _capped_by_supporters(
        self, found: Estimated, terms: Terms, votes: PoseVotes, estimators: Estimators
    ) -> Estimated:
        """Agreement lifts a model without ipTM no higher than the models with one that it agrees with.

        Otherwise a model would gain from losing its score file.
        """
        reports = ~np.isnan(terms[CONFIDENCE])
        if reports.all() or not reports[self.references].any():
            return found
        support = partial(votes.support, self.pose, self.sample)
        by_all, by_reporting = (np.maximum(support(each), 1e-12) for each in (np.ones(len(reports)), reports))
        share = ~reports * np.minimum(by_reporting / by_all, 1)
        unsupported = estimate({**terms, AGREEMENT: np.zeros(len(reports))}, estimators)
        probability, dockq = (
            own - share * np.maximum(own - np.maximum(support(reports * own) / by_reporting, least), 0)
            for own, least in zip(found[:2], unsupported[:2], strict=True)
        )
        return found._replace(probability=probability, dockq=dockq)

    def _shared_within_poses(self, found: Estimated) -> tuple[Doubles, Doubles]:
        """Models with one pose are right or wrong together, so each shares in the best support for it."""
        columns = self.sample.rows if self.sample else self.references
        votes = np.isin(columns, self.references)
        probabilities, dockqs = ((each[columns] * votes).astype(np.float32) for each in found[:2])
        probability, dockq = np.empty((2, len(self.pose)))
        for some in np.array_split(np.arange(len(self.pose)), 1 + self.pose.size // CELLS_AT_ONCE):
            pose = self.pose[some]
            is_same = np.square(np.square(pose))
            is_same /= is_same + SAME_POSE**4
            probability[some] = (is_same * probabilities).max(axis=1)
            dockq[some] = (is_same * np.minimum(pose, dockqs)).max(axis=1)
        return probability, dockq


def agreement_term(agreement: Doubles) -> Doubles:
    """The root, since the step from no agreement to a little says most about being right."""
    return np.sqrt(agreement)


def with_assembly(evidence: Evidence, spec: MethodSpec) -> Evidence:
    """The evidence with its `assembly` filled in, if the method reads that."""
    if evidence.assembly or not spec.reads_assembly:
        return evidence
    return replace(evidence, assembly=AssemblyEvidence.of(evidence).estimates(spec.context.estimators))
