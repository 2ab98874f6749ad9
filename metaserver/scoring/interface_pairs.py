"""Any similarity on the one interface that a target is ranked on.

A similarity that knows of interfaces counts only the contacts between the two sides. For any other, each
model in turn is cut down to its residues near the other side and taken as the native, and the results are
averaged. One side alone still superposes, so unrelated poses keep about half of GDT_TS.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from metaserver.hookspecs import Floats, Indexes, PairBatch, Similarity, Target
from metaserver.scoring.stack import Stack, joined

NEAR = 12.0  # Å between Cβ atoms: the reach of QS-score, and about that of DockQ's 10 Å between any atoms

Compare = Callable[[PairBatch], dict[str, Floats]]


def compare_on_interface(
    similarity: Similarity,
    compare: Compare,
    stack: Stack,
    first: Indexes,
    second: Indexes,
    against_native: bool,
    mappings: Indexes | None,
) -> dict[str, Floats]:
    """A pair is compared on the first model's interface, and again on the second's if that could differ."""
    if not similarity.reads_interface:
        compare = partial(_on_interface_residues, similarity, compare)
    if stack.target.has_equal_chains and mappings is None:
        mappings = stack.chain_mappings(first, second, against_native)
    values = joined(map(compare, stack.batches(first, second, against_native, mappings)))
    differs = first != second
    if similarity.reads_interface:
        differs &= mappings is not None and ~_keep_the_sides(mappings, stack.target)
    if not against_native and len(rest := np.flatnonzero(differs)):
        inverse = None if mappings is None else np.argsort(mappings[rest], axis=1)
        batches = stack.batches(second[rest], first[rest], False, inverse)
        for name, turned in joined(map(compare, batches)).items():
            values[name][rest] = _mean(values[name][rest], turned)
    return values


def _keep_the_sides(mappings: Indexes, target: Target) -> np.ndarray:
    """(P,) whether the chains of one model's interface are matched with those of the other's."""
    side_of = np.zeros(len(target.chains), np.intp)
    for sign, side in zip((1, -1), target.interface or (), strict=True):
        side_of[list(side)] = sign
    return np.asarray(
        (side_of[mappings] == side_of).all(axis=1) | (side_of[mappings] == -side_of).all(axis=1)
    )


def _on_interface_residues(similarity: Similarity, compare: Compare, batch: PairBatch) -> dict[str, Floats]:
    """The native, or else the first model in its place, is cut down to its interface residues."""
    from metaserver.geometry.interfaces.confidence import chain_pair_cutoffs
    from metaserver.geometry.interfaces.neighbours import interface_residues

    assert batch.target.interface
    references, models = batch.directions() if batch.against_native else (batch.first, batch.second)
    cutoffs = chain_pair_cutoffs(batch.target.nucleic_chains, NEAR)
    is_near = interface_residues(batch.cb, batch.target.chain_starts, cutoffs, batch.target.interface)
    has_interface = np.count_nonzero(is_near, axis=1) > 0
    is_kept = is_near | ~has_interface[:, None]

    def with_cut_copies(points: Floats, kept: np.ndarray) -> Floats:
        return np.concatenate([points, np.where(kept[:, :, None], points, np.float32("nan"))])

    needed = {
        need: with_cut_copies(own, is_kept[:, batch.target.atoms.residues]) if need == "atoms" else [*own] * 2
        for need, own in batch.needed.items()
    }
    values = compare(
        replace(
            batch,
            ca=with_cut_copies(batch.ca, is_kept),
            cb=with_cut_copies(batch.cb, is_kept),
            first=models,
            second=references + len(batch.ca),
            against_native=True,
            chain_order=None if batch.chain_order is None else np.tile(batch.chain_order, (2, 1)),
            needed=needed,
        )
    )
    for measure in similarity.measures:
        if measure.higher_is_better and np.isfinite(measure.low):
            values[measure.name][~(has_interface[references] & has_interface[models])] = measure.low
    return values


def _mean(one: Floats, other: Floats) -> Floats:
    """Of those that are not blank."""
    return (np.fmin(one, other) + np.fmax(one, other)) / 2
