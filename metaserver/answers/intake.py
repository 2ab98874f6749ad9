"""Takes queries in, by HTTP or by mail. Each is stored with its target before it is confirmed."""

from __future__ import annotations

import asyncio
import logging
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import parsedate_to_datetime
from typing import Literal

from metaserver.answers.alerts import Alerts
from metaserver.answers.archives import archive_client, unused_pool
from metaserver.answers.parsing import Fields, QueryForm, fields_in_mail, is_query, read_form
from metaserver.answers.state import deadline_of, expiry
from metaserver.collection.mail.message import IncomingMail
from metaserver.errors import Conflict, InputError, StoreError
from metaserver.net.hosts import address_matches
from metaserver.runtime.clock import now
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.outbox import OutboxStore
from metaserver.store.queries import Query
from metaserver.store.records import TargetRecord
from metaserver.structures.target import Subunit, keeping_copies
from metaserver.wording import in_utc

log = logging.getLogger(__name__)


class QueryIntake:
    def __init__(self, season: Season, store: OutboxStore, alerts: Alerts) -> None:
        self.season, self.store, self.alerts = season, store, alerts
        self._lock = asyncio.Lock()

    async def take_mail(self, mail: IncomingMail) -> bool:
        """One of the mailbox's handlers."""
        queries = self.season.config.queries
        if not address_matches(mail.sender, queries.senders):
            return False
        fields = fields_in_mail(mail.message, queries.fields)
        if not is_query(fields, queries.fields):
            return False
        with suppress(InputError):  # the operator has been told
            await self.take_fields(fields, "mail", _sent_at(mail.message))
        return True

    async def take_fields(self, fields: Fields, source: str, received: datetime | None = None) -> Query:
        """An organiser's program ignores our reply, so a refusal also alerts the operator."""
        try:
            return await self.take(read_form(fields, self.season.config.queries.fields), source, received)
        except InputError as error:
            await self._alert(f"A query by {source} was refused: {one_line(error)}")
            raise

    async def take(self, form: QueryForm, source: str, received: datetime | None = None) -> Query:
        """The same query again before its deadline counts as one."""
        try:
            async with self._lock:
                return await self._store_query(self._query(form, source, received or now()), form)
        except StoreError as error:
            await self._alert(f"A query by {source} on {form.target} was refused: {one_line(error)}")
            raise

    async def _alert(self, text: str) -> None:
        await self.alerts.raise_once(f"refused {now().date()} {text}", text)

    async def _store_query(self, query: Query, form: QueryForm) -> Query:
        earlier = self._earlier(query)
        if removed := self.season.removed.keys() & {query.target, (earlier or query).pool}:
            raise Conflict(
                f"{min(removed)} was removed; to answer the query, restore it and enter the query again"
            )
        if not form.archive:
            await self._declare(earlier or query, form, query.source)
        elif not earlier:
            await self._declare_pool(query, form)
        if not earlier:
            if self.season.record(query.pool).closed_by_operator:
                await self.season.update_target(query.pool, closed_by_operator=False)
            models = self._models_in(query.pool)
            self.store.put(query.model_copy(update={"models_at_start": models}))
            log.info("%s: %s query, due %s", query.target, query.kind, in_utc(self._deadline(query)))
        elif form.archive:  # it may have been corrected, so it is fetched again
            self.store.put(earlier.model_copy(update={"repeats": earlier.repeats + 1}))
        await self.store.save()
        return self.store.queries[(earlier or query).id]

    def _models_in(self, pool: str) -> int:
        """A loaded target's summary lags until it has been ranked."""
        live = next((each for each in self.season.loaded() if each.id == pool), None)
        return len(live.pool.names) if live else self.season.summaries[pool].models

    def _query(self, form: QueryForm, source: str, received: datetime) -> Query:
        config, organiser = self.season.config, self._organiser(form.reply_to)
        if form.archive and not archive_client(config.queries).allows(form.archive):
            raise InputError(f"{form.target}: its archive isn't on one of queries.download_hosts")
        kind: Literal["TS", "QA"] = "QA" if form.archive else "TS"
        return Query(
            id=secrets.token_hex(8),
            kind=kind,
            organiser=organiser,
            target=form.target,
            pool=unused_pool(self.season, self.store, form.target) if form.archive else form.target,
            reply_to=form.reply_to,
            source=source,
            received=received,
            expires=expiry(getattr(config.answers, organiser), kind, received),
            archive=form.archive,
        )

    def _organiser(self, reply_to: str) -> Literal["casp", "cameo"]:
        answers = self.season.config.answers
        if address_matches(reply_to, answers.casp.reply_addresses):
            return "casp"
        if address_matches(reply_to, answers.cameo.reply_addresses):
            return "cameo"
        raise InputError(f"{reply_to} isn't among the reply_addresses of [answers.casp] or [answers.cameo]")

    def _earlier(self, query: Query) -> Query | None:
        def identity(each: Query) -> tuple[str, str | None, str]:
            return each.target, each.archive, each.reply_to.lower()

        same = (each for each in self.store.queries.values() if identity(each) == identity(query))
        return next((each for each in same if query.received < max(each.expires, self._deadline(each))), None)

    def _deadline(self, query: Query) -> datetime:
        return deadline_of(query, self.season.records.get(query.target))

    async def _declare(self, query: Query, form: QueryForm, source: str) -> None:
        """A query corrects its target, unless it came by mail, whose sender can be forged."""
        known = self._subunits_of(query.target)
        subunits = keeping_copies(form.subunits, known)
        if known and keeping_copies(known, subunits) != subunits:
            if source == "mail":
                raise Conflict(
                    f"{query.target} exists with another sequence or stoichiometry; "
                    "if the query is right, enter it with `metaserver submit --reply-to`"
                )
            text = f"A query changed the sequence or stoichiometry of {query.target}; its jobs start again"
            await self.alerts.raise_once(f"changed {query.target} {now()}", text, query.target)
        if known and known != subunits:
            await self.season.update_target(
                query.target,
                subunits=subunits,
                given_sequence=form.sequence,
                given_stoichiometry=form.stoichiometry,
            )
        await self._open(query, form, query.expires, subunits)

    async def _declare_pool(self, query: Query, form: QueryForm) -> None:
        known = self._subunits_of(query.target)
        await self._open(query, form, self._deadline(query), keeping_copies(form.subunits, known) or known)

    def _subunits_of(self, target_id: str) -> tuple[Subunit, ...]:
        return self.season.records[target_id].subunits if target_id in self.season.records else ()

    async def _open(
        self, query: Query, form: QueryForm, deadline: datetime, subunits: tuple[Subunit, ...]
    ) -> None:
        await self.season.add_target(
            TargetRecord(
                id=query.pool,
                subunits=subunits,
                description=f"The models of a QA query on {query.target}" if query.archive else "",
                source=f"{query.organiser} query",
                deadline=deadline,
                asks_partners=not query.archive,
                given_sequence=form.sequence,
                given_stoichiometry=form.stoichiometry,
            )
        )
        record = self.season.record(query.pool)
        if not record.listed and (record.deadline is None or record.deadline <= query.received):
            await self.season.update_target(query.pool, deadline=deadline)


def _sent_at(message: EmailMessage) -> datetime:
    """A query's hours count from then, however long the daemon was away."""
    try:
        date = parsedate_to_datetime(str(message.get("Date", "")))
        return min(now(), date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC))
    except (ValueError, OverflowError):
        return now()
