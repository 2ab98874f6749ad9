"""All that a target's page says about one ranking. Parts that are still being worked out are None."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from metaserver.hookspecs import Consensus
from metaserver.scoring.analysis.lead import Lead
from metaserver.scoring.estimates.domains import Domain
from metaserver.scoring.estimates.expectations import Expectation
from metaserver.scoring.estimates.residue_references import MOST_REFERENCES
from metaserver.scoring.estimates.wording import PoolVerdict
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import FEWEST_INDEPENDENT_SOURCES, Entry, Ranking
from metaserver.scoring.sampling import DEFAULT_PLAN, SAMPLED
from metaserver.web.views.chain_map import ChainMap
from metaserver.web.views.interface_columns import Column
from metaserver.web.views.query_string import Slice
from metaserver.web.views.residues import (
    Strip,
    UnreliableRegions,
    local_scores,
    unreliable_regions,
)
from metaserver.web.views.rows import ModelRow, RankedEntry, row_of, same_model_in


@dataclass(frozen=True)
class MethodColumn:
    method: Consensus
    ranking: Ranking | None
    error: str | None = None

    @property
    def decimals(self) -> int:
        return 1 if self.method.unit == "residues" else 3

    def scored(self, entry: Entry) -> Entry | None:
        return same_model_in(self.ranking, entry)


@dataclass
class RankingTable:
    pool: Pool
    columns: Sequence[MethodColumn]  # the first one orders the models
    shown: Slice[RankedEntry]
    expectations: Mapping[int, Expectation] = field(default_factory=dict)
    strips: Mapping[int, Strip] = field(default_factory=dict)
    lead: Lead | None = None
    unreliable: UnreliableRegions | None = None  # the leader's
    domains: Sequence[Domain] = ()  # the leader's
    errors: Sequence[str] = ()  # with any of the parts that follow the page
    verdict: PoolVerdict | None = None
    chain_map: ChainMap | None = None  # the leader's
    own_scores: Mapping[str, Column] = field(default_factory=dict)  # of a complex: ipTM and ipSAE
    short_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def ranking(self) -> Ranking | None:
        return self.columns[0].ranking

    @property
    def leader(self) -> ModelRow | None:
        return self._row(1, self.ranking.scored[0]) if self.ranking and self.ranking.scored else None

    @property
    def rows(self) -> list[tuple[ModelRow, Entry]]:
        return [(self._row(place, entry), entry) for place, entry in self.shown.items]

    @cached_property
    def near_ties(self) -> set[int]:
        return {entry.position for entry in self.lead.near_ties} if self.lead else set()

    @property
    def near_tie_names(self) -> list[str]:
        return [self.short(entry.name) for entry in self.lead.near_ties] if self.lead else []

    @property
    def has_few_sources(self) -> bool:
        return self.lead is not None and self.lead.independent_servers < FEWEST_INDEPENDENT_SOURCES

    @property
    def progress(self) -> float:
        """The share of the pairs that is known."""
        if not self.ranking:
            return 0
        passes = self.pool.passes(self.ranking.spec.needs.measures)
        pairs = passes * math.comb(len(self.pool.names) + 1, 2)
        if self.ranking.is_sampled_by_default:
            pairs = DEFAULT_PLAN.expected_pairs(self.pool, self.ranking.spec)
        return max(0, 1 - self.ranking.pending_pairs / max(pairs, 1))

    @property
    def failed_plugins(self) -> Mapping[str, str]:
        """Those that did not load, with the reason."""
        return self.pool.engine.registry.failures

    @property
    def is_all_zero(self) -> bool:
        """Then the order is by name, and means nothing."""
        scored = self.ranking.scored if self.ranking else []
        return len(scored) > 1 and scored[0].score == scored[-1].score == 0

    @property
    def withdrawn(self) -> list[int]:
        """The numbers of the models that were excluded or revised."""
        models, names = self.pool.models, self.pool.names
        if len(models) == len(names):
            return []
        return [model.prediction.number for position, model in enumerate(models) if position not in names]

    @property
    def lddt_references(self) -> int | None:
        """How many models the strips rest on, if not all."""
        return MOST_REFERENCES if len(self.pool.names) > MOST_REFERENCES else None

    def short(self, name: str) -> str:
        return self.short_names.get(name, name)

    @property
    def headline(self) -> str:
        """The verdict's. Of several interfaces some may be right, as the map beside it shows."""
        assert self.verdict
        if self.verdict.level != "nothing" or len(self.pool.whole.target.chains) < 3:
            return self.verdict.headline
        subject = "this interface" if self.pool.target.interface else "the whole assembly"
        return f"No model is likely to have {subject} right"

    @property
    def sample_note(self) -> str | None:
        notes = self.ranking.notes if self.ranking else []
        return next((note for note in notes if note.startswith(SAMPLED)), None)

    @property
    def notes(self) -> str:
        """The ranking's, less those that have a place of their own: the sample's and the verdict."""
        notes = [note for note in self.ranking.notes if note != self.sample_note] if self.ranking else []
        if self.verdict and self.verdict.level != "unknown":
            notes = [note for note in notes if not note.startswith(self.verdict.headline)]
        text = " ".join(notes)
        return text.replace(self.leader.model, self.short(self.leader.model)) if self.leader else text

    def _row(self, place: int | None, entry: Entry) -> ModelRow:
        return row_of(place, entry, self.expectations.get(entry.position))


def leaders_unreliable_regions(ranking: Ranking) -> UnreliableRegions:
    return unreliable_regions(local_scores(ranking, ranking.scored[:1])[0], ranking.pool, ranking.scored[0])
