"""The probability that each interface of a model is right, and that its whole assembly is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb, nan

import numpy as np

from metaserver.geometry.arrays import Doubles
from metaserver.geometry.interfaces.confidence import weakest_link
from metaserver.scoring.calls import compare_chain_pairs
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.estimates import assembly
from metaserver.scoring.estimates.assembly import AGREEMENT, POSE, is_between_proteins
from metaserver.scoring.estimates.calibrated import MOST_REFERENCES, calibrated, representatives
from metaserver.scoring.estimates.pose_votes import PoseVotes
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.local import tasks_among
from metaserver.scoring.pair_tasks import Pairs
from metaserver.scoring.ranking import Entry, Ranking

Sides = tuple[tuple[int, ...], tuple[int, ...]]
EQUAL_LINKS = 0.9  # of the weakest one. A ring holds without its last link, which is still like the others.


@dataclass(frozen=True)
class InterfaceEstimate:
    sides: Sides  # the target's chains on either side, by index
    probability: float  # that its DockQ is 0.23 or more; NaN with a nucleic acid, as is `dockq`
    dockq: float  # expected
    agreement: float  # of its pose with other models', from 0 to 1; NaN for a lone model


def assembly_probabilities(ranking: Ranking, entries: Sequence[Entry]) -> Doubles:
    """(entries,) that the weakest link is right, or the interface that the ranking is on.

    It is NaN for a single chain, and with a nucleic acid.
    """
    if not (ranking.pool.target.is_complex and is_between_proteins(ranking.pool.target)):
        return np.full(len(entries), nan)
    entries = entries if all(entry.assembly for entry in entries) else calibrated(ranking, entries)[1]
    return np.array([entry.assembly.probability if entry.assembly else nan for entry in entries])


def interface_estimates(
    ranking: Ranking, entries: Sequence[Entry], progress: Progress = ignore_progress
) -> list[list[InterfaceEstimate]]:
    """For each entry, its pairs of chains in contact, or else the one interface that the ranking is on."""
    target = ranking.pool.target
    if not (target.is_complex and entries):
        return [[] for _ in entries]
    default, rows = calibrated(ranking, entries)

    def shown(sides: Sides, probability: float, dockq: float, agreement: float) -> InterfaceEstimate:
        is_fitted = is_between_proteins(target, sides)
        return InterfaceEstimate(sides, *((probability, dockq) if is_fitted else (nan, nan)), agreement)

    if target.interface or len(target.chains) == 2:
        sides = target.interface or ((0,), (1,))
        return [[shown(sides, *row.assembly[:3])] if row.assembly else [] for row in rows]
    scored = [row for row in rows if row.assembly]
    pairs = [((one,), (other,)) for one, other in combinations(range(len(target.chains)), 2)]
    found = iter(_by_chain_pair(default, scored, progress).tolist() if scored else [])
    return [
        [shown(sides, *values) for sides, values in zip(pairs, next(found), strict=True) if values[0] >= 0]
        if row.assembly
        else []
        for row in rows
    ]


def _by_chain_pair(ranking: Ranking, entries: Sequence[Entry], progress: Progress) -> Doubles:
    """(entries, K, 3) probability, DockQ and agreement; NaN where the chains don't touch."""
    pool, context = ranking.pool, ranking.spec.context
    references = representatives(ranking)
    # In the order in which their quality scores come: the pool's models first.
    unique = {entry.position: entry for entry in [*references, *entries]}.values()
    everyone = sorted(unique, key=lambda entry: entry.position < 0)
    row_of = {entry.position: row for row, entry in enumerate(everyone)}
    rows, columns = np.array([row_of[entry.position] for entry in entries]), np.arange(len(references))

    positions = np.array([position for position in row_of if position >= 0])
    external = [] if pool.region else [entry.model for entry in everyone[len(positions) :]]
    everyone_named = [(entry.name, entry.model) for entry in everyone]
    qualities = {
        spec.measure: pool.quality_values(spec, positions, external)
        for spec in ranking.spec.needs.qualities
        if spec.measure in assembly.own_measures(pool.target)
    }
    evidence = gather_evidence(pool.engine, context, pool.target, everyone_named, columns, {}, qualities)
    own = assembly.own_scores_by_chain_pair(evidence)
    of_whole = {name: assembly.of_assembly(values, pool.target) for name, values in own.items()}
    alone = assembly.estimate(
        assembly.own_terms(of_whole, evidence.predictors, context.estimators), context.estimators
    )
    votes = PoseVotes(evidence.families, columns, alone.probability)

    sums, touches = _pose_sums(ranking, everyone, rows, len(references), votes, progress)
    one, other = np.triu_indices(len(pool.target.chains), 1)
    by_pair = {name: values[rows][:, one, other] for name, values in own.items()}
    agreement = votes.agreement(rows, sums)
    terms = assembly.own_terms(by_pair, [evidence.predictors[row] for row in rows], context.estimators)
    found = assembly.estimate_before(
        votes.jury(rows),
        terms | {AGREEMENT: assembly.agreement_term(agreement)},
        context.estimators,
    )
    values = np.where(touches[..., None], np.stack([found.probability, found.dockq, agreement], -1), nan)
    if is_between_proteins(pool.target):
        of_assemblies = np.array([entry.assembly[:2] for entry in entries if entry.assembly])
        _raise_links(values[..., :2], of_assemblies, len(pool.target.chains))
    return values


def _raise_links(by_pair: Doubles, of_assemblies: Doubles, chains: int) -> None:
    """In (N, K, 2) probability and DockQ: the links that hold an assembly are no worse than its own (N, 2).

    On their own they can come out lower, since only assemblies share in the support for their pose.
    """
    links, (one, other) = np.full((len(by_pair), chains, chains), nan), np.triu_indices(chains, 1)
    links[:, one, other] = links[:, other, one] = by_pair[..., 0]
    holds = by_pair[..., 0] >= EQUAL_LINKS * weakest_link(links)[:, None]
    np.maximum(by_pair, of_assemblies[:, None], out=by_pair, where=holds[..., None])


def _pose_sums(
    ranking: Ranking,
    everyone: Sequence[Entry],
    rows: np.ndarray,
    references: int,
    votes: PoseVotes,
    progress: Progress,
) -> tuple[Doubles, np.ndarray]:
    """(2, rows, K) as `PoseVotes.agreement` takes them, and (rows, K) whether the chains touch."""
    pool, width = ranking.pool, comb(len(ranking.pool.target.chains), 2)
    tasks = tasks_among(pool, [everyone[row] for row in rows], everyone[:references])
    calls = [pool.engine.details(compare_chain_pairs, POSE)]
    sums, touches = np.zeros((2, len(rows), width)), np.zeros((len(rows), width), bool)
    for _, pairs, finished in tasks.run(tasks.grids(references, width), calls):
        own = pairs.first - references
        weighted = votes.weights(rows[own], pairs.second)[..., None] * np.nan_to_num(finished.result())
        np.add.at(sums.swapaxes(0, 1), own, weighted.swapaxes(0, 1))
        progress(len(pairs))
    selves = np.array_split(references + np.arange(len(rows)), 1 + len(rows) // MOST_REFERENCES)
    as_they_are = replace(tasks, is_matched=True)
    for _, pairs, finished in as_they_are.run(((None, Pairs(some, some)) for some in selves), calls):
        touches[pairs.first - references] = ~np.isnan(finished.result())
    return sums, touches
