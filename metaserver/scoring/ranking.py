"""Ranks a pool by one method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from metaserver.errors import InputError, PluginFailed
from metaserver.hookspecs import Evidence
from metaserver.scoring.calls import ROUNDING
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.estimates.accuracy import is_calibrated, kind_of_pool
from metaserver.scoring.estimates.assembly import with_assembly
from metaserver.scoring.estimates.wording import verdict_in_words
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.sources import ModelSource, family_of, sources_of
from metaserver.scoring.verdicts import verdict_of
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.model import Model

DECIMALS = 6  # beyond these, float32 noise would break ties that names should break
FEWEST_INDEPENDENT_SOURCES = 3
NamedModels = Mapping[int, tuple[str, Model]]  # by position, in the order of the evidence's rows


class AssemblyEstimate(NamedTuple):
    """One model's row of `AssemblyEstimates`. Show it only through `scoring.estimates`."""

    probability: float
    dockq: float
    agreement: float
    basis: str
    own_dockq: float


@dataclass(frozen=True)
class Entry:
    """One model in a ranking."""

    position: int  # in the pool; negative for an external model
    name: str  # as in the table
    model: Model  # its coordinates and confidence
    score: float | None  # None where the method does not apply, or its plugin fails on this model
    weight: float  # its weight as a reference; 0 if it is none
    sampled: bool = False  # compared with a sample of the references only
    fold: float | None = field(default=None, repr=False)  # see `Verdict.fold`
    assembly: AssemblyEstimate | None = field(default=None, repr=False)

    @property
    def server(self) -> str:
        """Who made it."""
        return self.model.prediction.server


@dataclass(frozen=True)
class Ranking:
    """A pool's models in the order of one method."""

    pool: Pool
    spec: MethodSpec
    entries: Sequence[Entry]  # best first; models whose pairs are pending are left out
    notes: Sequence[str] = ()  # what the reader should know about it
    pending_pairs: int = 0
    sample: int | None = None  # how many references were drawn, if the scores are not all exact
    is_sampled_by_default: bool = False
    kind: str | None = None  # of pool, which says which curve gives its expected accuracy
    derived: dict[str, Ranking] = field(
        default_factory=dict, compare=False, repr=False
    )  # by method, as a cache
    # By position: an entry and what is expected of it, as a cache that all juries of a pool share.
    expected: dict[int, tuple[Entry, Any]] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def by_position(self) -> Mapping[int, Entry]:
        return {entry.position: entry for entry in self.entries}

    @cached_property
    def scored(self) -> Sequence[Entry]:
        return [entry for entry in self.entries if entry.score is not None]

    @cached_property
    def members(self) -> Sequence[Entry]:
        """The models that the method was shown, in order of name. One without a score may be a reference."""
        shown = (entry for entry in self.entries if entry.score is not None or entry.weight > 0)
        return sorted(shown, key=lambda entry: entry.name)

    @cached_property
    def compared(self) -> Sequence[Entry]:
        """The members that were compared with all the others: the sample, or else all."""
        return [entry for entry in self.members if not entry.sampled]

    def matrices(self, rows: Sequence[Entry]) -> dict[str, Floats]:
        """What the method read of some members, with a column for each of `compared`."""
        measures, (own, columns) = self.spec.needs.measures, map(positions_of, (rows, self.compared))
        if self.sample:
            return self.pool.columns(measures, own, columns)
        return {name: self.matrix(name, rows, self.compared) for name in measures}

    @cached_property
    def sources(self) -> list[ModelSource]:
        """The groups of the pool's scored models that count as one source each, and why."""
        predictions = (entry.model.prediction for entry in self.scored if entry.position >= 0)
        return sources_of(predictions, self.spec.context.families)

    def family(self, entry: Entry) -> str:
        """The name of its source."""
        return family_of(entry.model.prediction, self.spec.context.families)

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
        positions = list(map(positions_of, sides))
        if np.isin(np.concatenate(positions), pool.ready(Needs((measure,)))).all():
            return pool.matrix(measure, *positions)
        first = [entry.model for entry in rows]
        second = first if columns is None else [entry.model for entry in columns]
        return pool.engine.compare(pool.target, first, second, [measure])[measure]

    @cached_property
    def full_score(self) -> float | None:
        """What a perfect model scores: 1, or the target's length. None if the scores have no such scale."""
        unit = self.pool.engine.registry.methods[self.spec.method].unit
        full = self.pool.target.length if unit == "residues" else 1
        fit = all(-ROUNDING <= (entry.score or 0) / full <= 1 + ROUNDING for entry in self.scored)
        return full if fit and unit != "any" else None

    def fraction(self, entry: Entry) -> float | None:
        """A score from 0 to 1, whatever the method's unit. InputError if the method has no such scale."""
        if entry.score is None:
            return None
        if self.full_score is None:
            raise InputError(
                f"this needs scores from 0 to 1, and those of {self.spec.method} are on another scale "
                f"({self.scored[-1].score:g} to {self.scored[0].score:g} here): choose another method"
            )
        return min(max(entry.score / self.full_score, 0.0), 1.0)


def positions_of(entries: Sequence[Entry]) -> Indexes:
    return np.array([entry.position for entry in entries], np.intp)


def rank(pool: Pool, spec: MethodSpec, progress: Progress = ignore_progress) -> Ranking:
    """Compute what is missing, then rank."""
    pool.fill(spec.needs, progress)
    return rank_ready(pool, spec, pool.ready(spec.needs))


def rank_ready(
    pool: Pool, spec: MethodSpec, positions: Indexes, names: Mapping[int, str] | None = None
) -> Ranking:
    """Rank some ready models as if they were the whole pool. It computes no pair.

    If the pool may change meanwhile, pass the `names` that it had when the positions were taken.
    """
    names = pool.names if names is None else names
    models = {position: (names[position], pool.models[position]) for position in positions.tolist()}
    inapplicable = [name for name in spec.needs.measures if not pool.applies(name)]
    if inapplicable or not models:
        blank = [Entry(position, name, model, None, 0) for position, (name, model) in models.items()]
        measures = map(pool.engine.registry.measures.named, inapplicable)
        ranking = Ranking(pool, spec, blank, [f"{one.name} applies only to {one.scope}." for one in measures])
    else:
        matrices = {name: pool.matrix(name, positions) for name in spec.needs.measures}
        evidence = evidence_among(pool, spec, models, matrices)
        ranking = rank_evidence(pool, spec, models, evidence)
    return with_models_set_aside(ranking, names)


def evidence_among(
    pool: Pool,
    spec: MethodSpec,
    models: NamedModels,
    matrices: Mapping[str, Floats],
    sample: Indexes | None = None,
) -> Evidence:
    """The evidence when these models are each other's references."""
    positions = np.array(list(models))
    qualities = {each.measure: pool.quality_values(each, positions) for each in spec.needs.qualities}
    references = np.arange(len(models))
    return gather_evidence(
        pool.engine, spec.context, pool.target, models.values(), references, matrices, qualities, sample
    )


def rank_evidence(pool: Pool, spec: MethodSpec, models: NamedModels, evidence: Evidence) -> Ranking:
    evidence = with_assembly(evidence, spec)
    verdict = verdict_of(pool.engine.registry, spec, evidence, pool.engine.runner)
    weights = np.zeros(len(models))
    weights[evidence.references] = 1 if verdict.weights is None else verdict.weights
    scores = [
        None if isnan(score) else score for score in verdict.scores.astype(float).round(DECIMALS).tolist()
    ]
    folds = [None] * len(models) if verdict.fold is None else verdict.fold.tolist()
    assemblies: Sequence[AssemblyEstimate | None] = [None] * len(models)
    if evidence.assembly:
        columns = (getattr(evidence.assembly, name).tolist() for name in AssemblyEstimate._fields)
        assemblies = list(map(AssemblyEstimate, *columns))
    is_estimate = np.full(len(models), evidence.sample is not None)
    if evidence.sample:
        is_estimate[evidence.sample.rows] = False
    rows = zip(models.items(), scores, weights.tolist(), is_estimate.tolist(), folds, assemblies, strict=True)
    entries = [Entry(position, name, model, *rest) for (position, (name, model)), *rest in rows]
    entries.sort(key=lambda entry: (entry.score is None, -(entry.score or 0), entry.name))
    cautions = _cautions(evidence) if spec.needs.measures else []  # otherwise it is no consensus
    ranking = Ranking(pool, spec, entries, kind=kind_of_pool(evidence))
    in_words = [str(verdict_in_words(ranking, entries[0]))] if is_calibrated(spec) else []
    return replace(ranking, notes=[*verdict.notes, *in_words, *cautions])


def _cautions(evidence: Evidence) -> list[str]:
    sources = len(np.unique(evidence.families[evidence.references]))
    if sources >= FEWEST_INDEPENDENT_SOURCES:
        return []
    return [f"Only {('one source', 'two sources')[sources - 1]}: consensus means little."]


def with_models_set_aside(ranking: Ranking, names: Mapping[int, str]) -> Ranking:
    aside: dict[int, Entry] = {}
    notes = list(ranking.notes)
    for failed_models in ranking.pool.failed_models(ranking.spec.needs):
        for position, reason in failed_models.reasons.items():
            if position in names and position not in ranking.by_position:
                aside[position] = Entry(position, names[position], ranking.pool.models[position], None, 0)
                notes.append(f"{names[position]} is set aside: {PluginFailed(failed_models.plugin, reason)}")
    return replace(ranking, entries=[*ranking.entries, *aside.values()], notes=notes)
