"""An open target, kept scored in the background."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from metaserver.config.root import Config
from metaserver.errors import InputError, PluginFailed, StoreError
from metaserver.registry import BUILT_IN, Registry
from metaserver.runtime.background import CoalescingTasks, Interrupted, in_own_thread
from metaserver.scoring.context import RankingContext, load_context
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.ranking import Ranking
from metaserver.scoring.runners.process import PluginHung
from metaserver.season.plugin_failures import PluginFailures
from metaserver.season.rankings import Outlook, Rankings
from metaserver.season.stored_pool import StoredPool
from metaserver.season.summary import record_leaders, summarise
from metaserver.store.records import Summary

PROGRESS_INTERVAL = 1.0  # seconds between notices during a long computation


def maintained_methods(config: Config, registry: Registry) -> list[str]:
    """The methods that every target is kept ranked by, the default first."""
    added = [name for name, provider in registry.methods.providers.items() if provider != BUILT_IN]
    wanted = dict.fromkeys([config.scoring.method, *config.scoring.columns, *added])
    return [name for name in wanted if name in registry.methods]


class LiveTarget:
    def __init__(
        self,
        stored: StoredPool,
        config: Config,
        on_change: Callable[[], None],
        on_summary: Callable[[Summary], Awaitable[None]],
    ) -> None:
        self.stored, self.config = stored, config
        self.id = stored.record.id
        self.plugin_failures = PluginFailures(self.id, on_change)
        self.tasks = CoalescingTasks()
        self.stalled: StoreError | None = None  # scoring could not be saved, and is tried again
        self._on_change, self._on_summary = on_change, on_summary
        self._context: dict[str, RankingContext] = {}  # by the target's sequence
        self._rankings = Rankings(self.plugin_failures)

    @property
    def pool(self) -> Pool:
        return self.stored.pool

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
        asked = method or self.config.scoring.method, parameters, residue_range, sample
        with suppress(Interrupted):  # the models were mapped anew meanwhile
            return await self._ranking(*asked)
        await in_own_thread(self.stored.wait_for_writer)
        return await self._ranking(*asked)

    def refresh(self) -> None:
        """Bring the maintained methods and the summary up to date, in the background."""
        self.stalled = None
        for method in maintained_methods(self.config, self.stored.engine.registry):
            self.tasks.request(method, partial(self._prepare, method))
        self._summarise_soon()

    def reconfigure(self, config: Config) -> None:
        self.config, self.stored.limits, self._context = config, config.limits, {}
        self.refresh()

    async def _ranking(
        self, method: str, parameters: Mapping[str, Any] | None, residue_range: str | None, sample: int | None
    ) -> Ranking:
        outlook = await self._look_ahead(method, parameters, residue_range)
        if sample and outlook.pending > len(outlook.names) * sample:
            outlook = replace(outlook, sample=sample, ready=np.array(list(outlook.names)))
        ranking = await self._rankings.of(outlook)
        if self.stalled and ranking.pending_pairs:
            return replace(ranking, notes=[*ranking.notes, f"Scoring is held up: {self.stalled}"])
        return ranking

    async def _look_ahead(
        self, method: str, parameters: Mapping[str, Any] | None = None, residue_range: str | None = None
    ) -> Outlook:
        """See what is pending, and start on it."""
        outlook = await in_own_thread(self._outlook, method, parameters, residue_range)
        if outlook.pending:
            self._start_filling(outlook.pool, outlook.spec.needs)
        return outlook

    def _outlook(
        self, method: str, parameters: Mapping[str, Any] | None, residue_range: str | None
    ) -> Outlook:
        moment, pool = time.monotonic(), self.pool.within(residue_range)
        context, sequence = self._context, pool.whole.target.sequence
        if sequence not in context:
            context[sequence] = load_context(self.config, self.id, sequence)
        spec = resolve_method(pool.engine.registry, context[sequence], pool.target, method, parameters)
        while True:  # until no model arrives in between, so that "nothing pending" means all are ranked
            names, pending, ready = pool.names, pool.pending(spec.needs), pool.ready(spec.needs)
            if names is pool.names:
                set_aside = sum(len(each.reasons) for each in pool.failed_models(spec.needs))
                return Outlook(moment, pool, spec, names, ready, pending, set_aside)

    async def _prepare(self, method: str) -> None:
        # Whoever asks for this ranking is told what is wrong with it.
        with suppress(InputError, PluginFailed, StoreError):
            await self._look_ahead(method)

    def _start_filling(self, pool: Pool, needs: Needs) -> None:
        """A task for each need, so that a slow or broken plugin holds up no other."""
        singles: Sequence[Needs] = [
            *(Needs(measures=(name,)) for name in needs.measures),
            *(Needs(qualities=(name,)) for name in needs.qualities),
        ]
        for need in singles:
            self.tasks.request((pool, need), partial(self._fill, pool, need))
        for need in singles:
            self.plugin_failures.check(_work(pool, need))

    async def _fill(self, pool: Pool, need: Needs) -> None:
        work = _work(pool, need)
        steps: list[int] = []
        try:
            with self.plugin_failures.attempt(work):
                (failed_models,) = await in_own_thread(pool.failed_models, need)
                reporter = asyncio.create_task(self._report(work, steps, failed_models))
                try:
                    await in_own_thread(pool.fill, need, steps.append)
                finally:
                    reporter.cancel()
        except (PluginFailed, Interrupted):
            pass  # the one is remembered, and after the other a refresh follows
        except StoreError as error:
            self.stalled = error
            return
        if steps:
            self._on_change()
            self._summarise_soon()

    async def _report(self, work: Hashable, steps: Sequence[int], failed_models: FailedModels) -> None:
        """Tell viewers of progress, and name a hung plugin at once rather than after all its trials."""
        told = 0
        while True:
            await asyncio.sleep(PROGRESS_INTERVAL)
            if isinstance(hang := failed_models.inquiry, PluginHung):
                self.plugin_failures.note(work, hang)
            elif len(steps) > told:
                told = len(steps)
                self.plugin_failures.clear(work)
                self._on_change()

    def _summarise_soon(self) -> None:
        self.tasks.request(Summary, self._summarise)

    async def _summarise(self) -> None:
        try:
            ranking = None
            with suppress(InputError, PluginFailed):
                ranking = await self.ranking()
                await in_own_thread(record_leaders, self.stored.file, ranking)
            await self._on_summary(await in_own_thread(summarise, self.pool, ranking))
        except StoreError as error:
            self.stalled = error


def _work(pool: Pool, need: Needs) -> Hashable:
    """A plugin that fails on one range of residues may well manage the whole target."""
    return pool.region and pool.region.name, need
