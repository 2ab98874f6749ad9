"""A request's view of a live target: the ranking that it asks for, and the work that viewers share."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from aiohttp import web

from metaserver.errors import InputError, NotFound
from metaserver.registry import Registry
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.cache import Latest, ResultCache, Timeouts
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.estimates.accuracy import is_calibrated
from metaserver.scoring.estimates.calibrated import adopt_default
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.request import RankRequest
from metaserver.season.live_target import LiveTarget
from metaserver.season.summary import LARGE_POOL
from metaserver.web.keys import SEASON
from metaserver.web.revisions import REVISIONS, epoch
from metaserver.web.views.history import HistoryPoint, history_points
from metaserver.web.views.model import ModelDetails, ModelFigures, details_of
from metaserver.web.views.names import LONGEST_NAME, short_names
from metaserver.web.views.query_string import Listing, QueryPairs, read_rank_request
from metaserver.web.views.ranking_table import MethodColumn
from metaserver.web.views.rows import places, row_of, unscored_entry

Value = TypeVar("Value")

# How long a page waits before it goes out without a part, which then follows by itself.
ORDER_TIMEOUTS = Timeouts(2, 0.012)
PART_TIMEOUTS = Timeouts(0.5, 0.005)
FILE_TIMEOUTS = Timeouts(5, 5)
LARGE_POOL_TIMEOUTS = Timeouts(0.02, 0.005)

MODEL_PATH = r"/targets/{id}/models/{number:\d{1,12}}"
NUMBERS_KEY = {"numbers": "Particular models, such as 12,7."}


class ViewCache:
    """What the viewers of one target share."""

    def __init__(self, on_late_result: Callable[[], None]) -> None:
        self.results = ResultCache(on_late_result=on_late_result)
        # Work that a page goes without runs one of a kind at a time, so as not to crowd out rankings.
        self.locks: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)


_caches: WeakKeyDictionary[LiveTarget, ViewCache] = WeakKeyDictionary()


def query_of(request: web.Request) -> QueryPairs:
    return list(request.query.items())


@dataclass(frozen=True)
class TargetView:
    request: web.Request
    live: LiveTarget
    rank_request: RankRequest
    cache: ViewCache

    @classmethod
    async def of(cls, request: web.Request) -> TargetView:
        season = request.app[SEASON]
        live = await season.open(request.match_info["id"])
        rank_request = read_rank_request(query_of(request), season.registry, season.config.scoring.method)
        if live not in _caches:
            _caches[live] = ViewCache(partial(request.app[REVISIONS].page_changed, live.id))
        return cls(request, live, rank_request, _caches[live])

    async def ranking(self, method: str | None = None) -> Ranking:
        return await self.live.ranking(self.rank_request.with_method(method or self.rank_request.method))

    async def cached(self, work: Callable[..., Value], ranking: Ranking, *more: Hashable) -> Value:
        """`work(ranking, *more)`, done once for each state of the ranking."""
        compute = partial(in_own_thread, work, ranking, *more)
        return await self.cache.results.result((work, self.rank_request, *more), ranking.entries, compute)

    async def columns(self, timeouts: Timeouts = PART_TIMEOUTS) -> list[MethodColumn]:
        """The chosen method, then the maintained ones and the one to sort by, as far as they are ready."""
        registry = self.registry

        async def column(method: str) -> MethodColumn:
            its_timeouts = ORDER_TIMEOUTS if method == self.rank_request.method else timeouts
            request = self.rank_request.with_method(method)
            latest = await self.latest(request, partial(self.live.ranking, request), its_timeouts)
            ranking = latest.value or (None if latest.error else self.live.last_ranking(request))
            return MethodColumn(registry.methods[method], ranking, latest.error)

        sorted_by = self.request.query.get("sort", "").removeprefix("-")
        wanted = [self.rank_request.method, *self.live.methods, sorted_by]
        methods = [name for name in dict.fromkeys(wanted) if name in registry.methods]
        return await asyncio.gather(*map(column, methods))

    async def other_rankings(self) -> list[Ranking]:
        """For a file to save, which can't be completed later."""
        return [column.ranking for column in (await self.columns(FILE_TIMEOUTS))[1:] if column.ranking]

    async def latest(
        self,
        key: Hashable,
        compute: Callable[[], Awaitable[Value]],
        timeouts: Timeouts = PART_TIMEOUTS,
        revision: object = None,
    ) -> Latest[Value]:
        """Something that is worked out again for each `revision`, by default whenever the target changes."""
        if revision is None:
            revision = self.request.app[REVISIONS].of_data(self.live.id), epoch()
        return await self.cache.results.latest((self.live.pool, key), revision, compute, self.paced(timeouts))

    def paced(self, timeouts: Timeouts) -> Timeouts:
        """A large pool's parts would be late anyway, so its page doesn't wait for them."""
        return (
            LARGE_POOL_TIMEOUTS if self.is_large and timeouts in (ORDER_TIMEOUTS, PART_TIMEOUTS) else timeouts
        )

    async def short_names(self) -> Mapping[str, str]:
        names = self.live.pool.names
        if max(map(len, names.values()), default=0) <= LONGEST_NAME:
            return {}
        compute = partial(in_own_thread, short_names, self.live.pool)
        return (await self.latest(short_names, compute, ORDER_TIMEOUTS, self.live.pool.revision)).value or {}

    async def of_whole(self, ranking: Ranking) -> Ranking | None:
        """Beside a ranking on a part of the target, that of all of it, as far as it is ready."""
        if not ranking.pool.region:
            return None
        request = RankRequest(self.live.config.scoring.method)
        return (await self.latest(request, partial(self.live.ranking, request))).value

    async def rankings_for(self, listing: Listing) -> list[Ranking]:
        """The chosen ranking and, if the listing is sorted by another method, that one."""
        is_by_another = listing.column in self.registry.methods and listing.column != self.rank_request.method
        return [await self.ranking(), *([await self.ranking(listing.column)] if is_by_another else [])]

    def history(self) -> list[HistoryPoint]:
        """This blocks."""
        stored = self.live.stored
        history, names = stored.file.history(), stored.pool.names
        leaders = {number for row in history for number, _ in row.leaders}
        return history_points(
            history,
            {
                number: names.get(stored.positions.get(number, -1)) or stored.predictions[number].name
                for number in leaders & stored.predictions.keys()
            },
        )

    async def model(self) -> tuple[ModelDetails, ModelFigures]:
        """The model that the URL names, even a revised or excluded one."""
        position = self.position
        ranking = await self.ranking()
        await self.share_estimates(ranking)
        entry = ranking.by_position.get(position) or unscored_entry(ranking.pool, position)
        place = places(ranking).get(position)
        expected = await in_own_thread(expectations, ranking, self.live.config, [entry])
        row = row_of(place, entry, expected.get(position))
        received = self.live.stored.predictions[self.number].received
        status, of_whole = self._status(position, place), await self.of_whole(ranking)
        compute = partial(in_own_thread, details_of, ranking, entry, row, status, received, of_whole)
        key, revision = (details_of, self.rank_request, position), (ranking.entries, row, status, of_whole)
        return await self.cache.results.result(key, revision, compute)

    @property
    def is_large(self) -> bool:
        return len(self.live.pool.names) > LARGE_POOL

    @property
    def registry(self) -> Registry:
        return self.request.app[SEASON].registry

    @property
    def number(self) -> int:
        return int(self.request.match_info["number"])

    @property
    def position(self) -> int:
        return self.live.stored.position_of(self.number)

    def named(self, ranking: Ranking, most: int) -> tuple[Entry, ...]:
        """The ranked models that `numbers` names, best first. Without that key, it is empty."""
        numbers = set(filter(None, self.request.query.get("numbers", "").replace(" ", "").split(",")))
        if len(numbers) > most:
            raise InputError(f"numbers: name at most {most} models")
        named = [entry for entry in ranking.entries if str(entry.model.prediction.number) in numbers]
        if not (named if numbers else ranking.scored):
            raise NotFound(f"{self.live.id} has no {'such ' if numbers else ''}ranked model yet")
        return tuple(named)

    def _status(self, position: int, place: int | None) -> str:
        if self.number in self.live.stored.excluded:
            return "excluded"
        return "ranked" if place else "waiting" if position in self.live.pool.names else "revised"

    async def share_estimates(self, ranking: Ranking, timeouts: Timeouts = FILE_TIMEOUTS) -> bool:
        """Let it use those of the default method, if that is maintained. False if they aren't at hand."""
        if is_calibrated(ranking.spec):
            return True
        if METHOD not in self.live.methods:
            return False
        request = replace(self.rank_request, method=METHOD, parameters={})
        default = (await self.latest(request, partial(self.live.ranking, request), timeouts)).value
        return default is not None and adopt_default(ranking, default)
