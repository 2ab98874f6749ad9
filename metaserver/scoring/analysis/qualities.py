"""Quality scores of a ranking's models, whichever method ranked them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.method_spec import resolve_quality
from metaserver.scoring.quality_scores import QualityValues
from metaserver.scoring.ranking import Entry, Ranking, positions_of


def quality_values(
    ranking: Ranking,
    measures: Iterable[str],
    entries: Sequence[Entry] | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress = ignore_progress,
) -> dict[str, QualityValues]:
    """By measure: the values of some of its entries, or of all, by model, residue and chain pair.

    Only what is not yet known is computed. A model that the plugin fails on is blank. `overrides` sets
    parameters, by `quality.key`; otherwise they are those that the ranking's method used, or as configured.
    """
    pool, engine = ranking.pool, ranking.pool.engine
    positions = positions_of(ranking.entries if entries is None else entries)
    used = {} if overrides else {spec.measure: spec for spec in ranking.spec.needs.qualities}
    values = {}
    for measure in measures:
        spec = used.get(measure) or resolve_quality(
            engine.registry, ranking.spec.context, measure, overrides, engine.runner
        )
        pool.quality(spec).fill(progress, positions)
        values[measure] = pool.quality_values(spec, positions)
    return values
