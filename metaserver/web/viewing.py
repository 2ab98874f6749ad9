"""A request's view of a live target: its question, and the work that it shares with other viewers."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from aiohttp import web

from metaserver.errors import InputError, NotFound
from metaserver.evaluation.expectations import expectations
from metaserver.runtime.background import in_own_thread
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.season.live_target import LiveTarget, standing_methods
from metaserver.store.packing import number_of
from metaserver.web.keys import SEASON
from metaserver.web.revisions import REVISIONS, epoch
from metaserver.web.sharing import Outcome, Patience, Shared
from metaserver.web.views.agreement import strips
from metaserver.web.views.history import Moment, moments_of
from metaserver.web.views.model import Details, Drawings, details_of
from metaserver.web.views.question import Listing, Query, Question, read_question
from metaserver.web.views.rows import listed, placed, row_of, unscored_entry, waiting
from metaserver.web.views.sheet import Column, Sheet, leaders_flaws

Value = TypeVar("Value")

# How long a page waits before it goes out without a part, which then follows by itself.
FOR_THE_ORDER = Patience(2, 0.012)
FOR_A_PART = Patience(0.5, 0.005)
FOR_A_FILE = Patience(5, 5)
NOT_AT_ALL = Patience(0, 0)

MODEL_PATH = r"/targets/{id}/models/{number:\d{1,12}}"
NUMBERS_KEY = {"numbers": "Particular models, such as 12,7, in place of the leaders."}


class Commons:
    """What the viewers of one target share."""

    def __init__(self, on_late_result: Callable[[], None]) -> None:
        self.shared = Shared(on_late_result)
        # Work that a page goes without runs one of a kind at a time, so as not to crowd out rankings.
        self.turns: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)


_commons: WeakKeyDictionary[LiveTarget, Commons] = WeakKeyDictionary()


def query_of(request: web.Request) -> Query:
    return list(request.query.items())


@dataclass(frozen=True)
class Viewing:
    request: web.Request
    live: LiveTarget
    question: Question
    commons: Commons

    @classmethod
    async def of(cls, request: web.Request) -> Viewing:
        season = request.app[SEASON]
        live = await season.open(request.match_info["id"])
        question = read_question(query_of(request), season.registry, season.config.scoring.method)
        if live not in _commons:
            _commons[live] = Commons(partial(request.app[REVISIONS].page_changed, live.id))
        return cls(request, live, question, _commons[live])

    async def ranking(self, method: str | None = None) -> Ranking:
        asked = self.question.put_to(method or self.question.method)
        return await self.live.ranking(
            asked.method, dict(asked.parameters), asked.residue_range, asked.sample
        )

    async def worked_out(self, work: Callable[..., Value], ranking: Ranking, *more: Hashable) -> Value:
        """`work(ranking, *more)`, done once for each state of the ranking."""
        compute = partial(in_own_thread, work, ranking, *more)
        return await self.commons.shared.result((work, self.question, *more), ranking.entries, compute)

    async def columns(self, patience: Patience = FOR_A_PART) -> list[Column]:
        """The chosen method, then the standing ones as far as they are ready."""
        registry = self.live.stored.engine.registry

        async def column(method: str) -> Column:
            its_patience = FOR_THE_ORDER if method == self.question.method else patience
            outcome = await self.latest(
                self.question.put_to(method), partial(self.ranking, method), its_patience
            )
            return Column(registry.methods[method], outcome.value, outcome.trouble)

        methods = dict.fromkeys([self.question.method, *standing_methods(self.live.config, registry)])
        return await asyncio.gather(*map(column, methods))

    async def other_rankings(self) -> list[Ranking]:
        """For a file to save, which can't be completed later."""
        return [column.ranking for column in (await self.columns(FOR_A_FILE))[1:] if column.ranking]

    async def latest(
        self, key: Hashable, compute: Callable[[], Awaitable[Value]], patience: Patience = FOR_A_PART
    ) -> Outcome[Value]:
        """Something that is worked out again whenever the target changes."""
        basis = self.request.app[REVISIONS].of_data(self.live.id), epoch()
        return await self.commons.shared.latest((self.live.pool, key), basis, compute, patience)

    async def sheet(self, listing: Listing) -> Sheet:
        columns = await self.columns()
        ranking = columns[0].ranking
        pool = ranking.pool if ranking else self.live.pool
        models = [*(placed(ranking) if ranking else []), *waiting(pool, ranking)]
        shown = listed(models, listing, {column.method.name: column.ranking for column in columns})
        if not ranking or not ranking.scored:
            return Sheet(pool, columns, shown)
        leader, entries = ranking.scored[0], [entry for place, entry in shown.items if place]
        expected = expectations(ranking, self.live.config, [leader, *entries])
        flaws = await self._when_ready(leader.position, leaders_flaws, ranking)
        drawn = await self._when_ready(listing, strips, ranking, entries)
        lead = await self._when_ready(leader.position, assess_lead, ranking)
        troubles = [each.trouble for each in (flaws, drawn, lead) if each.trouble]
        return Sheet(pool, columns, shown, expected, drawn.value or {}, lead.value, flaws.value, troubles)

    async def history(self) -> list[Moment]:
        stored = self.live.stored
        names = {arrival.number: arrival.name for arrival in stored.arrivals}
        pool = stored.pool
        names |= {number_of(pool.models[position]): name for position, name in pool.names.items()}
        return moments_of(await in_own_thread(stored.file.history), names)

    async def model(self) -> tuple[Details, Drawings]:
        """The model that the URL names, even a revised or excluded one."""
        position = self.position
        ranking = await self.ranking()
        entry = ranking.by_position.get(position) or unscored_entry(ranking.pool, position)
        place = next((place for place, each in placed(ranking) if each is entry), None)
        row = row_of(place, entry, expectations(ranking, self.live.config, [entry]).get(position))
        received = next(each.received for each in self.live.stored.arrivals if each.number == self.number)
        status = self._status(position, place)
        compute = partial(in_own_thread, details_of, ranking, entry, row, status, received)
        key, basis = (details_of, self.question, position), (ranking.entries, row, status)
        return await self.commons.shared.result(key, basis, compute)

    @property
    def number(self) -> int:
        return int(self.request.match_info["number"])

    @property
    def position(self) -> int:
        return self.live.stored.position_of(self.number)

    def chosen(self, ranking: Ranking, by_default: int, most: int) -> tuple[Entry, ...]:
        """The ranked models that `numbers` names, best first, or else the leaders."""
        numbers = set(filter(None, self.request.query.get("numbers", "").replace(" ", "").split(",")))
        if len(numbers) > most:
            raise InputError(f"numbers: name at most {most} models")
        named = [entry for entry in ranking.entries if str(number_of(entry.model)) in numbers]
        entries = named if numbers else ranking.scored[:by_default]
        if not entries:
            raise NotFound(f"{self.live.id} has no {'such ' if numbers else ''}ranked model yet")
        return tuple(entries)

    def _status(self, position: int, place: int | None) -> str:
        if self.number in self.live.stored.excluded:
            return "excluded"
        return "ranked" if place else "waiting" if position in self.live.pool.names else "revised"

    async def _when_ready(
        self, subject: Hashable, work: Callable[..., Value], ranking: Ranking, *more: object
    ) -> Outcome[Value]:
        """`work(ranking, *more)` in the background. An older result on the same subject stands in."""

        async def in_turn() -> Value:
            async with self.commons.turns[work]:
                return await in_own_thread(work, ranking, *more)

        key = work, subject, ranking.pool, self.question
        return await self.commons.shared.latest(key, (ranking.entries, more), in_turn, NOT_AT_ALL)
