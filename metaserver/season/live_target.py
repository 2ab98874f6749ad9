"""An open target, kept scored in the background."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TypeVar

from metaserver.config.root import Config
from metaserver.errors import InputError, PluginFailed, StoreError, TargetRemapped
from metaserver.export.screen_rows import screen_row
from metaserver.registry import BUILT_IN, Registry
from metaserver.runtime.background import CoalescingTasks, in_own_thread
from metaserver.runtime.cache import ResultCache
from metaserver.runtime.lru import LruDict
from metaserver.scoring.context import RankingContext, configured_context, load_context
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pool import Needs, Pool, PoolSnapshot
from metaserver.scoring.ranking import Ranking, rank_ready
from metaserver.scoring.request import RankRequest
from metaserver.scoring.runners.process import PluginHung
from metaserver.scoring.sampling import default_plan
from metaserver.season.plugin_failures import PluginFailures
from metaserver.season.sampling import Sampling
from metaserver.season.stored_pool import StoredPool
from metaserver.season.summary import LARGE_POOL, context_digest, record_leaders, summarise
from metaserver.store.records import Summary
from metaserver.structures.frozen import with_fields
from metaserver.structures.target import Target

Result = TypeVar("Result")

PROGRESS_INTERVAL = 1.0  # seconds between notices during a long computation
RANKINGS_KEPT = 32
PAUSE_PER_SECOND, LONGEST_PAUSE = 4, 1.0  # seconds, after work in the background that no one waits for
MANY_PAIRS, GROWTH = (
    1_000_000,
    1.2,
)  # while so many are pending, the ready models are ranked as they grow by this


def maintained_methods(config: Config, registry: Registry, models: int = 0) -> list[str]:
    """The methods that a target is kept ranked by, the default first.

    A large pool goes without the built-in columns, which would have all its pairs compared.
    """
    added = [name for name, provider in registry.methods.providers.items() if provider != BUILT_IN]
    columns = config.scoring.columns if models <= LARGE_POOL else ()
    return [
        name for name in dict.fromkeys([config.scoring.method, *columns, *added]) if name in registry.methods
    ]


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
        self._rankings = ResultCache(RANKINGS_KEPT)
        self._last: LruDict[RankRequest, tuple[Ranking, int]] = LruDict(RANKINGS_KEPT)  # with `Pool.revision`
        self._samplings: LruDict[tuple[Pool, RankRequest], Sampling] = LruDict(RANKINGS_KEPT)

    @property
    def pool(self) -> Pool:
        return self.stored.pool

    @property
    def methods(self) -> list[str]:
        return maintained_methods(self.config, self.stored.engine.registry, len(self.pool.names))

    async def ranking(self, request: RankRequest | None = None) -> Ranking:
        """Rank the models whose pairs are known, and start on the rest. Equal requests share one result.

        While many pairs are pending, a request's `sample` ranks all models against that many references.
        """
        request = request or RankRequest(self.config.scoring.method)
        await asyncio.sleep(0)  # so that a caller who polls never starves the event loop
        last, revision = self._last.recall(request) or (None, None)
        if last and not last.pending_pairs and revision == self.pool.revision:
            return last
        with suppress(TargetRemapped):
            return await self._ranking(request)
        await in_own_thread(self.stored.wait_for_writer)
        return await self._ranking(request)

    def last_ranking(self, request: RankRequest) -> Ranking | None:
        """What `ranking` last gave, which models may since have joined or left."""
        last, _ = self._last.get(request, (None, None))
        return last if last and last.pool.whole is self.pool else None

    def refresh(self) -> None:
        """Bring the maintained methods and the summary up to date, in the background."""
        self.stalled = None
        for method in self.methods:
            self.tasks.request(method, partial(_then_pause, partial(self._prepare, method)))
        self._summarise_soon()

    def reconfigure(self, config: Config) -> None:
        self.config, self.stored.limits, self._context = config, config.limits, {}
        self.stored.families = configured_context(config).families
        self._rankings, self._last = ResultCache(RANKINGS_KEPT), LruDict(RANKINGS_KEPT)
        self.refresh()

    async def _ranking(self, request: RankRequest) -> Ranking:
        # Taken first, so that a ranking by old settings never enters a new cache.
        cache, last = self._rankings, self._last
        pool, spec, snapshot = await self._start_scoring(request)
        if snapshot is None or (request.sample and snapshot.pending > len(snapshot.names) * request.sample):
            ranking, revision = await self._sampled(request, pool, spec)
            pending = snapshot.pending if snapshot else ranking.pending_pairs
        else:

            async def compute() -> tuple[Ranking, PoolSnapshot]:
                with self.plugin_failures.attempt(request):
                    ready = snapshot.ready, snapshot.names
                    return await in_own_thread(rank_ready, pool, spec, *ready), snapshot

            ranking, ranked = await cache.at_least(replace(request, sample=None), _coarse(snapshot), compute)
            pending = (ranked if ranked.revision > snapshot.revision else snapshot).pending
            revision = max(snapshot.pool_revision, ranked.pool_revision)
        held_up = [f"Scoring is held up: {self.stalled}"] if self.stalled and pending else []
        if pending:
            ranking = with_fields(ranking, pending_pairs=pending, notes=[*ranking.notes, *held_up])
        last[request] = ranking, revision
        return ranking

    async def _start_scoring(self, request: RankRequest) -> tuple[Pool, MethodSpec, PoolSnapshot | None]:
        """See what is pending, and start on it. A pool that is sampled by default has no snapshot."""

        def take() -> tuple[Pool, MethodSpec, PoolSnapshot | None]:
            whole = self.pool
            pool, spec = request.resolve(whole, self._context_for(whole.target))
            is_sampled = not request.exact and default_plan(pool, spec)
            return pool, spec, None if is_sampled else pool.snapshot(spec.needs)

        with self.plugin_failures.attempt((MethodSpec, request)):
            pool, spec, snapshot = await in_own_thread(take)
        if snapshot and snapshot.pending:
            self._start_filling(pool, spec.needs)
        return pool, spec, snapshot

    async def _sampled(self, request: RankRequest, pool: Pool, spec: MethodSpec) -> tuple[Ranking, int]:
        """With the pool's revision. Only a caller who asked for a sample waits for it however long."""
        cache, revision = self._rankings, pool.revision
        sampling = self._samplings.recall((pool, request)) or Sampling(pool, self.last_ranking(request))
        self._samplings[pool, request] = sampling
        plan = request.plan(pool, spec)
        assert plan

        async def compute() -> tuple[Ranking, int]:
            run = partial(sampling.run, spec, plan)
            ranking = await self._watched(request, pool, spec.needs, run, sampling.start())
            self._on_change()
            self._summarise_soon()
            return ranking, revision

        result = partial(cache.at_least, (Sampling, request), revision, compute)
        if request.sample:
            return await result()
        self.tasks.request((Sampling, request), partial(self._in_background, result))
        self.plugin_failures.check(request)
        with suppress(TimeoutError, StoreError):
            return await asyncio.wait_for(result(), sampling.patience)
        return sampling.so_far(spec, plan), revision

    def _context_for(self, target: Target) -> RankingContext:
        sequence = target.sequence
        contexts = self._context  # `reconfigure` may replace it meanwhile
        if sequence not in contexts:
            contexts[sequence] = load_context(self.config, self.id, sequence, target.is_complex)
        return contexts[sequence]

    async def _prepare(self, method: str) -> None:
        # Whoever asks for this ranking is told what is wrong with it.
        with suppress(InputError, PluginFailed, StoreError):
            pool, spec, snapshot = await self._start_scoring(request := RankRequest(method))
            if snapshot is None:
                await self._sampled(request, pool, spec)

    def _start_filling(self, pool: Pool, needs: Needs) -> None:
        """A task for each need, so that a slow or broken plugin holds up no other."""
        singles: Sequence[Needs] = [
            *(Needs(measures=(name,)) for name in needs.measures),
            *(Needs(qualities=(spec,)) for spec in needs.qualities),
        ]
        for need in singles:
            self.tasks.request((pool, need), partial(self._fill, pool, need))
        for need in singles:
            self.plugin_failures.check(_work(pool, need))

    async def _fill(self, pool: Pool, need: Needs) -> None:
        steps: list[int] = []
        fill = partial(pool.fill, need, steps.append)
        await self._in_background(partial(self._watched, _work(pool, need), pool, need, fill, steps))
        if steps:
            self._on_change()
            self._summarise_soon()

    async def _in_background(self, job: Callable[[], Awaitable[object]]) -> None:
        try:
            await job()
        except (InputError, PluginFailed, TargetRemapped):
            pass  # whoever asks is told of the first two, and after the last a refresh follows
        except StoreError as error:
            self.stalled = error

    async def _watched(
        self, work: Hashable, pool: Pool, needs: Needs, run: Callable[[], Result], steps: Sequence[int]
    ) -> Result:
        """`run` adds to `steps` as it gets on."""
        with self.plugin_failures.attempt(work):
            failed_models = await in_own_thread(pool.failed_models, needs)
            reporter = asyncio.create_task(self._report(work, steps, failed_models))
            try:
                return await in_own_thread(run)
            finally:
                reporter.cancel()

    async def _report(
        self, work: Hashable, steps: Sequence[int], failed_models: Sequence[FailedModels]
    ) -> None:
        """Tell viewers of progress, and name a hung plugin at once rather than after all its trials."""
        told = 0
        while True:
            await asyncio.sleep(PROGRESS_INTERVAL)
            if hangs := [each.bisecting for each in failed_models if isinstance(each.bisecting, PluginHung)]:
                self.plugin_failures.note(work, hangs[0])
            elif len(steps) > told:
                told = len(steps)
                self.plugin_failures.clear(work)
                self._on_change()

    def _summarise_soon(self) -> None:
        self.tasks.request(Summary, partial(_then_pause, self._summarise))

    async def _summarise(self) -> None:
        try:
            ranking, context = None, await in_own_thread(context_digest, self.config)
            with suppress(InputError, PluginFailed):
                ranking = await self.ranking()
                await in_own_thread(record_leaders, self.stored.file, ranking)
            summary = await in_own_thread(summarise, self.pool, ranking, self.stored.families, context)
            if self.stored.record.screen and ranking and ranking.scored:
                with suppress(InputError, PluginFailed):
                    summary = summary.model_copy(
                        update={"screen_row": await in_own_thread(screen_row, ranking)}
                    )
            await self._on_summary(summary)
        except StoreError as error:
            self.stalled = error


async def _then_pause(job: Callable[[], Awaitable[None]]) -> None:
    """The busier the daemon, the longer the pause, and so the more arrivals share the next run."""
    started = monotonic()
    await job()
    await asyncio.sleep(min(PAUSE_PER_SECOND * (monotonic() - started), LONGEST_PAUSE))


def _coarse(snapshot: PoolSnapshot) -> tuple[int, ...]:
    """Its revision. Ranking thousands of models after each block would take longer than comparing them."""
    *rest, ready = snapshot.revision
    if snapshot.pending > MANY_PAIRS and ready:
        ready = min(ready, int(GROWTH ** int(math.log(ready, GROWTH))))
    return *rest, ready


def _work(pool: Pool, need: Needs) -> Hashable:
    """A plugin that fails on one range of residues may well manage the whole target."""
    return pool.region and pool.region.key, need
