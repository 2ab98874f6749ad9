"""Is the lead real?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from metaserver.hookspecs import Evidence
from metaserver.registry import BUILT_IN, Registry
from metaserver.scoring.estimates.assembly import with_assembly
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.ranking import DECIMALS, FEWEST_INDEPENDENT_SOURCES, Entry, Ranking, evidence_among
from metaserver.scoring.runners import Runner, Task
from metaserver.scoring.verdicts import verdict_of

NEAR_TIE = 0.01  # of the full score, or else of the range of the scores
MOST_CELLS = 50_000_000  # matrix cells read over all trials; a larger pool tries its largest servers only
MOST_TRIALS = 100


@dataclass(frozen=True)
class Lead:
    near_ties: Sequence[Entry]  # runners-up within NEAR_TIE of the leader
    overturned_by: Mapping[str, Entry]  # server -> who leads once that server has no vote
    servers_tried: int  # of `servers`; none where there are too few
    servers: int
    independent_servers: int  # a family counts once


def assess_lead(ranking: Ranking) -> Lead:
    """Take each server off the jury in turn. Its models stay in the race."""
    votes = Counter(entry.server for entry in ranking.scored if entry.weight > 0)
    families = {ranking.family(entry) for entry in ranking.scored if entry.weight > 0}
    scores = [entry.score or 0 for entry in ranking.scored]
    scale = ranking.full_score or (scores[0] - scores[-1] if scores else 0) or 1
    shares = [score / scale for score in scores]
    near_ties = [
        entry for entry, share in zip(ranking.scored, shares, strict=True) if shares[0] - share <= NEAR_TIE
    ][1:]

    # Of two servers, the one left on the jury would merely be judging itself.
    is_testable = len(votes) >= FEWEST_INDEPENDENT_SOURCES
    columns = len(ranking.compared) if ranking.spec.takes_sample else len(shares)
    trials = min(MOST_TRIALS, max(1, MOST_CELLS // (len(shares) * columns))) if is_testable else 0
    tried = [server for server, _ in votes.most_common(trials)]
    return Lead(
        near_ties, _other_winners(ranking, tried) if tried else {}, len(tried), len(votes), len(families)
    )


def _other_winners(ranking: Ranking, servers: Sequence[str]) -> dict[str, Entry]:
    pool, spec = ranking.pool, ranking.spec
    entries = ranking.members
    leader = next(row for row, entry in enumerate(entries) if entry is ranking.scored[0])
    models = {entry.position: (entry.name, entry.model) for entry in entries}
    sample = np.flatnonzero([not entry.sampled for entry in entries]) if ranking.sample else None
    evidence = evidence_among(pool, spec, models, ranking.matrices(entries), sample)
    registry, runner = pool.engine.registry, pool.engine.runner
    run_trials = partial(_scores_without_each, servers, registry, spec, evidence)
    # One task spares sending the matrices for each trial, but an added method has a deadline to keep.
    if all(registry.methods.providers[each.method] == BUILT_IN for each in spec.with_those_it_reads()):
        trials = runner.submit(Task(run_trials, spec.method, priority="bulk")).result()
    else:
        trials = run_trials(runner)
    return {
        server: entries[int(scores.argmax())]
        for server, scores in zip(servers, trials, strict=True)
        if scores.max() > scores[leader]
    }


def _scores_without_each(
    servers: Sequence[str],
    registry: Registry,
    spec: MethodSpec,
    evidence: Evidence,
    runner: Runner | None = None,
) -> list[np.ndarray]:
    def without(server: str) -> Evidence:
        kept = np.flatnonzero(evidence.servers != server)
        similarity = evidence.similarity  # a sample's columns stay, since they stand for other servers too
        if not evidence.sample:
            similarity = {name: values.take(kept, axis=1) for name, values in similarity.items()}
        return with_assembly(replace(evidence, references=kept, similarity=similarity), spec)

    verdicts = (verdict_of(registry, spec, without(server), runner, "bulk") for server in servers)
    return [np.fmax(verdict.scores.round(DECIMALS), -np.inf) for verdict in verdicts]  # a blank comes last
