"""The analyses of the MUFOLD-WQA paper: how well each method ranks, and how good its pick is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from metaserver.contract.consensus import Difficulty
from metaserver.evaluation.outcome import Outcome
from metaserver.evaluation.statistics import (
    bootstrap_interval,
    loss,
    mean,
    paired_t_test,
    pearson,
    pick,
    spearman,
)

STATISTICS = {"pearson": pearson, "spearman": spearman, "loss": loss}


@dataclass(frozen=True)
class Metrics:
    """One method on one target, or the means over several."""

    pearson: float | None
    spearman: float | None
    loss: float | None


@dataclass(frozen=True)
class TargetMetrics(Metrics):
    pick: str


@dataclass(frozen=True)
class Means(Metrics):
    targets: int


@dataclass(frozen=True)
class MethodSummary(Means):
    intervals: Mapping[str, tuple[float, float] | None]  # by statistic: 95%, from resampling targets
    p_values: Mapping[str, float | None]  # by statistic: the paired t-test against the first method
    by_difficulty: Mapping[str, Means]


@dataclass(frozen=True)
class TargetSummary:
    models: int
    truth_from: str
    difficulty: str | None
    mean_pair_gdt_ts: float | None
    best: float
    methods: Mapping[str, TargetMetrics]


@dataclass(frozen=True)
class LeagueRow:
    """A server's line in the league table. All values are means over the targets that it answered."""

    server: str
    targets: int
    first_model: float
    best_model: float
    gap: float  # from its first model up to the best of the pool
    pick: float | None  # the first method's pick on the same targets
    p_value: float | None  # of the difference between that pick and its first model
    wins: int  # targets where no other server's first model was better


def summarise_target(outcome: Outcome, measure: str) -> TargetSummary:
    truth = outcome.truth[measure]
    methods = {
        method: TargetMetrics(
            pearson(scores, truth), spearman(scores, truth), loss(scores, truth), outcome.models[picked]
        )
        for method, scores in outcome.scores.items()
        if (picked := pick(scores, truth)) is not None
    }
    return TargetSummary(
        int(np.count_nonzero(~np.isnan(truth))),
        outcome.sources[measure],
        outcome.difficulty,
        outcome.mean_pair_gdt_ts,
        float(np.nanmax(truth)),
        methods,
    )


def summarise_method(method: str, first: str, targets: Sequence[TargetSummary]) -> MethodSummary:
    classes = {
        level: [each for each in targets if each.difficulty == level] for level in get_args(Difficulty)
    }
    columns = {name: _column(targets, method, name) for name in STATISTICS}
    return MethodSummary(
        **vars(_means(targets, method)),
        intervals={name: bootstrap_interval(values) for name, values in columns.items()},
        p_values={
            name: None if method == first else paired_t_test(values, _column(targets, first, name))
            for name, values in columns.items()
        },
        by_difficulty={level: _means(some, method) for level, some in classes.items() if some},
    )


def league(outcomes: Sequence[Outcome], measure: str, method: str) -> list[LeagueRow]:
    """Smallest gap first, since a mean of scores would reward skipping the hard targets.

    Servers that answered under half of the targets come last.
    """
    by_server = defaultdict(list)
    for outcome in outcomes:
        truth = outcome.truth[measure]
        picked = pick(outcome.scores[method], truth) if method in outcome.scores else None
        known = {
            server: truth[rows][~np.isnan(truth[rows])] for server, rows in outcome.rows_by_server().items()
        }
        known = {server: values for server, values in known.items() if len(values)}
        best_first = max(values[0] for values in known.values())
        for server, values in known.items():
            ours = None if picked is None else truth[picked]
            gap = np.nanmax(truth) - values[0]
            by_server[server].append((values[0], values.max(), gap, ours, values[0] == best_first))
    table = [_league_row(server, *zip(*rows, strict=True)) for server, rows in by_server.items()]
    return sorted(table, key=lambda each: (2 * each.targets < len(outcomes), each.gap, each.server))


def _league_row(server: str, first: tuple, best: tuple, gaps: tuple, picks: tuple, wins: tuple) -> LeagueRow:
    first_model, best_model, gap = (float(np.mean(values)) for values in (first, best, gaps))
    return LeagueRow(
        server,
        len(first),
        first_model,
        best_model,
        gap,
        mean(picks),
        paired_t_test(picks, first),
        int(sum(wins)),
    )


def _column(targets: Sequence[TargetSummary], method: str, statistic: str) -> list[float | None]:
    return [getattr(each.methods.get(method), statistic, None) for each in targets]


def _means(targets: Sequence[TargetSummary], method: str) -> Means:
    means = {name: mean(_column(targets, method, name)) for name in STATISTICS}
    return Means(**means, targets=sum(method in each.methods for each in targets))
