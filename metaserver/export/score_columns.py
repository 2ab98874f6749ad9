"""Single-model scores as columns: for whole models, their interfaces or their residues."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from metaserver.scoring.analysis.qualities import quality_values
from metaserver.scoring.quality_scores import QualityValues
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.structures.target import Interface

SIDES = "sides"  # the parameter by which a quality score takes two groups of chains


def score_values(
    ranking: Ranking, entries: Sequence[Entry], measure: str, settings: Mapping[str, Any]
) -> QualityValues:
    """Where the ranking is on an interface, a model's value is that interface's, if the score has one."""
    pool, registry = ranking.pool, ranking.pool.engine.registry
    quality, sides = registry.quality_of(measure), pool.target.interface
    takes_groups = SIDES in quality.parameters.model_fields
    if not (pool.region and sides and takes_groups and sum(map(len, sides)) > 2):
        values = quality_values(ranking, [measure], entries, settings)[measure]
        if sides and values.per_chain_pair is not None:
            return replace(values, per_model=highest_across(values.per_chain_pair, sides))
        return values

    rows_by_sides = defaultdict(list)
    for row, entry in enumerate(entries):
        _, chains = pool.region.places(pool.whole.models[entry.position])
        rows_by_sides[tuple(tuple(chains[chain] for chain in side) for side in sides)].append(row)
    between = np.empty(len(entries), np.float32)
    for own, rows in rows_by_sides.items():
        overrides = {**settings, f"{quality.name}.{SIDES}": own}
        some = quality_values(ranking, [measure], [entries[row] for row in rows], overrides)
        between[rows] = some[measure].per_model
    return QualityValues(between, None, None)


def highest_across(per_chain_pair: Floats, sides: Interface) -> Floats:
    """Of (..., C, C) values, among the pairs with a chain on each side, in either direction."""
    across = np.fmax(per_chain_pair, per_chain_pair.swapaxes(-1, -2)).take(sides[0], -2).take(sides[1], -1)
    return np.fmax.reduce(across, axis=(-2, -1))
