"""How well the rest of the pool bears out each interface of a complex."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from metaserver.registry import BUILT_IN
from metaserver.scoring.engine import Progress, grid_pairs, ignore_progress
from metaserver.scoring.local import reference_weights, weighted_means
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.stack import Stack
from metaserver.structures.model import Floats

ChainPair = tuple[str, str]


def interface_consensus(
    ranking: Ranking, entries: Sequence[Entry], most_references: int | None = None
) -> Floats:
    """(entries,) each model's QS-score, averaged over its references by their weight; NaN without any."""
    if not ranking.pool.target.is_complex:
        return np.full(len(entries), np.nan, np.float32)
    references, say = reference_weights(ranking, entries, most_references)
    scores = np.nan_to_num(ranking.matrix("qs-score", entries, references))
    with np.errstate(invalid="ignore"):
        return (scores * say).sum(axis=1) / say.sum(axis=1)


def chain_pair_consensus(
    ranking: Ranking,
    entries: Sequence[Entry],
    most_references: int | None = None,
    progress: Progress = ignore_progress,
) -> list[dict[ChainPair, float]]:
    """For each entry, each interface's QS-score from 0 to 1, averaged over the references as weighted.

    Chains have the names of the entry's own file. Only the interfaces that the entry has are listed,
    and none if it has no reference.
    """
    target = ranking.pool.target
    if not target.is_complex:
        return [{} for _ in entries]
    chain_pairs = list(combinations(range(len(target.chains)), 2))
    plugin = "qs-score", BUILT_IN
    means = weighted_means(
        ranking, entries, _weighted_sums, len(chain_pairs), plugin, most_references, progress
    )
    return [_by_name(entry, chain_pairs, row) for entry, row in zip(entries, means, strict=True)]


def _by_name(entry: Entry, chain_pairs: list[tuple[int, int]], values: Floats) -> dict[ChainPair, float]:
    names = entry.model.chain_ids
    return {
        (names[chain] or "", names[other] or ""): value
        for (chain, other), value in zip(chain_pairs, values.tolist(), strict=True)
        if not np.isnan(value)
    }


def _weighted_sums(stack: Stack, say: Floats) -> Floats:
    """(rows, chain pairs), NaN for the interfaces that a row's model lacks."""
    from metaserver.geometry.interfaces.qs_score import qs_scores_by_chain_pair

    starts = stack.target.chain_starts
    first, second = grid_pairs(*say.shape)
    scores = np.concatenate(
        [
            qs_scores_by_chain_pair(batch.ca, batch.cb, batch.first, batch.second, starts)
            for batch in stack.batches(first, second)
        ]
    )
    sums = np.einsum("rc,rci->ri", say, np.nan_to_num(scores).reshape(*say.shape, -1))
    models = np.unique(first)
    lacking = np.isnan(qs_scores_by_chain_pair(stack.ca, stack.cb, models, models, starts))
    return np.where(lacking, np.nan, sums)
