"""Takes queries in, however they came: each is stored with its target before anyone is told so."""

from __future__ import annotations

import asyncio
import logging
import secrets
from datetime import datetime
from itertools import count
from typing import Literal

from metaserver.answers.alerts import Alerts
from metaserver.answers.qa_pools import archive_client
from metaserver.answers.reading import Fields, Question, read_question
from metaserver.answers.register import Register
from metaserver.answers.timetable import deadline_of, expiry
from metaserver.collection.target_list.follower import keeping_copies
from metaserver.errors import Conflict, InputError
from metaserver.net.hosts import address_matches
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.queries import Query
from metaserver.store.records import TargetRecord, now
from metaserver.structures.target import Subunit
from metaserver.wording import in_utc

log = logging.getLogger(__name__)


class Reception:
    def __init__(self, season: Season, register: Register, alerts: Alerts) -> None:
        self.season, self.register, self.alerts = season, register, alerts
        self._turn = asyncio.Lock()

    async def take_fields(self, fields: Fields, source: str, received: datetime | None = None) -> Query:
        """No one reads what an organiser's program is told, so a refusal alerts the operator."""
        try:
            return await self.take(read_question(fields, self.season.config.queries.fields), source, received)
        except InputError as error:
            reason = one_line(error)
            await self.alerts.raise_once(
                f"refused {now().date()} {reason}", f"A query by {source} was refused: {reason}"
            )
            raise

    async def take(self, question: Question, source: str, received: datetime | None = None) -> Query:
        """The same query again before its deadline counts as one."""
        async with self._turn:
            query = self._query(question, source, received or now())
            earlier = self._earlier(query)
            if not question.archive:
                await self._declare(earlier or query, question, source)
            elif not earlier:
                await self._declare_pool(query, question)
            if not earlier:
                await self.register.record(query)
                log.info("%s: %s query, due %s", query.target, query.kind, in_utc(self._deadline(query)))
            await self.register.save()
            return earlier or query

    def _query(self, question: Question, source: str, received: datetime) -> Query:
        config, organiser = self.season.config, self._organiser(question.reply_to)
        if question.archive and not archive_client(config.queries).allows(question.archive):
            raise InputError(f"{question.target}: its archive isn't on one of queries.download_hosts")
        kind: Literal["TS", "QA"] = "QA" if question.archive else "TS"
        return Query(
            id=secrets.token_hex(8),
            kind=kind,
            organiser=organiser,
            target=question.target,
            pool=self._pool_for(question) if question.archive else question.target,
            reply_to=question.reply_to,
            source=source,
            received=received,
            expires=expiry(getattr(config.answers, organiser), kind, received),
            archive=question.archive,
        )

    def _organiser(self, reply_to: str) -> Literal["casp", "cameo"]:
        answers = self.season.config.answers
        if address_matches(reply_to, answers.casp.reply_addresses):
            return "casp"
        if address_matches(reply_to, answers.cameo.reply_addresses):
            return "cameo"
        raise InputError(f"{reply_to} isn't among the reply_addresses of [answers.casp] or [answers.cameo]")

    def _pool_for(self, question: Question) -> str:
        """Each archive has a pool of its own: T1234-QA, then T1234-QA2."""
        queries = self.register.queries.values()
        for query in queries:
            if (query.target, query.archive) == (question.target, question.archive):
                return query.pool
        taken = {query.pool for query in queries} | {
            record.id for record in self.season.records.values() if record.asks_partners
        }
        names = (f"{question.target}-QA{number if number > 1 else ''}" for number in count(1))
        return next(name for name in names if name not in taken)

    def _earlier(self, query: Query) -> Query | None:
        same = (
            each
            for each in self.register.queries.values()
            if (each.pool, each.reply_to.lower()) == (query.pool, query.reply_to.lower())
        )
        return next((each for each in same if query.received < max(each.expires, self._deadline(each))), None)

    def _deadline(self, query: Query) -> datetime:
        return deadline_of(query, self.season.records.get(query.target))

    async def _declare(self, query: Query, question: Question, source: str) -> None:
        """A query corrects its target, unless it came by mail, whose sender can be forged."""
        known = self._subunits_of(query.target)
        subunits = keeping_copies(question.subunits, known)
        if known and keeping_copies(known, subunits) != subunits:
            if source == "mail":
                raise Conflict(
                    f"{query.target} exists with another sequence or stoichiometry; "
                    "if the query is right, enter it with `metaserver submit --reply-to`"
                )
            text = f"A query changed the sequence or stoichiometry of {query.target}; its jobs start again"
            await self.alerts.raise_once(f"changed {query.target} {now()}", text, query.target)
        if known and known != subunits:
            await self.season.update_target(query.target, subunits=subunits)
        await self._open(query, query.expires, subunits)

    async def _declare_pool(self, query: Query, question: Question) -> None:
        known = self._subunits_of(query.target)
        await self._open(query, self._deadline(query), keeping_copies(question.subunits, known) or known)

    def _subunits_of(self, target_id: str) -> tuple[Subunit, ...]:
        return self.season.records[target_id].subunits if target_id in self.season.records else ()

    async def _open(self, query: Query, deadline: datetime, subunits: tuple[Subunit, ...]) -> None:
        await self.season.add_target(
            TargetRecord(
                id=query.pool,
                subunits=subunits,
                description=f"The models of a QA query on {query.target}" if query.archive else "",
                source=f"{query.organiser} query",
                deadline=deadline,
                asks_partners=not query.archive,
            )
        )
        record = self.season.record(query.pool)
        if not record.listed and (record.deadline is None or record.deadline <= query.received):
            await self.season.update_target(query.pool, deadline=deadline)
