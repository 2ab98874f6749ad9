"""The verdict on a pool in words. It follows from the calibrated numbers alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from metaserver.scoring.estimates.accuracy import GDT_TS, TM_SCORE, expected_folds, fold_measure
from metaserver.scoring.estimates.assembly import is_between_proteins

if TYPE_CHECKING:
    from metaserver.scoring.ranking import Entry, Ranking

Level = Literal["right", "uncertain", "wrong", "nothing", "unknown"]
HEADLINES: dict[Level, str] = {
    "right": "The leader is probably right",
    "uncertain": "The leader may be right or wrong",
    "wrong": "The leader is probably wrong",
    "nothing": "Nothing here is likely to be right",
    "unknown": "There is no estimate",
}
LIKELY, UNLIKELY = 0.8, 0.35  # probabilities of a right assembly
RIGHT_FOLDS = {GDT_TS: ("GDT_TS", 0.5), TM_SCORE: ("TM-score", 0.45)}  # the least that a right fold scores


@dataclass(frozen=True)
class PoolVerdict:
    level: Level
    headline: str
    reason: str

    def __str__(self) -> str:
        return f"{self.headline}: {self.reason}."


def verdict_in_words(ranking: Ranking, leader: Entry) -> PoolVerdict:
    """Of a calibrated ranking. The leader is one of its entries, though another method may have chosen it."""
    level, reason = (_on_assembly if ranking.pool.target.is_complex else _on_fold)(ranking, leader)
    return PoolVerdict(level, HEADLINES[level], reason)


def _on_assembly(ranking: Ranking, leader: Entry) -> tuple[Level, str]:
    target = ranking.pool.target
    subject = "the interface" if target.interface or len(target.chains) == 2 else "the weakest link"
    if leader.assembly is None:
        return "unknown", f"{leader.name} could not be compared with the others"
    if not is_between_proteins(target):
        agreement = leader.assembly.agreement
        measured = f", but other models' agreement on {subject} of {leader.name} is {agreement:.2f} of 1"
        return "unknown", "none is fitted on complexes with nucleic acids" + measured * (agreement >= 0)
    # The words go by the numbers as they are shown.
    probability = round(leader.assembly.probability, 2)
    best = round(max(entry.assembly.probability for entry in ranking.scored if entry.assembly), 2)
    reason = (
        f"{subject} of {leader.name} has a probability of {min(max(probability, 0.01), 0.99):.2f} of being "
        f"right, and an expected DockQ of {leader.assembly.dockq:.2f}"
    )
    if probability < UNLIKELY:
        return "nothing" if best < UNLIKELY else "wrong", reason
    return "right" if probability >= LIKELY else "uncertain", reason


def _on_fold(ranking: Ranking, leader: Entry) -> tuple[Level, str]:
    own, best = expected_folds(ranking, [leader, ranking.scored[0]])
    if not (own and best and (measure := fold_measure(ranking.pool.target))):
        return (
            "unknown",
            f"none is fitted on {'ranges of residues' if ranking.pool.region else 'such molecules'}",
        )
    (label, least), (low, high) = RIGHT_FOLDS[measure], own.intervals[90]
    reason = f"the expected {label} of {leader.name} is {own.value:.2f} (90% interval {low:.2f}-{high:.2f})"
    if own.value < least:
        return "nothing" if best.value < least else "wrong", reason
    return "right" if low >= least else "uncertain", reason
