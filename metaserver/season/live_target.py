"""An open target, kept scored in the background."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from metaserver.config.root import Config
from metaserver.errors import InputError, PluginFailed, StoreError
from metaserver.registry import BUILT_IN, Registry
from metaserver.scoring.choice import Choice, choose
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.priors import Priors, load_priors
from metaserver.scoring.ranking import Ranking, rank_ready
from metaserver.scoring.sampling import Sampler
from metaserver.season.background import Chores, in_own_thread
from metaserver.season.holdings import Holdings
from metaserver.season.summary import record_leaders, summarise
from metaserver.season.troubles import Troubles
from metaserver.store.records import Summary
from metaserver.structures.model import Indexes

CACHED_RANKINGS = 32
PROGRESS_INTERVAL = 1.0  # seconds between notices during a long computation


def standing_methods(config: Config, registry: Registry) -> list[str]:
    """The methods that every target is kept ranked by, the default first."""
    added = [name for name, provider in registry.methods.providers.items() if provider != BUILT_IN]
    wanted = dict.fromkeys([config.scoring.method, *config.scoring.columns, *added])
    return [name for name in wanted if name in registry.methods]


@dataclass(frozen=True)
class Outlook:
    """How far one choice's pairs had come at one moment."""

    pool: Pool
    choice: Choice
    names: Mapping[int, str]
    ready: Indexes
    pending: int
    set_aside: int
    sample: int | None = None

    @property
    def question(self) -> Hashable:
        return self.pool, self.choice.method, repr(self.choice.parameters), self.sample

    def rank(self) -> Ranking:
        if self.sample:
            return Sampler(self.pool, self.sample, self.choice.needs.measures, self.names).rank(self.choice)
        return rank_ready(self.pool, self.choice, self.ready, self.names)

    def has_same_answer(self, other: Outlook) -> bool:
        return (
            self.names is other.names
            and self.choice.priors is other.choice.priors
            and (len(self.ready), self.set_aside) == (len(other.ready), other.set_aside)
        )


class LiveTarget:
    def __init__(
        self,
        holdings: Holdings,
        config: Config,
        on_change: Callable[[], None],
        on_summary: Callable[[Summary], Awaitable[None]],
    ) -> None:
        self.holdings, self.config = holdings, config
        self.id = holdings.record.id
        self.troubles = Troubles(self.id)
        self.chores = Chores()
        self.stalled: StoreError | None = None  # scoring could not be saved, and is tried again
        self._on_change, self._on_summary = on_change, on_summary
        self._priors: Priors | None = None
        self._rankings: dict[Hashable, tuple[Outlook, asyncio.Task[Ranking]]] = {}

    @property
    def pool(self) -> Pool:
        return self.holdings.pool

    async def ranking(
        self,
        method: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        residue_range: str | None = None,
        sample: int | None = None,
    ) -> Ranking:
        """Rank the models whose pairs are known, and start on the rest. Equal requests share one result.

        While pairs are pending, `sample` ranks all models against that many references instead.
        """
        method = method or self.config.scoring.method
        outlook = await in_own_thread(self._outlook, method, parameters, residue_range)
        if sample and outlook.pending > len(outlook.names) * sample:
            outlook = replace(outlook, sample=sample, ready=np.array(list(outlook.names)))
        if outlook.pending:
            self._start_filling(outlook.pool, outlook.choice.needs)
        self.troubles.check(outlook.question)
        ranking = await asyncio.shield(self._shared_ranking(outlook))
        inquiries = [
            str(each.inquiry) for each in outlook.pool.culprits(outlook.choice.needs) if each.inquiry
        ]
        return replace(ranking, pending_pairs=outlook.pending, notes=[*ranking.notes, *inquiries])

    def refresh(self) -> None:
        """Bring the standing methods and the summary up to date, in the background."""
        self.stalled = None
        for method in standing_methods(self.config, self.holdings.engine.registry):
            self.chores.request(method, partial(self._prepare, method))
        self._summarise_soon()

    def reconfigure(self, config: Config) -> None:
        self.config, self._priors = config, None
        self.refresh()

    def _outlook(
        self, method: str, parameters: Mapping[str, Any] | None, residue_range: str | None
    ) -> Outlook:
        if self._priors is None:
            self._priors = load_priors(self.config, self.id)
        pool = self.pool.within(residue_range)
        choice = choose(pool.engine.registry, self._priors, pool.target, method, parameters)
        while True:  # until no model arrives in between, so that "nothing pending" means all are ranked
            names, pending, ready = pool.names, pool.pending(choice.needs), pool.ready(choice.needs)
            if names is pool.names:
                set_aside = sum(len(each.reasons) for each in pool.culprits(choice.needs))
                return Outlook(pool, choice, names, ready, pending, set_aside)

    def _shared_ranking(self, outlook: Outlook) -> asyncio.Task[Ranking]:
        cached = self._rankings.pop(outlook.question, None)
        if cached is None or not cached[0].has_same_answer(outlook):
            cached = outlook, asyncio.create_task(self._rank(outlook))
            cached[1].add_done_callback(partial(self._forget_if_failed, outlook.question))
        self._rankings = dict([*self._rankings.items(), (outlook.question, cached)][-CACHED_RANKINGS:])
        return cached[1]

    def _forget_if_failed(self, question: Hashable, task: asyncio.Task[Ranking]) -> None:
        if task.cancelled() or task.exception():
            self._rankings.pop(question, None)

    async def _rank(self, outlook: Outlook) -> Ranking:
        try:
            ranking = await in_own_thread(outlook.rank)
        except PluginFailed as failure:
            self.troubles.note(outlook.question, failure)
            self._on_change()
            raise
        self.troubles.clear(outlook.question)
        return ranking

    async def _prepare(self, method: str) -> None:
        # Whoever asks for this ranking is told what is wrong with it.
        with suppress(InputError, PluginFailed, StoreError):
            outlook = await in_own_thread(self._outlook, method, None, None)
            if outlook.pending:
                self._start_filling(outlook.pool, outlook.choice.needs)

    def _start_filling(self, pool: Pool, needs: Needs) -> None:
        """A chore for each need, so that a slow or broken plugin holds up no other."""
        singles: Sequence[Needs] = [
            *(Needs(measures=(name,)) for name in needs.measures),
            *(Needs(qualities=(name,)) for name in needs.qualities),
        ]
        for need in singles:
            self.troubles.check(need)
            self.chores.request((pool, need), partial(self._fill, pool, need))

    async def _fill(self, pool: Pool, need: Needs) -> None:
        loop, last_notice, worked = asyncio.get_running_loop(), time.monotonic(), False

        def progress(pairs: int) -> None:
            nonlocal last_notice, worked
            worked = True
            if time.monotonic() - last_notice > PROGRESS_INTERVAL:
                last_notice = time.monotonic()
                loop.call_soon_threadsafe(self._on_change)

        try:
            self.troubles.check(need)
            await in_own_thread(pool.fill, need, progress)
            self.troubles.clear(need)
        except PluginFailed as failure:
            self.troubles.note(need, failure)
            worked = True
        except StoreError as error:
            self.stalled = error
            return
        if worked:
            self._on_change()
            self._summarise_soon()

    def _summarise_soon(self) -> None:
        self.chores.request(Summary, self._summarise)

    async def _summarise(self) -> None:
        try:
            ranking = None
            with suppress(InputError, PluginFailed):
                ranking = await self.ranking()
                await in_own_thread(record_leaders, self.holdings.file, ranking)
            await self._on_summary(await in_own_thread(summarise, self.pool, ranking))
        except StoreError as error:
            self.stalled = error
