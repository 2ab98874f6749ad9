"""A target's recent rankings, shared by all who ask the same question."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from metaserver.runtime.background import in_own_thread, uninterrupted
from metaserver.scoring.analysis.sampling import Sampler
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Ranking, rank_ready
from metaserver.season.plugin_failures import PluginFailures
from metaserver.structures.model import Indexes

MOST_KEPT = 32


@dataclass(frozen=True)
class Outlook:
    """How far one choice's pairs had come at one moment."""

    moment: float
    pool: Pool
    spec: MethodSpec
    names: Mapping[int, str]
    ready: Indexes
    pending: int
    set_aside: int
    sample: int | None = None

    @property
    def key(self) -> Hashable:
        region = self.pool.region and self.pool.region.name
        return region, self.spec.method, repr(self.spec.parameters), self.sample

    def rank(self) -> Ranking:
        if self.sample:
            return Sampler(self.pool, self.sample, self.spec.needs.measures, self.names).rank(self.spec)
        return rank_ready(self.pool, self.spec, self.ready, self.names)

    def has_same_answer(self, other: Outlook) -> bool:
        return (
            self.pool is other.pool
            and self.names is other.names
            and self.spec.context is other.spec.context
            and (len(self.ready), self.set_aside) == (len(other.ready), other.set_aside)
        )


@dataclass
class Question:
    newest: Outlook
    answered: tuple[Outlook, Ranking] | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Rankings:
    """A question is worked on once at a time, for its newest outlook, so a slow method builds no backlog."""

    def __init__(self, plugin_failures: PluginFailures) -> None:
        self._failures = plugin_failures
        self._questions: dict[Hashable, Question] = {}

    @uninterrupted
    async def of(self, outlook: Outlook) -> Ranking:
        """The ranking for this outlook, or for a later one."""
        question = self._question(outlook)
        async with question.turn:
            if question.answered is None or not _will_do(question.answered[0], outlook):
                newest = question.newest
                with self._failures.attempt(outlook.key):
                    question.answered = newest, await in_own_thread(newest.rank)
            ranked, ranking = question.answered
        return replace(
            ranking, pending_pairs=(outlook if ranked.has_same_answer(outlook) else ranked).pending
        )

    def _question(self, outlook: Outlook) -> Question:
        question = self._questions.pop(outlook.key, None) or Question(outlook)
        question.newest = max(question.newest, outlook, key=lambda each: each.moment)
        self._questions = dict([*self._questions.items(), (outlook.key, question)][-MOST_KEPT:])
        return question


def _will_do(ranked: Outlook, wanted: Outlook) -> bool:
    return ranked.moment >= wanted.moment or ranked.has_same_answer(wanted)
