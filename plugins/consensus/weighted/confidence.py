"""Models' own confidence (pLDDT), and how much weight it gets beside consensus."""

from dataclasses import dataclass

import numpy as np

from metaserver.hookspecs import Evidence, Floats

from .references import Doubles, Mask, References

DISORDERED_BELOW = 50  # AlphaFold's reading of pLDDT
DISORDER_SHARE = 0.7  # of the family weights: two weak predictors out of three prove nothing
LEAST_CORE = 0.25  # a chain with less left than this is hard, not disordered
CONSISTENCY_POWER = 4  # in a large pool, only near-perfect consistency makes confidence worth its noise


def core_residues(evidence: Evidence, references: References) -> Mask:
    """(L,) all but the tails: the ends of each chain that the references agree are disordered."""
    is_low = (evidence.confidence < DISORDERED_BELOW)[evidence.references]
    ordered = np.einsum("r,rl->l", references.family_weights, is_low).round(9) < DISORDER_SHARE
    core = np.ones_like(ordered)
    for chain in evidence.target.chains:
        kept = chain.start + np.flatnonzero(ordered[chain.span])
        if len(kept) >= LEAST_CORE * len(chain.sequence):
            core[chain.start : kept[0]] = core[kept[-1] + 1 : chain.stop] = False
    return core


def mean_plddt(evidence: Evidence, core: Mask) -> Doubles:
    """(N,) mean confidence on the core from 0 to 1, a missing residue counting 0; NaN if there is none."""
    reported = ~np.isnan(evidence.confidence)
    totals = evidence.confidence.sum(axis=1, where=reported & core, dtype=float)
    return np.where(reported.any(axis=1), totals / (100 * core.sum()), np.nan)


def above_own_source(confidence: Doubles, evidence: Evidence) -> Doubles:
    """(N,) how far each lies above the mean of its source's references, whose scale it shares; else 0."""
    sources = np.unique(evidence.families, return_inverse=True)[1]
    rows = evidence.references[~np.isnan(confidence[evidence.references])]
    sums, counts = (np.bincount(sources[rows], each, len(sources)) for each in (confidence[rows], None))
    return np.nan_to_num(confidence - (sums / np.where(counts, counts, np.nan))[sources])


@dataclass(frozen=True)
class Blend:
    """Consensus and confidence on each model's fold."""

    consensus: Doubles
    confidence: Doubles  # NaN where a model reports none
    confidence_weight: float  # the confidence's share of the estimate
    estimate: Doubles


def blend_with_confidence(
    consensus: Doubles, confidence: Doubles, similarity: Floats, references: References, most_weight: float
) -> Blend:
    if np.isnan(confidence[references.rows]).all():
        return Blend(consensus, confidence, 0, consensus)
    weight = most_weight * max(references.small_pool_factor, _consistency(confidence, similarity, references))
    estimate = (1 - weight) * consensus + weight * _imputed(confidence, consensus, references)
    return Blend(consensus, confidence, weight, estimate)


def _consistency(confidence: Doubles, similarity: Floats, references: References) -> float:
    """From 0 to 1. Confidence is on one scale if most references report it, and similar ones agree."""
    deviations = confidence[references.rows] - references.mean(confidence)
    share_reporting = references.family_weights @ ~np.isnan(deviations)
    own = np.nan_to_num(deviations).round(9)  # equal values must not correlate through rounding errors
    closest = references.of_closest(similarity, own)
    spread = np.sqrt((references.family_weights @ own**2) * (references.family_weights @ closest**2))
    correlation = references.family_weights @ (own * closest) / spread if spread else 0
    return float(share_reporting * max(correlation, 0)) ** CONSISTENCY_POWER


def _imputed(confidence: Doubles, consensus: Doubles, references: References) -> Doubles:
    """A missing confidence is the model's consensus on the others' scale, capped at their highest."""
    missing = np.isnan(confidence)
    mean_consensus = references.mean(np.where(missing, np.nan, consensus))
    scale = references.mean(confidence) / mean_consensus if mean_consensus else 1
    highest = np.nanmax(confidence[references.rows])
    return np.where(missing, np.minimum(consensus * scale, np.maximum(highest, consensus)), confidence)
