"""Puts the evidence together: consensus, confidence, geometry and track records."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from metaserver.hookspecs import Consensus, Evidence, Parameters, SimilarityName, Target, Verdict

from .confidence import blend_with_confidence, core_residues, mean_plddt
from .notes import explain
from .references import Doubles, References

GDT_TS, GDT_HA = "gdt-ts", "gdt-ha"
LONG_TAILS = 0.25  # of the target; from here on, `tail_similarity` alone compares folds
CLOSE_FROM, CLOSE_AT = 0.8, 0.9  # of a pool's mean consensus; from here on `close_similarity` alone orders it
LEAST_FIRST_PASS = 0.01  # so that no reference's weight is zero
RECORD_ON_WEIGHT = 10  # a server that is usually 0.07 further from the best model has half the weight
# How much of a server's usual gap its models lose. In a large pool, consensus reflects most of it already.
RECORD_IN_LARGE_POOL, RECORD_IN_SMALL_POOL = 0.15, 1.0


class WeightedParameters(Parameters):
    similarity: SimilarityName = Field(GDT_TS, description="How pairs of models are compared.")
    tail_similarity: SimilarityName = Field(
        "lddt", description="Takes over where long disordered tails would sway a superposition."
    )
    close_similarity: SimilarityName = Field(
        GDT_HA, description="Tells apart the models of a complex where they all nearly agree."
    )
    sharpness: float = Field(
        4, ge=0, le=16, description="A reference's weight grows as this power of its own consensus."
    )
    confidence: float = Field(
        0.5, ge=0, le=1, description="The most that self-reported confidence can count for."
    )
    interface: float = Field(
        0.5, ge=0, le=1, description="A complex's score has this power of its probability of being right."
    )


class Weighted(Consensus):
    name = "weighted"
    description = "Consensus with one vote per source, plus confidence, track records and sure interfaces."
    parameters = WeightedParameters
    version = "2"
    reads_assembly = True

    def similarities(self, parameters: WeightedParameters, target: Target) -> Sequence[str]:
        close = [parameters.close_similarity] if _has_close_similarity(parameters, target) else []
        return [parameters.similarity, parameters.tail_similarity, *close]

    def qualities(self, parameters: WeightedParameters, target: Target) -> Sequence[str]:
        return ["geometry"]

    def score(self, evidence: Evidence, parameters: WeightedParameters) -> Verdict:
        references = References(evidence)
        core = core_residues(evidence, references)
        tails = min(1.0, float(1 - core.mean()) / LONG_TAILS)
        geometry_factor = evidence.quality["geometry"] * _share_of_chains(evidence)
        gaps = _gaps_to_best_record(evidence, references)

        def mean_similarity(similarity: str, weights: Doubles) -> Doubles:
            return references.mean_similarity(evidence.similarity[similarity], weights)

        def on_fold(weights: Doubles) -> Doubles:
            whole = mean_similarity(parameters.similarity, weights)
            if not tails:
                return whole
            return _mix(whole, mean_similarity(parameters.tail_similarity, weights), tails)

        first_pass = on_fold(references.family_weights)
        sharpened = np.maximum(first_pass * geometry_factor, LEAST_FIRST_PASS) ** parameters.sharpness
        weights = references.family_weights * (sharpened * np.exp(-RECORD_ON_WEIGHT * gaps))[references.rows]

        consensus = on_fold(weights)
        closeness = (references.mean(consensus) - CLOSE_FROM) / (CLOSE_AT - CLOSE_FROM)
        if closeness > 0 and _has_close_similarity(parameters, evidence.target):
            finer = _with_mean_of(
                mean_similarity(parameters.close_similarity, weights), consensus, references
            )
            consensus = _mix(consensus, finer, min(closeness, 1))
        blend = blend_with_confidence(
            consensus,
            mean_plddt(evidence, core),
            evidence.similarity[parameters.similarity],
            references,
            parameters.confidence,
        )

        record_share = _mix(RECORD_IN_LARGE_POOL, RECORD_IN_SMALL_POOL, references.small_pool_factor)
        record_factor = np.exp(-record_share * gaps)
        fold = (blend.estimate * geometry_factor * record_factor).clip(0, 1)
        factors = {"a sounder structure": geometry_factor, "a better track record": record_factor}
        scores = fold
        if evidence.assembly:
            factors["surer interfaces"] = np.asarray(evidence.assembly.probability**parameters.interface)
            scores = fold * factors["surer interfaces"]
            weights = weights * factors["surer interfaces"][references.rows]
        notes = explain(evidence, references, scores, blend, factors)
        # Track records order a pool. They say nothing of how good it is as a whole.
        return Verdict(scores, weights / weights.max(), notes, fold / references.mean(record_factor))


def _has_close_similarity(parameters: WeightedParameters, target: Target) -> bool:
    """Single chains gain too little to be worth a third matrix, and GDT_HA refines no measure but GDT_TS."""
    return target.is_complex and (parameters.similarity == GDT_TS or parameters.close_similarity != GDT_HA)


def _with_mean_of(values: Doubles, others: Doubles, references: References) -> Doubles:
    """The values in their own order, but as far short of 1 on average as the others."""
    shortfall = 1 - references.mean(values)
    return (
        (1 - (1 - values) * (1 - references.mean(others)) / shortfall).clip(0, 1) if shortfall > 0 else others
    )


def _mix(first: Doubles | float, second: Doubles | float, share_of_second: float) -> Doubles:
    return np.add((1 - share_of_second) * first, share_of_second * second)


def _share_of_chains(evidence: Evidence) -> Doubles:
    """A small chain is few residues, but a complex without it is another complex."""
    has_chain = np.logical_or.reduceat(evidence.present, evidence.target.chain_starts[:-1], axis=1)
    return np.asarray(has_chain.mean(axis=1))


def _gaps_to_best_record(evidence: Evidence, references: References) -> Doubles:
    """(N,) how far each model's server usually trails the best one here. Unknown is average."""
    gaps = np.array([evidence.track_records.get(server, np.nan) for server in evidence.servers.tolist()])
    average = references.mean(gaps)
    if np.isnan(average):
        return np.zeros(len(gaps))
    gaps[np.isnan(gaps)] = average
    return np.asarray(gaps - gaps[evidence.references].min()).clip(0, 1)
