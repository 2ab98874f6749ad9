"""Splits one chain into the compact units within which distances are much surer than between them."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

import numpy as np

from metaserver.scoring.pair_table import runs
from metaserver.structures.arrays import Floats, Indexes, Mask

RIGID = 1.5  # Å: the mean error of distances up to which two groups of residues are one unit
CONTRAST = 2  # how many times larger it must be between two units than within either
FEWEST_RESIDUES = 30
MOST_ROWS = 400  # of a longer chain, every second or third residue stands for the rest
SHORTEST_STRETCH, LONGEST_LOOP = 8, 30
CONTACT, NEAR_IN_SEQUENCE, FEWEST_CONTACTS = 10, 6, 3  # Å, residues, and per residue: a lone helix has none


def rigid_units(ca: Floats, eligible: Mask, errors_among: Callable[[Indexes], Floats]) -> list[Mask]:
    """In order along the chain; none unless there are two. The errors of distances are symmetric, in Å."""
    rows = np.flatnonzero(eligible)
    if len(rows) < 2 * FEWEST_RESIDUES:
        return []
    step = -(-len(rows) // MOST_ROWS)
    rows = rows[::step]
    errors = errors_among(rows)
    if errors.max() <= RIGID:
        return []
    contacts = (distances(ca[rows]) < CONTACT) & (np.abs(rows[:, None] - rows) > NEAR_IN_SEQUENCE)
    groups = [
        group
        for group in _clusters(errors)
        if step * len(group) >= FEWEST_RESIDUES
        and step * contacts[np.ix_(group, group)].sum() >= FEWEST_CONTACTS * len(group)
    ]
    labels = np.full(len(ca), -1)
    for label, group in enumerate(_merged(groups, errors)):
        labels[rows[group]] = label
    labels = _as_stretches(labels, max(step, SHORTEST_STRETCH))
    units = [unit for label in range(len(groups)) if (unit := labels == label).sum() >= FEWEST_RESIDUES]
    return sorted(units, key=lambda unit: unit.argmax()) if len(units) > 1 else []


def distances(points: Floats) -> Floats:
    return np.asarray(np.sqrt(sum(np.square(axis[:, None] - axis) for axis in points.T)))


def _clusters(errors: Floats) -> list[Indexes]:
    from scipy.cluster.hierarchy import fcluster, linkage

    labels = fcluster(linkage(errors[np.triu_indices(len(errors), 1)], "average"), RIGID, "distance")
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _merged(groups: list[Indexes], errors: Floats) -> list[Indexes]:
    """Errors grow with distance even in one body, so a large or noisy one may have been cut for no reason."""
    groups = list(groups)

    def between(one: int, other: int) -> float:
        return float(errors[np.ix_(groups[one], groups[other])].mean())

    def contrast(pair: tuple[int, int]) -> float:
        return between(*pair) / max(*(between(each, each) for each in pair), 1e-3)

    while len(groups) > 1:
        one, other = closest = min(combinations(range(len(groups)), 2), key=contrast)
        if contrast(closest) >= CONTRAST:
            break
        groups[one] = np.union1d(groups[one], groups.pop(other))
    return groups


def _as_stretches(labels: Indexes, longest_gap: int) -> Indexes:
    """Labels from 0, or -1 for none, as a range can name them: short stretches go, and loops join."""
    labels = _filled(labels, longest_gap)
    for label in range(labels.max() + 1):
        for start, stop in runs(labels == label):
            if stop - start < SHORTEST_STRETCH:
                labels[start:stop] = -1
    return _filled(labels, LONGEST_LOOP)


def _filled(labels: Indexes, longest: int) -> Indexes:
    labels = labels.copy()
    for start, stop in runs(labels < 0):
        if start and stop < len(labels) and stop - start <= longest and labels[start - 1] == labels[stop]:
            labels[start:stop] = labels[stop]
    return labels
