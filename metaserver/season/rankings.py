"""A target's recent rankings, shared by all who ask the same question."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from metaserver.scoring.choice import Choice
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Ranking, rank_ready
from metaserver.scoring.sampling import Sampler
from metaserver.season.background import in_own_thread, uninterrupted
from metaserver.season.troubles import Troubles
from metaserver.structures.model import Indexes

MOST_KEPT = 32


@dataclass(frozen=True)
class Outlook:
    """How far one choice's pairs had come at one moment."""

    moment: float
    pool: Pool
    choice: Choice
    names: Mapping[int, str]
    ready: Indexes
    pending: int
    set_aside: int
    sample: int | None = None

    @property
    def question(self) -> Hashable:
        region = self.pool.region and self.pool.region.name
        return region, self.choice.method, repr(self.choice.parameters), self.sample

    def rank(self) -> Ranking:
        if self.sample:
            return Sampler(self.pool, self.sample, self.choice.needs.measures, self.names).rank(self.choice)
        return rank_ready(self.pool, self.choice, self.ready, self.names)

    def has_same_answer(self, other: Outlook) -> bool:
        return (
            self.pool is other.pool
            and self.names is other.names
            and self.choice.priors is other.choice.priors
            and (len(self.ready), self.set_aside) == (len(other.ready), other.set_aside)
        )


@dataclass
class Inquiry:
    newest: Outlook
    answered: tuple[Outlook, Ranking] | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Rankings:
    """A question is worked on once at a time, for its newest outlook, so a slow method builds no backlog."""

    def __init__(self, troubles: Troubles) -> None:
        self._troubles = troubles
        self._inquiries: dict[Hashable, Inquiry] = {}

    @uninterrupted
    async def of(self, outlook: Outlook) -> Ranking:
        """The ranking for this outlook, or for a later one."""
        inquiry = self._inquiry(outlook)
        async with inquiry.turn:
            if inquiry.answered is None or not _will_do(inquiry.answered[0], outlook):
                newest = inquiry.newest
                with self._troubles.attempt(outlook.question):
                    inquiry.answered = newest, await in_own_thread(newest.rank)
            ranked, ranking = inquiry.answered
        return replace(
            ranking, pending_pairs=(outlook if ranked.has_same_answer(outlook) else ranked).pending
        )

    def _inquiry(self, outlook: Outlook) -> Inquiry:
        inquiry = self._inquiries.pop(outlook.question, None) or Inquiry(outlook)
        inquiry.newest = max(inquiry.newest, outlook, key=lambda each: each.moment)
        self._inquiries = dict([*self._inquiries.items(), (outlook.question, inquiry)][-MOST_KEPT:])
        return inquiry


def _will_do(ranked: Outlook, wanted: Outlook) -> bool:
    return ranked.moment >= wanted.moment or ranked.has_same_answer(wanted)
