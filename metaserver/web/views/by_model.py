"""Results by model that no method or jury changes, kept until the models that vote on residues change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from metaserver.scoring.context import RankingContext
from metaserver.scoring.estimates.residue_references import References, references_of
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.model import Model

Value = TypeVar("Value")


@dataclass(frozen=True)
class _Kept:
    references: References
    context: RankingContext
    results: dict[Hashable, WeakKeyDictionary[Model, Any]] = field(
        default_factory=lambda: defaultdict(WeakKeyDictionary)
    )


_kept: WeakKeyDictionary[Pool, _Kept] = WeakKeyDictionary()


def kept_by_model(
    work: Callable[[Ranking, Sequence[Entry]], Sequence[Value]], ranking: Ranking, entries: Sequence[Entry]
) -> list[Value]:
    """`work(ranking, entries)`, done only for the entries that are new to it."""
    references, context = references_of(ranking.on_whole_target()), ranking.spec.context
    kept = _kept.get(ranking.pool)
    if kept is None or kept.references is not references or kept.context is not context:
        kept = _kept[ranking.pool] = _Kept(references, context)
    results = kept.results[work]
    if new := [entry for entry in entries if entry.model not in results]:
        results.update(zip((entry.model for entry in new), work(ranking, new), strict=True))
    return [results[entry.model] for entry in entries]
