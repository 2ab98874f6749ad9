"""Says why the leader leads, and how far to trust it."""

from collections.abc import Mapping

import numpy as np

from metaserver.hookspecs import Evidence

from .confidence import Blend
from .references import Doubles, References

LEAST_EDGE = 0.01  # a factor nearer the average than this explains nothing
WORTH_MENTIONING = 0.05  # a smaller share of the score explains nothing either
STRONG, WEAK = 0.7, 0.4  # consensus


def explain(
    evidence: Evidence,
    references: References,
    scores: Doubles,
    fold: Blend,
    interfaces: Blend | None,
    factors: Mapping[str, Doubles],
) -> list[str]:
    """`factors` multiply the scores, and are keyed by what to say of a leader that they favour."""
    if len(evidence.references) == 1:
        return ["A lone model has nothing to be compared with: its score is little more than a guess."]
    tied = np.flatnonzero(scores.round(6) == scores.max().round(6)).tolist()  # as a ranking rounds them
    leader = min(tied, key=lambda row: evidence.names[row])
    reasons = _reasons(fold, leader, "consensus", "own confidence")
    if interfaces:
        reasons += _reasons(interfaces, leader, "interface consensus", "ipTM")
    reasons += [
        name for name, factor in factors.items() if factor[leader] > references.mean(factor) + LEAST_EDGE
    ]
    reliability = _reliability(fold.consensus[leader], references, evidence.target.has_nucleic_acid)
    return [f"{evidence.names[leader]} leads on {', '.join(reasons)}.", reliability]


def _reasons(blend: Blend, leader: int, consensus_name: str, confidence_name: str) -> list[str]:
    def against_median(name: str, values: Doubles) -> str:
        known = np.sort(values[~np.isnan(values)])
        return f"{name} {values[leader]:.2f} (median {known[(len(known) - 1) // 2]:.2f})"

    reasons = [against_median(consensus_name, blend.consensus)]
    if blend.confidence_weight >= WORTH_MENTIONING and not np.isnan(blend.confidence[leader]):
        reasons.append(against_median(confidence_name, blend.confidence))
    return reasons


def _reliability(consensus: float, references: References, has_nucleic_acid: bool) -> str:
    if not references.is_independent:
        return "There are too few servers to confirm its fold."
    if consensus >= STRONG and has_nucleic_acid:
        return "Other servers bear out most of it, though for nucleic acids that is weak evidence."
    if consensus >= STRONG:
        return "Other servers bear out most of it, so its fold is probably right."
    if consensus >= WEAK:
        return "Other servers bear out only part of it: see which part before relying on it."
    return "Other servers bear out little of it, so its fold is unconfirmed."
