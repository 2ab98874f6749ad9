"""What a QA file says of a model's fold and of its interfaces. Each is in the order of `ranking.scored`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.engine import Progress
from metaserver.scoring.estimates.accuracy import Estimate, expected_dockq, expected_folds
from metaserver.scoring.estimates.calibrated import calibrated
from metaserver.scoring.estimates.interfaces import interface_estimates
from metaserver.scoring.interfaces import ChainPair, chain_pair_consensus, interface_consensus
from metaserver.scoring.local import MOST_REFERENCES
from metaserver.scoring.ranking import Ranking
from metaserver.structures.arrays import Doubles


def fold_scores(ranking: Ranking) -> Doubles:
    """The method's score, but the expected accuracy where that is the default method's for a complex."""
    if not (ranking.pool.target.is_complex and ranking.spec.method == METHOD):
        return np.array([ranking.fraction(entry) for entry in ranking.scored], float)
    default, entries = calibrated(ranking, ranking.scored)
    expected = _values(expected_folds(default, entries))
    # Where nothing was fitted, as with a nucleic acid or a range, what the estimate rests on stands in.
    return np.where(np.isnan(expected), [entry.fold or 0 for entry in entries], expected).clip(0, 1)


def interface_scores(ranking: Ranking) -> Doubles:
    """The expected DockQ of the weakest link or, with a nucleic acid, the consensus on QS-score."""
    if not ranking.pool.target.is_complex:
        return np.full(len(ranking.scored), np.nan)
    expected = _values(expected_dockq(*calibrated(ranking, ranking.scored)))
    if np.isnan(expected).all():
        return interface_consensus(ranking, ranking.scored, MOST_REFERENCES).astype(float)
    return expected


def chain_pair_scores(ranking: Ranking, progress: Progress) -> list[dict[ChainPair, float]]:
    """The same for each pair of chains in contact, under the names in the model's own file."""
    if ranking.pool.target.has_nucleic_acid or ranking.pool.target.interface:
        return chain_pair_consensus(ranking, ranking.scored, MOST_REFERENCES, progress)
    scores = []
    for entry, found in zip(
        ranking.scored, interface_estimates(ranking, ranking.scored, progress), strict=True
    ):
        names = entry.model.chain_ids
        pairs = {(names[each.sides[0][0]], names[each.sides[1][0]]): each.dockq for each in found}
        scores.append({(one, other): value for (one, other), value in pairs.items() if one and other})
    return scores


def _values(estimates: Sequence[Estimate | None]) -> Doubles:
    return np.array([estimate and estimate.value for estimate in estimates], float)
