"""How well the rest of the pool bears out each interface of a complex."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from metaserver.errors import InputError
from metaserver.registry import Registry
from metaserver.scoring.calls import compare_chain_pairs, rescale
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.evidence import on_common_scale
from metaserver.scoring.local import reference_weights, weighted_means
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.stack import Stack
from metaserver.structures.arrays import Floats, Indexes

ChainPair = tuple[str, str]


def interface_consensus(
    ranking: Ranking, entries: Sequence[Entry], most_references: int | None = None, measure: str = "qs-score"
) -> Floats:
    """(entries,) from 0 to 1: a measure, averaged over each model's references by weight; NaN without any."""
    pool = ranking.pool
    if not pool.target.is_complex:
        return np.full(len(entries), np.nan, np.float32)
    references, weights = reference_weights(ranking, entries, most_references)
    scores = on_common_scale(
        pool.engine, measure, ranking.matrix(measure, entries, references), pool.target.length
    )
    with np.errstate(invalid="ignore"):
        return (scores * weights).sum(axis=1) / weights.sum(axis=1)


def chain_pair_consensus(
    ranking: Ranking,
    entries: Sequence[Entry],
    most_references: int | None = None,
    progress: Progress = ignore_progress,
    measure: str = "qs-score",
) -> list[dict[ChainPair, float]]:
    """For each entry, a measure of each interface from 0 to 1, averaged over the references as weighted.

    Chains have the names of the entry's own file. Only the interfaces that the entry has are listed,
    and none if it has no reference.
    """
    target = ranking.pool.target
    if not ranking.pool.engine.registry.measures.named(measure).per_chain_pair:
        raise InputError(f"{measure} has no values by chain pair")
    if not target.is_complex:
        return [{} for _ in entries]
    chain_pairs = list(combinations(range(len(target.chains)), 2))
    means = weighted_means(
        ranking, entries, measure, _of_own_interfaces, len(chain_pairs), most_references, progress
    )
    return [_by_name(entry, chain_pairs, row) for entry, row in zip(entries, means, strict=True)]


def _by_name(entry: Entry, chain_pairs: list[tuple[int, int]], values: Floats) -> dict[ChainPair, float]:
    names = entry.model.chain_ids
    return {
        (names[chain] or "", names[other] or ""): value
        for (chain, other), value in zip(chain_pairs, values.tolist(), strict=True)
        if not np.isnan(value)
    }


def _of_own_interfaces(
    registry: Registry, measure: str, stack: Stack, first: Indexes, second: Indexes, mappings: Indexes | None
) -> Floats:
    """(P, K) from 0 to 1, and NaN for the interfaces that the first model lacks."""
    values = compare_chain_pairs(registry, measure, stack, first, second, mappings)
    models, which = np.unique(first, return_inverse=True)
    unchanged = np.tile(np.arange(len(stack.target.chains)), (len(models), 1))
    lacking = np.isnan(compare_chain_pairs(registry, measure, stack, models, models, unchanged))
    return np.where(
        lacking[which], np.nan, np.nan_to_num(rescale(registry, measure, values, stack.target.length))
    )
