"""The contract of a consensus method."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from metaserver.hookspecs import Consensus, Evidence, Quality, Scores, Similarity
from metaserver.scoring.calls import ROUNDING, judge_models, run_method
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.method_spec import resolve_method
from metaserver.structures.model import Indexes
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
    "`score` returns one finite number for each of the N rows. Matrices are N by R, not always square; "
    "a model may have no independent reference; confidence and self-scores may be NaN. "
    "Measures other than gdt-ts must be asked for in `similarities`."
)


def check_consensus(
    method: Consensus,
    *,
    parameters: Mapping[str, Any] | None = None,
    uses: Iterable[Similarity | Quality] = (),
    slowest: float = 1,
) -> Speed:
    """Raise `ContractBroken` at the first broken rule.

    `uses` holds what the method reads, unless that is installed. `slowest` is in seconds a ranking.
    """
    declared(method, Consensus, "description")
    with engine_with(method, *uses) as engine:
        hearings = [_Hearing(engine, method, parameters, sample) for sample in samples()]
    hearings = [hearing for hearing in hearings if hearing.applies]
    for hearing in hearings:
        hearing.check()
    calls = [partial(each.scores, each.trial, each.evidence(each.rows)) for each in hearings]
    check_threads(method.name, calls)
    return timed(method.name, calls[0], 1, f"ranking of {len(hearings[0].rows)} models", slowest)


class _Hearing:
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
            self.quality = {
                name: judge_models(self.registry, name, target, models) for name in needs.qualities
            }
        self.applies = all(self.registry.measures[name].applies_to(target) for name in needs.measures)

    def evidence(self, rows: Indexes, references: Indexes | None = None) -> Evidence:
        """`references` are places in `rows`; by default, all."""
        references = np.arange(len(rows)) if references is None else references
        return gather_evidence(
            self.registry,
            self.spec.context,
            self.sample.target,
            [(self.sample.names[row], self.sample.models[row]) for row in rows],
            references,
            {name: matrix[np.ix_(rows, rows[references])] for name, matrix in self.matrices.items()},
            {name: values[rows] for name, values in self.quality.items()},
        )

    def scores(self, trial: Trial, evidence: Evidence) -> Scores:
        """As fractions, whatever the method's unit."""
        with trial.calling(RESULTS):
            scores = run_method(self.registry, self.method.name, evidence, self.spec.parameters).scores
        top = evidence.target.length if self.method.unit == "residues" else 1
        trial.require(
            scores.min() >= -ROUNDING and scores.max() <= top + ROUNDING,
            "range",
            f"scores ran from {scores.min():.4g} to {scores.max():.4g}. Pages and CASP files need 0 to 1, "
            'or 0 to the target\'s length with `unit = "residues"`.',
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
        self._check_guests()

    def _check_tiny_pools(self) -> None:
        servers = np.array([model.prediction.server for model in self.sample.models])
        parts = {"one": self.rows[:1], "two": self.rows[:2], "one server's": self.rows[servers == servers[0]]}
        for which, rows in parts.items():
            self.scores(
                Trial(self.method.name, f"only {which} of {self.sample.situation}"), self.evidence(rows)
            )

    def _check_guests(self) -> None:
        """The first and the last model lose their votes, so columns no longer line up with rows."""
        trial = Trial(self.method.name, f"{self.sample.situation}, of which two are not references")
        references = self.rows[1:-1]
        with_guests = self.scores(trial, self.evidence(self.rows, references))
        trial.require_same(
            "non-references",
            (self.scores(trial, self.evidence(references)), with_guests[references]),
            self.sample.names[1:-1],
            "A visitor's upload must change no other score: pool only `evidence.references`.",
        )
