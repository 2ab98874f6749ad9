"""Ranks a pool by one method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from metaserver.errors import PluginFailed
from metaserver.hookspecs import Evidence, Verdict
from metaserver.scoring.calls import reach_verdict
from metaserver.scoring.choice import Choice
from metaserver.scoring.engine import Engine, Progress, ignore_progress
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.runners import Task
from metaserver.structures.model import Floats, Indexes, Model

DECIMALS = 6  # beyond these, float32 noise would break ties that names should break
INSTANT_CELLS = 1500 * 1500
FEWEST_INDEPENDENT_SOURCES = 3
NamedModels = Mapping[int, tuple[str, Model]]  # by position, in the order of the evidence's rows


@dataclass(frozen=True)
class Entry:
    position: int  # in the pool; negative for a guest
    name: str
    model: Model
    score: float | None  # None where the method does not apply, or its plugin fails on this model
    weight: float  # its say as a reference; 0 if it has none
    sampled: bool = False  # compared with a sample of the references only

    @property
    def server(self) -> str:
        return self.model.prediction.server


@dataclass(frozen=True)
class Ranking:
    pool: Pool
    choice: Choice
    entries: Sequence[Entry]  # best first; models whose pairs are pending are left out
    notes: Sequence[str] = ()
    pending_pairs: int = 0
    sample: int | None = None  # how many references were drawn, if the scores are not all exact

    @cached_property
    def by_position(self) -> Mapping[int, Entry]:
        return {entry.position: entry for entry in self.entries}

    @cached_property
    def scored(self) -> Sequence[Entry]:
        return [entry for entry in self.entries if entry.score is not None]

    def on_whole_target(self) -> Ranking:
        """The same scores and weights, with the models no longer cut down to a range."""
        pool = self.pool.whole
        if pool is self.pool:
            return self
        entries = [replace(entry, model=pool.models[entry.position]) for entry in self.entries]
        return replace(self, pool=pool, entries=entries)

    def matrix(self, measure: str, rows: Sequence[Entry], columns: Sequence[Entry] | None = None) -> Floats:
        """A measure among some entries: looked up if it is known, or else computed for them alone."""
        pool, sides = self.pool, (rows, rows if columns is None else columns)
        positions = [np.array([entry.position for entry in side], np.intp) for side in sides]
        if np.isin(np.concatenate(positions), pool.ready(Needs((measure,)))).all():
            return pool.matrix(measure, *positions)
        first, second = ([entry.model for entry in side] for side in sides)
        return pool.engine.compare(pool.target, first, second, [measure])[measure]

    def fraction(self, entry: Entry) -> float | None:
        """A score from 0 to 1, whatever the method's unit."""
        if entry.score is None:
            return None
        in_residues = self.pool.engine.registry.methods[self.choice.method].unit == "residues"
        return min(max(entry.score / (self.pool.target.length if in_residues else 1), 0.0), 1.0)


def rank(pool: Pool, choice: Choice, progress: Progress = ignore_progress) -> Ranking:
    """Compute what is missing, then rank."""
    pool.fill(choice.needs, progress)
    return rank_ready(pool, choice, pool.ready(choice.needs))


def rank_ready(
    pool: Pool, choice: Choice, positions: Indexes, names: Mapping[int, str] | None = None
) -> Ranking:
    """Rank some ready models as if they were the whole pool. It computes no pair.

    If the pool may change meanwhile, pass the `names` that it had when the positions were taken.
    """
    names = pool.names if names is None else names
    models = {position: (names[position], pool.models[position]) for position in positions.tolist()}
    inapplicable = [name for name in choice.needs.measures if not pool.applies(name)]
    if inapplicable or not models:
        blank = [Entry(position, name, model, None, 0) for position, (name, model) in models.items()]
        ranking = Ranking(
            pool, choice, blank, [f"{name} applies only to complexes." for name in inapplicable]
        )
    else:
        matrices = {name: pool.matrix(name, positions) for name in choice.needs.measures}
        evidence = evidence_among(pool, choice, models, matrices)
        ranking = rank_evidence(pool, choice, models, evidence)
    return _with_models_set_aside(ranking, names)


def evidence_among(
    pool: Pool, choice: Choice, models: NamedModels, matrices: Mapping[str, Floats]
) -> Evidence:
    """The evidence when these models are each other's references."""
    quality = {name: pool.quality(name).of(np.array(list(models))) for name in choice.needs.qualities}
    references = np.arange(len(models))
    return gather_evidence(
        pool.engine.registry, choice.priors, pool.target, models.values(), references, matrices, quality
    )


def rank_evidence(pool: Pool, choice: Choice, models: NamedModels, evidence: Evidence) -> Ranking:
    verdict = _deliberate(pool.engine, choice, evidence)
    weights = np.zeros(len(models))
    weights[evidence.references] = 1 if verdict.weights is None else verdict.weights
    scores = verdict.scores.astype(float).round(DECIMALS).tolist()
    rows = zip(models.items(), scores, weights.tolist(), strict=True)
    entries = [
        Entry(position, name, model, score, weight) for (position, (name, model)), score, weight in rows
    ]
    entries.sort(key=lambda entry: (-(entry.score or 0), entry.name))
    return Ranking(pool, choice, entries, [*verdict.notes, *_cautions(evidence)])


def _deliberate(engine: Engine, choice: Choice, evidence: Evidence) -> Verdict:
    call = partial(reach_verdict, engine.registry, choice.method, evidence, choice.parameters)
    is_small = len(evidence.names) * len(evidence.references) <= INSTANT_CELLS
    provider = engine.registry.methods.providers[choice.method]
    task = Task(call, choice.method, provider, "instant" if is_small else "bulk")
    return engine.runner.submit(task).result()


def _cautions(evidence: Evidence) -> list[str]:
    sources = len(np.unique(evidence.families[evidence.references]))
    if sources >= FEWEST_INDEPENDENT_SOURCES:
        return []
    return [
        f"Only {('one independent server', 'two independent servers')[sources - 1]}: consensus means little."
    ]


def _with_models_set_aside(ranking: Ranking, names: Mapping[int, str]) -> Ranking:
    aside: dict[int, Entry] = {}
    notes = list(ranking.notes)
    for culprits in ranking.pool.culprits(ranking.choice.needs):
        for position, reason in culprits.reasons.items():
            if position in names:
                aside[position] = Entry(position, names[position], ranking.pool.models[position], None, 0)
                notes.append(f"{names[position]} is set aside: {PluginFailed(culprits.plugin, reason)}")
    return replace(ranking, entries=[*ranking.entries, *aside.values()], notes=notes)
