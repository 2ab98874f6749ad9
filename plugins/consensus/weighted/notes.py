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
) -> list[str]:
    """`factors` multiply the scores, and are keyed by what to say of a leader that they favour."""
    if len(evidence.references) == 1:
        return ["A lone model has nothing to be compared with."]
    tied = np.flatnonzero(scores.round(6) == scores.max().round(6)).tolist()  # as a ranking rounds them
    leader = min(tied, key=lambda row: evidence.names[row])
    reasons = _reasons(fold, leader)
    reasons += [
        name for name, factor in factors.items() if factor[leader] > references.mean(factor) + LEAST_EDGE
    ]
    return [f"{evidence.names[leader]} leads on {', '.join(reasons)}."]


def _reasons(blend: Blend, leader: int) -> list[str]:
    def against_median(name: str, values: Doubles) -> str:
        known = np.sort(values[~np.isnan(values)])
        return f"{name} {values[leader]:.2f} (median {known[(len(known) - 1) // 2]:.2f})"

    reasons = [against_median("consensus", blend.consensus)]
    if blend.confidence_weight >= WORTH_MENTIONING and not np.isnan(blend.confidence[leader]):
        reasons.append(against_median("own confidence", blend.confidence))
    return reasons
