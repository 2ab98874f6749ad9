"""Puts the evidence together: consensus, confidence, geometry and track records."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from metaserver.hookspecs import Consensus, Evidence, Parameters, SimilarityName, Target, Verdict

from .confidence import above_own_source, blend_with_confidence, core_residues, mean_plddt
from .notes import explain
from .poses import pose_factor
from .references import Doubles, References

GDT_TS, S_SCORE, TM_SCORE, POSE = "gdt-ts", "s-score", "tm-score", "pose"
LONG_TAILS = 0.25  # of the target; from here on, `tail_similarity` alone compares folds
NOTABLE_TAILS = 0.1  # of LONG_TAILS; from here on, leaving them out shifts the mean pLDDT visibly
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
        S_SCORE, description="Tells apart the models of a complex where they all nearly agree."
    )
    sharpness: float = Field(
        4, ge=0, le=16, description="A reference's weight grows as this power of its own consensus."
    )
    confidence: float = Field(
        0.5, ge=0, le=1, description="The most that self-reported confidence can count for."
    )
    interface: float = Field(
        0.5, ge=0, le=1, description="How much doubt about its interfaces costs a complex."
    )


class Weighted(Consensus):
    name = "weighted"
    description = "Consensus with one vote per source, plus confidence, track records and sure interfaces."
    parameters = WeightedParameters
    version = "2"
    reads_assembly = takes_sample = True

    def similarities(self, parameters: WeightedParameters, target: Target) -> Sequence[str]:
        close = [parameters.close_similarity] if _has_close_similarity(parameters, target) else []
        pose = [POSE] if target.is_complex else []
        return [*_fold_similarities(parameters, target), parameters.tail_similarity, *close, *pose]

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
            names = _fold_similarities(parameters, evidence.target)
            whole = np.asarray(np.mean([mean_similarity(name, weights) for name in names], axis=0))
            if not tails:
                return whole
            return _mix(whole, mean_similarity(parameters.tail_similarity, weights), tails)

        confidence = mean_plddt(evidence, core)
        own_say = parameters.confidence * references.small_pool_factor
        first_pass = on_fold(references.family_weights) + own_say * above_own_source(confidence, evidence)
        sharpened = np.maximum(first_pass * geometry_factor, LEAST_FIRST_PASS) ** parameters.sharpness
        weights = references.family_weights * (sharpened * np.exp(-RECORD_ON_WEIGHT * gaps))[references.rows]

        consensus = coarse = on_fold(weights)
        closeness = (references.mean(coarse) - CLOSE_FROM) / (CLOSE_AT - CLOSE_FROM)
        if closeness > 0 and _has_close_similarity(parameters, evidence.target):
            consensus = _mix(coarse, mean_similarity(parameters.close_similarity, weights), min(closeness, 1))
        blend = blend_with_confidence(
            consensus,
            confidence,
            evidence.similarity[parameters.similarity],
            references,
            parameters.confidence,
        )

        record_share = _mix(RECORD_IN_LARGE_POOL, RECORD_IN_SMALL_POOL, references.small_pool_factor)
        record_factor = np.exp(-record_share * gaps)
        scores = (blend.estimate * geometry_factor * record_factor).clip(0, 1)
        factors = {"a sounder structure": geometry_factor, "a better track record": record_factor}
        if evidence.assembly:
            factor = pose_factor(evidence.similarity[POSE], evidence.assembly, references)
            factor **= parameters.interface
            factors["a better supported pose"], scores, weights = (
                factor,
                scores * factor,
                weights * factor[references.rows],
            )
        # The finer similarity and track records order a pool, but say nothing of its accuracy as a whole.
        level = (1 - blend.confidence_weight) * references.mean(coarse - consensus)
        fold = (blend.estimate + level) * geometry_factor * record_factor / references.mean(record_factor)
        notes = explain(evidence, references, scores, blend, factors, tails >= NOTABLE_TAILS)
        return Verdict(scores, weights / weights.max(), notes, fold)


def _fold_similarities(parameters: WeightedParameters, target: Target) -> list[str]:
    """RNA models are often further apart than GDT_TS's cutoffs reach. TM-score's scale grows with length."""
    is_rna = target.kinds == ("rna",) and parameters.similarity == GDT_TS
    return [GDT_TS, TM_SCORE] if is_rna else [parameters.similarity]


def _has_close_similarity(parameters: WeightedParameters, target: Target) -> bool:
    """Single chains gain too little to be worth a third matrix, and the default refines only GDT_TS."""
    return target.is_complex and (parameters.similarity == GDT_TS or parameters.close_similarity != S_SCORE)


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
