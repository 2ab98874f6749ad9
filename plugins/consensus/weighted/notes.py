"""Says why the leader leads."""

from collections.abc import Mapping

import numpy as np

from metaserver.hookspecs import Evidence

from .confidence import Blend
from .references import Doubles, References

LEAST_EDGE = 0.01  # a factor nearer the average than this explains nothing
WORTH_MENTIONING = 0.05  # a smaller share of the score explains nothing either


def explain(
    evidence: Evidence,
    references: References,
    scores: Doubles,
    fold: Blend,
    factors: Mapping[str, Doubles],
    has_tails: bool,
) -> list[str]:
    """`factors` multiply the scores, and are keyed by what to say of a leader that they favour."""
    if len(evidence.references) == 1:
        return ["A lone model has nothing to be compared with."]
    tied = np.flatnonzero(scores.round(6) == scores.max().round(6)).tolist()  # as a ranking rounds them
    leader = min(tied, key=lambda row: evidence.names[row])
    reasons: list[str] = []
    despite: list[str] = []
    for name, values in _parts(fold, leader, has_tails).items():
        others = np.sort(values[~np.isnan(values) & (np.arange(len(values)) != leader)]).round(2)
        own = values[leader].round(2)
        median = others[(len(others) - 1) // 2] if len(others) else own
        if own != median:
            (reasons if own > median else despite).append(f"{name} {own:.2f} (median {median:.2f})")
    reasons += [
        name for name, factor in factors.items() if factor[leader] > references.mean(factor) + LEAST_EDGE
    ]
    clauses = [f"{word} {', '.join(own)}" for word, own in (("on", reasons), ("despite", despite)) if own]
    return [f"{evidence.names[leader]} leads {', '.join(clauses) or 'by very little'}."]


def _parts(blend: Blend, leader: int, has_tails: bool) -> dict[str, Doubles]:
    parts = {"consensus": blend.consensus}
    if blend.confidence_weight >= WORTH_MENTIONING and not np.isnan(blend.confidence[leader]):
        parts["own confidence without disordered tails" if has_tails else "own confidence"] = blend.confidence
    return parts
