"""Which model of a sample stands for each of the others, and which models should join the sample."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from metaserver.geometry.arrays import Doubles
from metaserver.hookspecs import Floats, Indexes, Sample
from metaserver.scoring.sources import FULL_SOURCE


def sample_of(similarities: Collection[Floats], rows: Indexes) -> Sample:
    """From (N, K) matrices against the models in `rows`.

    Two models can stand in for each other if they are equally similar to all of the sample. That tells more
    than their similarity to each other, which is low for any two scattered models.
    """
    selves = rows, np.arange(len(rows))
    profiles = np.stack(list(similarities), axis=1)
    # A model's likeness to itself would set it apart from its neighbours.
    profiles[selves[0], :, selves[1]] = 0
    profiles[selves[0], :, selves[1]] = profiles.max(axis=0).T
    profiles = profiles.reshape(len(profiles), -1)
    profiles -= profiles.mean(axis=0)
    squares = np.einsum("mk,mk->m", profiles, profiles)
    distances = squares[rows] - 2 * profiles @ profiles[rows].T
    distances[selves] = -np.inf
    stand_ins = distances.argmin(axis=1)
    return Sample(rows, stand_ins, np.sqrt(np.maximum(distances.min(axis=1) + squares, 0)))


def draw(
    fingerprints: Indexes, sources: Indexes, taken: Indexes, count: int, distances: Floats | None = None
) -> Indexes:
    """Rows of models that aren't `taken`: one from each source that has none, and the rest at random.

    Each source has the same chance, and within it a model's chance grows with the distance from its stand-in.
    A model's lot comes from its coordinates, so the order of arrival changes nothing, and one more model
    seldom changes the draw.
    """
    chances: Doubles = 1 / np.maximum(np.bincount(sources)[sources], FULL_SOURCE)
    if distances is not None:
        chances *= distances + 1e-9
    structures = np.unique(fingerprints, return_inverse=True)[1]
    # One of several copies stands for them all.
    chances = np.bincount(structures, chances).astype(float)[structures]
    # In a race of exponential waiting times, the first to finish are a draw by those chances.
    waits = -np.log((fingerprints % (1 << 32) + 0.5) / (1 << 32)) / chances
    order = np.argsort(waits, kind="stable")
    firsts = best_of_each(order[~np.isin(sources[order], sources[taken])], sources)
    return new_structures(np.concatenate([firsts, order]), fingerprints, taken)[:count]


def new_structures(order: Indexes, fingerprints: Indexes, taken: Indexes) -> Indexes:
    """The rows in `order`, less the copies of an earlier one and of those that are `taken`."""
    return best_of_each(order[~np.isin(fingerprints[order], fingerprints[taken])], fingerprints)


def best_of_each(order: Indexes, groups: Indexes) -> Indexes:
    """Those of the rows in `order` that are the first of their group."""
    return order[np.sort(np.unique(groups[order], return_index=True)[1])]
