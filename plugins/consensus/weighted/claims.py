"""What models say of themselves, and how far to believe them."""

from dataclasses import dataclass

import numpy as np

from metaserver.hookspecs import Evidence, Floats

from .electorate import Doubles, Electorate, Mask

DISORDERED_BELOW = 50  # AlphaFold's reading of pLDDT
DISORDER_QUORUM = 0.7  # of all votes: two weak predictors out of three prove nothing
LEAST_CORE = 0.25  # a chain with less left than this is hard, not disordered
CREDIBILITY_POWER = 4  # in a crowd, only near-perfect consistency makes claims worth their noise


def core_residues(evidence: Evidence, electorate: Electorate) -> Mask:
    """(L,) all but the tails: the ends of each chain that the references agree are disordered."""
    doubted = (evidence.confidence < DISORDERED_BELOW)[evidence.references]
    ordered = np.einsum("r,rl->l", electorate.votes, doubted).round(9) < DISORDER_QUORUM
    core = np.ones_like(ordered)
    for chain in evidence.target.chains:
        kept = chain.start + np.flatnonzero(ordered[chain.span])
        if len(kept) >= LEAST_CORE * len(chain.sequence):
            core[chain.start : kept[0]] = core[kept[-1] + 1 : chain.stop] = False
    return core


def claimed_confidence(evidence: Evidence, core: Mask) -> Doubles:
    """(N,) mean confidence on the core from 0 to 1, a missing residue counting 0; NaN if there is none."""
    stated = ~np.isnan(evidence.confidence)
    totals = evidence.confidence.sum(axis=1, where=stated & core, dtype=float)
    return np.where(stated.any(axis=1), totals / (100 * core.sum()), np.nan)


@dataclass(frozen=True)
class Opinion:
    """On one aspect of each model, its fold or its interfaces."""

    consensus: Doubles
    claims: Doubles  # NaN where a model makes none
    trust: float  # the claims' share of the estimate
    estimate: Doubles


def weigh_claims(
    consensus: Doubles, claims: Doubles, similarity: Floats, electorate: Electorate, most_trust: float
) -> Opinion:
    if np.isnan(claims[electorate.references]).all():
        return Opinion(consensus, claims, 0, consensus)
    trust = most_trust * max(electorate.scarcity, _credibility(claims, similarity, electorate))
    estimate = (1 - trust) * consensus + trust * _with_silence_filled(claims, consensus, electorate)
    return Opinion(consensus, claims, trust, estimate)


def _credibility(claims: Doubles, similarity: Floats, electorate: Electorate) -> float:
    """From 0 to 1. Claims are on one scale if most references make one, and look-alikes claim alike."""
    deviations = claims[electorate.references] - electorate.mean(claims)
    turnout = electorate.votes @ ~np.isnan(deviations)
    own = np.nan_to_num(deviations).round(9)  # equal claims must not correlate through rounding errors
    peers = electorate.of_closest(similarity, own)
    spread = np.sqrt((electorate.votes @ own**2) * (electorate.votes @ peers**2))
    correlation = electorate.votes @ (own * peers) / spread if spread else 0
    return float(turnout * max(correlation, 0)) ** CREDIBILITY_POWER


def _with_silence_filled(claims: Doubles, consensus: Doubles, electorate: Electorate) -> Doubles:
    """A silent model claims what the others do for as much consensus, but no more than the boldest."""
    silent = np.isnan(claims)
    support = electorate.mean(np.where(silent, np.nan, consensus))
    boldness = electorate.mean(claims) / support if support else 1
    boldest = np.nanmax(claims[electorate.references])
    return np.where(silent, np.minimum(consensus * boldness, np.maximum(boldest, consensus)), claims)
