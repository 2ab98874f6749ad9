"""A request's view of a live target: its question, and the work that it shares with other viewers."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from aiohttp import web

from metaserver.errors import InputError, NotFound
from metaserver.evaluation.expectations import Expectation, expectations
from metaserver.scoring.lead import assess_lead
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.season.background import in_own_thread
from metaserver.season.live_target import LiveTarget, standing_methods
from metaserver.store.packing import number_of
from metaserver.web.keys import SEASON
from metaserver.web.revisions import REVISIONS, epoch
from metaserver.web.sharing import Outcome, Shared
from metaserver.web.views.agreement import strips
from metaserver.web.views.history import Moment, moments_of
from metaserver.web.views.model import Details, Drawings, details_of
from metaserver.web.views.question import Listing, Query, Question, read_question
from metaserver.web.views.rows import listed, placed, row_of, unscored_entry
from metaserver.web.views.sheet import Column, Sheet, leaders_flaws

Value = TypeVar("Value")

# Seconds that a page waits before it goes out without a part, which then follows by itself.
ORDER_PATIENCE = 2.0
NEW_COLUMN_PATIENCE = 0.5
UPDATE_PATIENCE = 0.01

MODEL_PATH = r"/targets/{id}/models/{number:\d{1,12}}"
NUMBERS_KEY = {"numbers": "Particular models, such as 12,7, in place of the leaders."}


class Commons:
    """What the viewers of one target share."""

    def __init__(self, on_late_result: Callable[[], None]) -> None:
        self.shared = Shared(on_late_result)
        self.turn = asyncio.Lock()  # for work that a page goes without, which must not crowd out rankings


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

    async def expectations(self, ranking: Ranking) -> dict[int, Expectation]:
        compute = partial(in_own_thread, expectations, ranking, self.live.config)
        basis = ranking.entries, epoch()
        return await self.commons.shared.result((expectations, self.question), basis, compute)

    async def columns(self, patience: float = UPDATE_PATIENCE) -> list[Column]:
        """The chosen method, then the standing ones as far as they are ready."""
        registry = self.live.holdings.engine.registry
        methods = dict.fromkeys([self.question.method, *standing_methods(self.live.config, registry)])
        outcomes = await asyncio.gather(
            *(
                self.latest(
                    self.question.put_to(method),
                    partial(self.ranking, method),
                    ORDER_PATIENCE if method == self.question.method else patience,
                )
                for method in methods
            )
        )
        return [
            Column(registry.methods[method], outcome.value, outcome.trouble)
            for method, outcome in zip(methods, outcomes, strict=True)
        ]

    async def latest(
        self, key: Hashable, compute: Callable[[], Awaitable[Value]], patience: float = UPDATE_PATIENCE
    ) -> Outcome[Value]:
        """Something that is worked out again whenever the target changes."""
        basis = self.request.app[REVISIONS].of_data(self.live.id), epoch()
        return await self.commons.shared.latest(
            (self.live.pool, key), basis, compute, patience, NEW_COLUMN_PATIENCE
        )

    async def sheet(self, listing: Listing) -> Sheet:
        columns = await self.columns()
        ranking = columns[0].ranking
        pool = ranking.pool if ranking else self.live.pool
        models = placed(ranking) if ranking else []
        ranked = ranking.by_position if ranking else {}
        models += [
            (None, unscored_entry(pool, position)) for position in pool.names if position not in ranked
        ]
        shown = listed(models, listing, {column.method.name: column.ranking for column in columns})
        if not ranking or not ranking.scored:
            return Sheet(pool, columns, shown)
        entries = [entry for _, entry in shown.items if entry.score is not None]
        drawn = await self._when_ready(partial(strips, ranking, entries), ranking, (strips, listing))
        flaws = await self._when_ready(
            partial(leaders_flaws, ranking), ranking, (leaders_flaws, ranking.scored[0].position)
        )
        lead = await self._when_ready(
            partial(assess_lead, ranking), ranking, (assess_lead, ranking.scored[0].position)
        )
        troubles = [each.trouble for each in (drawn, flaws, lead) if each.trouble]
        expected = await self.expectations(ranking)
        return Sheet(pool, columns, shown, expected, drawn.value or {}, lead.value, flaws.value, troubles)

    async def history(self) -> list[Moment]:
        holdings = self.live.holdings
        names = {arrival.number: arrival.name for arrival in holdings.arrivals}
        pool = holdings.pool
        names |= {number_of(pool.models[position]): name for position, name in pool.names.items()}
        return moments_of(await in_own_thread(holdings.file.history), names)

    async def model(self) -> tuple[Details, Drawings]:
        """The model that the URL names, even a revised or excluded one."""
        position = self.position
        ranking = await self.ranking()
        entry = ranking.by_position.get(position) or unscored_entry(ranking.pool, position)
        place = next((place for place, each in placed(ranking) if each is entry), None)
        row = row_of(place, entry, (await self.expectations(ranking)).get(position))
        received = next(each.received for each in self.live.holdings.arrivals if each.number == self.number)
        work = partial(details_of, ranking, entry, row, self._status(position, place), received)
        basis = ranking.entries, row, self._status(position, place)
        return await self.commons.shared.result(
            (details_of, self.question, position), basis, partial(in_own_thread, work)
        )

    @property
    def number(self) -> int:
        return int(self.request.match_info["number"])

    @property
    def position(self) -> int:
        return self.live.holdings.position_of(self.number)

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
        if self.number in self.live.holdings.excluded:
            return "excluded"
        return "ranked" if place else "waiting" if position in self.live.pool.names else "revised"

    async def _when_ready(self, work: Callable[[], Value], ranking: Ranking, key: Any) -> Outcome[Value]:
        async def in_turn() -> Value:
            async with self.commons.turn:
                return await in_own_thread(work)

        return await self.commons.shared.latest((ranking.pool, self.question, key), ranking.entries, in_turn)
