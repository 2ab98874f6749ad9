"""Where a model agrees with the rest of the pool, residue by residue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from metaserver.errors import InputError
from metaserver.hookspecs import from_other_sources
from metaserver.registry import Registry
from metaserver.scoring.calls import compare_residues
from metaserver.scoring.engine import Progress, grid_pairs, ignore_progress, rectangles
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.runners import Task, priority_for, run_all
from metaserver.scoring.stack import Stack
from metaserver.structures.model import Floats

S_SCORE_DISTANCE = np.sqrt(5)
LARGEST_ERROR = 15.0
MOST_REFERENCES = 500  # behind an export's values per residue, which are computed afresh
MOST_VALUES = 2_000_000  # pairs times residues in one task, whose values are all held at once


def reference_weights(
    ranking: Ranking, entries: Sequence[Entry], most: int | None = None
) -> tuple[list[Entry], Floats]:
    """The references that have a say, and an (entries, references) array of how much in each entry.

    A server has no say in its own models unless it is the only one. Past `most` references, an
    evenly spaced selection down the ranking stands for them all.
    """
    references = [entry for entry in ranking.entries if entry.weight > 0]
    if most and len(references) > most:
        references = [
            references[index] for index in np.linspace(0, len(references) - 1, most).round().astype(int)
        ]
    everyone = {entry.position: entry for entry in [*references, *entries]}
    row_of = {position: row for row, position in enumerate(everyone)}
    servers = np.array([entry.server for entry in everyone.values()])
    rows = np.array([row_of[entry.position] for entry in entries], np.intp)
    counted = from_other_sources(servers, rows, np.arange(len(references)))
    return references, np.array([entry.weight for entry in references], np.float32) * counted


def weighted_means(
    ranking: Ranking,
    entries: Sequence[Entry],
    weighted_sums: Callable[[Stack, Floats], Floats],
    width: int,
    plugin: tuple[str, str],
    most_references: int | None,
    progress: Progress,
) -> Floats:
    """(entries, width) values from 0 to 1, averaged over the references; NaN for an entry that has none.

    `weighted_sums(stack, say)` runs as a task, on a stack that holds the columns of `say` and then its rows.
    """
    references, say = reference_weights(ranking, entries, most_references)
    engine, target = ranking.pool.engine, ranking.pool.target
    totals = np.zeros((len(entries), width))
    priority = priority_for(say.size, target.length)
    pairs_each = min(engine.pairs_per_task(say.size, target.length), max(1, MOST_VALUES // width))

    def task(rows: slice, columns: slice) -> Task[Floats]:
        stack = Stack.of(target, [entry.model for entry in [*references[columns], *entries[rows]]])
        return Task(partial(weighted_sums, stack, say[rows, columns]), *plugin, priority)

    tasks = ((cells, task(*cells)) for cells in rectangles(len(entries), len(references), pairs_each))
    for cells, finished in run_all(engine.runner, tasks):
        totals[cells[0]] += finished.result()
        progress(say[cells].size)
    with np.errstate(invalid="ignore"):
        return (totals / say.sum(axis=1, keepdims=True, dtype=float)).clip(0, 1).astype(np.float32)


def local_consensus(
    ranking: Ranking,
    entries: Sequence[Entry],
    measure: str = "s-score",
    most_references: int | None = None,
    progress: Progress = ignore_progress,
) -> Floats:
    """(entries, L) from 0 to 1: a measure at each residue, averaged over the references as they are weighted.

    On `s-score` it is Pcons's local score, on `jury-count` the share of the jury within 3.5 Å, and on
    `qs-score` the share that puts the residue in an interface. NaN where there is nothing to say.
    """
    registry, length = ranking.pool.engine.registry, ranking.pool.target.length
    sums = partial(_weighted_sums, registry, measure)
    return weighted_means(
        ranking, entries, sums, length, _plugin_of(registry, measure), most_references, progress
    )


def member_agreement(
    ranking: Ranking, entry: Entry, members: Sequence[Entry], measure: str = "jury-count"
) -> Floats:
    """(members, L): 3D-Jury's model-centred view, 1 where a member places the residue within 3.5 Å."""
    engine, target = ranking.pool.engine, ranking.pool.target
    if not members:
        return np.empty((0, target.length), np.float32)
    stack = Stack.of(target, [each.model for each in [*members, entry]])
    call = partial(compare_residues, engine.registry, measure, stack, *grid_pairs(1, len(members)))
    task = Task(call, *_plugin_of(engine.registry, measure), priority_for(len(members), target.length))
    return engine.runner.submit(task).result()


def local_confidence(
    ranking: Ranking,
    entries: Sequence[Entry],
    most_references: int | None = None,
    progress: Progress = ignore_progress,
) -> Floats:
    """(entries, L) from 0 to 100: the local S-score, or the model's own confidence if it has no reference."""
    confidence = 100 * local_consensus(ranking, entries, "s-score", most_references, progress)
    for row, entry in zip(confidence, entries, strict=True):
        if np.isnan(row).all() and entry.model.confidence is not None:
            row[:] = entry.model.confidence
    return confidence


def estimated_error(confidence: Floats) -> Floats:
    """In Å, as Pcons has it: the distance at which a residue's S-score would be `confidence` / 100."""
    with np.errstate(divide="ignore"):
        return np.minimum(S_SCORE_DISTANCE * np.sqrt(100 / confidence - 1), LARGEST_ERROR).astype(np.float32)


def _plugin_of(registry: Registry, measure: str) -> tuple[str, str]:
    if not registry.measures.named(measure).per_residue:
        raise InputError(f"{measure} has no per-residue values")
    return registry.source_of(measure).name, registry.measures.providers[measure]


def _weighted_sums(registry: Registry, measure: str, stack: Stack, say: Floats) -> Floats:
    values = compare_residues(registry, measure, stack, *grid_pairs(*say.shape))
    return np.einsum("rc,rcl->rl", say, values.reshape(*say.shape, -1))
