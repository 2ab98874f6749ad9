"""Where a model agrees with the rest of the pool, residue by residue. Agreement is not an estimate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from metaserver.errors import InputError
from metaserver.hookspecs import from_other_sources
from metaserver.registry import Registry
from metaserver.scoring.calls import compare_residues
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.pair_tasks import Pairs, PairTasks
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry, Ranking, positions_of
from metaserver.scoring.stack import Stack, spread_mappings
from metaserver.structures.arrays import Floats, Indexes

S_SCORE_DISTANCE = np.sqrt(5)
LARGEST_ERROR = 15.0
MOST_REFERENCES = 200  # behind all agreement that is shown or written, which is computed afresh

# As `compare_residues`: some values for each pair.
Compare = Callable[[Registry, str, Stack, Indexes, Indexes, Indexes | None], Floats]


def reference_weights(
    ranking: Ranking, entries: Sequence[Entry], most: int | None = None
) -> tuple[list[Entry], Floats]:
    """The references that have a weight, and an (entries, references) array of that weight for each entry.

    A family has no weight for its own models, unless that would leave them one reference or none. Past
    `most` references, an evenly spaced selection down the ranking stands for them all.
    """
    references = [entry for entry in ranking.entries if entry.weight > 0]
    if most and len(references) > most:
        references = [
            references[index] for index in np.linspace(0, len(references) - 1, most).round().astype(int)
        ]
    everyone = {entry.position: entry for entry in [*references, *entries]}
    row_of = {position: row for row, position in enumerate(everyone)}
    families = np.array([ranking.family(entry) for entry in everyone.values()])
    rows = np.array([row_of[entry.position] for entry in entries], np.intp)
    counted = from_other_sources(families, rows, np.arange(len(references)))
    counted = np.where(
        counted.sum(axis=1, keepdims=True) > 1, counted, rows[:, None] != np.arange(len(references))
    )
    return references, np.array([entry.weight for entry in references], np.float32) * counted


def weighted_means(
    ranking: Ranking,
    entries: Sequence[Entry],
    measure: str,
    compare: Compare,
    width: int,
    most_references: int | None,
    progress: Progress,
) -> Floats:
    """(entries, width) values from 0 to 1, averaged over the references; NaN for an entry that has none."""
    references, weights = reference_weights(ranking, entries, most_references)
    registry, totals = ranking.pool.engine.registry, np.zeros((len(entries), width))
    tasks, columns = tasks_among(ranking.pool, entries, references), len(references)

    def call(stack: Stack, within: Pairs, pairs: Pairs) -> Callable[[], Floats]:
        own_weights = weights[pairs.first - columns, pairs.second].reshape(len(np.unique(pairs.first)), -1)
        return partial(_weighted_sums, partial(compare, registry, measure, stack), within, own_weights)

    for _, pairs, finished in tasks.run(tasks.grids(columns, width), [(registry.source_of(measure), call)]):
        totals[np.unique(pairs.first) - columns] += finished.result()
        progress(len(pairs))
    with np.errstate(invalid="ignore"):
        return (totals / weights.sum(axis=1, keepdims=True, dtype=float)).clip(0, 1).astype(np.float32)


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
    _require_per_residue(ranking, measure)
    length = ranking.pool.target.length
    return weighted_means(ranking, entries, measure, compare_residues, length, most_references, progress)


def member_agreement(
    ranking: Ranking, entry: Entry, members: Sequence[Entry], measure: str = "jury-count"
) -> Floats:
    """(members, L): 1 where a member places a residue within 3.5 Å of the entry's, as 3D-Jury shows it."""
    _require_per_residue(ranking, measure)
    return compare_by_residue(ranking.pool, [entry], members, measure)[0][0]


def compare_by_residue(
    pool: Pool, rows: Sequence[Entry], columns: Sequence[Entry], measure: str, as_natives: bool = False
) -> tuple[Floats, Indexes]:
    """Each (rows, columns, L): the values, and the column's residue that goes with each of the row's.

    With `as_natives`, each row is scored as if the column were the truth.
    """
    length = pool.target.length
    values = np.empty((len(rows), len(columns), length), np.float32)
    residues = np.broadcast_to(np.arange(length), values.shape)
    if pool.target.has_equal_chains:
        residues = residues.copy()

    tasks = tasks_among(pool, rows, columns)
    # In one task, since measuring a model's distances costs more than comparing them.
    grid = Pairs.grid(len(columns) + np.arange(len(rows)), np.arange(len(columns)))
    jobs = [(None, grid)] if len(grid) else []
    for _, pairs, finished in tasks.run(jobs, [pool.engine.details(compare_residues, measure, as_natives)]):
        cells = pairs.first - len(columns), pairs.second
        values[cells] = finished.result()
        if pairs.mappings is not None:
            residues[cells] = spread_mappings(pairs.mappings, pool.target.chain_starts)
    return values, residues


def local_confidence(
    ranking: Ranking,
    entries: Sequence[Entry],
    most_references: int | None = None,
    progress: Progress = ignore_progress,
) -> Floats:
    """Each residue's agreement with the references after superposition: (entries, L) from 0 to 100.

    It is the local S-score, or the model's own confidence if it has no reference. By default all references
    count or, in a sampled ranking, 200 of them.
    """
    most_references = most_references or (MOST_REFERENCES if ranking.sample else None)
    confidence = 100 * local_consensus(ranking, entries, "s-score", most_references, progress)
    for row, entry in zip(confidence, entries, strict=True):
        if np.isnan(row).all() and entry.model.confidence is not None:
            row[:] = entry.model.confidence
    return confidence


def estimated_error(confidence: Floats) -> Floats:
    """Turns `local_confidence` into Å, as Pcons does: the distance at which the S-score has that value."""
    with np.errstate(divide="ignore"):
        return np.minimum(S_SCORE_DISTANCE * np.sqrt(100 / confidence - 1), LARGEST_ERROR).astype(np.float32)


def _require_per_residue(ranking: Ranking, measure: str) -> None:
    if not ranking.pool.engine.registry.measures.named(measure).per_residue:
        raise InputError(f"{measure} has no per-residue values")


def tasks_among(pool: Pool, rows: Sequence[Entry], columns: Sequence[Entry]) -> PairTasks:
    """Its models are the columns and then the rows. It shares the pool's chain mappings."""
    everyone = [*columns, *rows]
    return PairTasks(
        pool.engine.registry,
        pool.engine.runner,
        pool.target,
        [entry.model for entry in everyone],
        len(rows) * len(columns),
        known_mappings=pool.chain_mappings,
        positions=positions_of(everyone),
    )


def _weighted_sums(compare: Callable[..., Floats], pairs: Pairs, weights: Floats) -> Floats:
    """The pairs are a grid, of the shape of `weights`."""
    values = compare(pairs.first, pairs.second, pairs.mappings)
    return np.einsum("rc,rcv->rv", weights, values.reshape(*weights.shape, -1))
