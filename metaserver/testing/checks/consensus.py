"""The contract of a consensus method."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from metaserver.hookspecs import Consensus, Evidence, Quality, Scores, Similarity
from metaserver.scoring.calls import ROUNDING
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.verdicts import verdict_of
from metaserver.structures.arrays import Indexes
from metaserver.testing.checks.rules import (
    Speed,
    Trial,
    check_purity,
    check_threads,
    declared,
    engine_with,
    timed,
)
from metaserver.testing.checks.samples import Sample, samples

NEEDS = "Give every parameter a default, and pass what the method reads in `uses` if it isn't installed."
RESULTS = (
    "`score` returns one finite number for each of the N rows, or NaN with `may_be_blank`. "
    "Matrices are N by R, not always square; "
    "a model may have no independent reference; confidence, self-scores and quality scores may be NaN. "
    "Measures other than gdt-ts must be asked for in `similarities`."
)


def check_consensus(
    method: Consensus,
    *,
    parameters: Mapping[str, Any] | None = None,
    uses: Iterable[Similarity | Quality | Consensus] = (),
    slowest: float = 1,
) -> Speed:
    """Check the common rules, pools of one model, two models and one server, and rows that don't vote.

    `uses` holds what the method reads, unless that is installed. `slowest` is in seconds a ranking.
    """
    declared(method, Consensus, "version", "description")
    with engine_with(*uses, method) as engine:
        rankers = [_Ranker(engine, method, parameters, sample) for sample in samples()]
        rankers = [ranker for ranker in rankers if ranker.applies]
        for ranker in rankers:
            ranker.check()
        calls = [partial(each.scores, each.trial, each.evidence(each.rows)) for each in rankers]
    check_threads(method.name, calls)
    return timed(method.name, calls[0], 1, f"ranking of {len(rankers[0].rows)} models", slowest)


class _Ranker:
    """One method on one sample, and on parts of it."""

    def __init__(
        self, engine: Engine, method: Consensus, parameters: Mapping[str, Any] | None, sample: Sample
    ) -> None:
        self.registry, self.method, self.sample = engine.registry, method, sample
        self.trial = Trial(method.name, sample.situation)
        self.rows = np.arange(len(sample.models))
        target, models = sample.target, sample.models
        with self.trial.calling(NEEDS):
            self.spec = resolve_method(self.registry, RankingContext(), target, method.name, parameters)
            needs = self.spec.needs
            self.matrices = engine.compare(target, models, models, needs.measures)
            self.pool = Pool(target, models, engine)
            self.pool.fill(Needs(qualities=needs.qualities))
        self.applies = all(self.registry.measures[name].applies_to(target) for name in needs.measures)

    def evidence(self, rows: Indexes, references: Indexes | None = None) -> Evidence:
        """`references` are places in `rows`; by default, all."""
        references = np.arange(len(rows)) if references is None else references
        return gather_evidence(
            self.pool.engine,
            self.spec.context,
            self.sample.target,
            [(self.sample.names[row], self.sample.models[row]) for row in rows],
            references,
            {name: matrix[np.ix_(rows, rows[references])] for name, matrix in self.matrices.items()},
            {each.measure: self.pool.quality_values(each, rows) for each in self.spec.needs.qualities},
        )

    def scores(self, trial: Trial, evidence: Evidence) -> Scores:
        """As fractions, whatever the method's unit."""
        with trial.calling(RESULTS):
            scores = verdict_of(self.registry, self.spec, evidence).scores
        top = evidence.target.length if self.method.unit == "residues" else 1
        trial.require(
            self.method.unit == "any" or not ((scores < -ROUNDING) | (scores > top + ROUNDING)).any(),
            "range",
            f"scores ran from {np.fmin.reduce(scores):.4g} to {np.fmax.reduce(scores):.4g}. "
            "CASP files need 0 to 1, "
            'or 0 to the target\'s length with `unit = "residues"`. Declare others with `unit = "any"`.',
        )
        return scores / top

    def check(self) -> None:
        score, names = partial(self.scores, self.trial), self.sample.names
        check_purity(self.trial, score, self.evidence(self.rows), names)
        self.trial.require_same(
            "order",
            (score(self.evidence(self.rows)), score(self.evidence(self.rows[::-1]))[::-1]),
            names,
            "Scores must follow the models, whatever their rows. Break ties by name or share them.",
        )
        self._check_tiny_pools()
        self._check_non_references()

    def _check_tiny_pools(self) -> None:
        servers = np.array([model.prediction.server for model in self.sample.models])
        parts = {"one": self.rows[:1], "two": self.rows[:2], "one server's": self.rows[servers == servers[0]]}
        for which, rows in parts.items():
            self.scores(
                Trial(self.method.name, f"only {which} of {self.sample.situation}"), self.evidence(rows)
            )

    def _check_non_references(self) -> None:
        """The first and the last model lose their votes, so columns no longer line up with rows."""
        trial = Trial(self.method.name, f"{self.sample.situation}, of which two are not references")
        references = self.rows[1:-1]
        with_others = self.scores(trial, self.evidence(self.rows, references))
        trial.require_same(
            "non-references",
            (self.scores(trial, self.evidence(references)), with_others[references]),
            self.sample.names[1:-1],
            "A visitor's upload must change no other score: pool only `evidence.references`.",
        )
