"""Finds what needs the operator, and reports each problem once: in the log, on a page, by mail or webhook."""

from __future__ import annotations

import json
import logging
import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from metaserver.answers.outbox import mail_content
from metaserver.answers.state import QueryState, shortly_before
from metaserver.net.http import MEGABYTE
from metaserver.runtime.clock import now
from metaserver.runtime.health import HealthRecord
from metaserver.runtime.holdups import Holdup
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.outbox import Alert, Message, OutboxStore
from metaserver.store.records import TargetRecord
from metaserver.wording import in_utc

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Risk:
    id: str  # that of its alert
    text: str
    target: str | None = None
    is_listed: bool = True  # not if it can no longer be averted, or another risk says as much


class Alerts:
    def __init__(self, season: Season, store: OutboxStore) -> None:
        self.season, self.store = season, store

    async def raise_once(self, alert_id: str, text: str, target: str | None = None) -> None:
        """It goes out even on a full disk."""
        if alert_id in self.store.alerts:
            return
        config, alert = self.season.config, Alert(id=alert_id, text=one_line(text), target=target)
        log.warning("Alert: %s", alert.text)
        subject = f"[{config.answers.server_name}] {textwrap.shorten(alert.text, 100, placeholder='...')}"
        link = f"\n{config.server.url.rstrip('/')}/outbox\n" if config.server.url else ""
        for address in config.alerts.mail_to:
            message = Message(kind="alert", to=address, subject=subject, target=target)
            self.store.queue(message, mail_content(config.mail, message, f"{alert.text}\n{link}"))
        if config.alerts.webhook:
            message = Message(kind="alert", channel="webhook", to="webhook", subject=subject, target=target)
            self.store.queue(message, webhook_body(config.answers.server_name, alert))
        await self.store.record(alert)

    async def raise_holdup(self, what: str, why: str, target: str | None) -> None:
        """At once, in place of the alert that it would cause after a minute."""
        risk = _of_holdup(Holdup(what, why, now(), target))
        await self.raise_once(risk.id, risk.text, risk.target)

    def risks(self, queries: Sequence[QueryState], services: Mapping[str, HealthRecord]) -> Iterator[Risk]:
        queried = {query.pool for query in self.store.queries.values()}
        for state in queries:
            yield from self._of_query(state)
        for record in self.season.records.values():
            if record.id not in queried:
                yield from self._of_target(record)
        refusals = {name: health.refused for name, health in services.items() if health.status == "refused"}
        for holdup in self.season.holdups.overdue():
            yield replace(_of_holdup(holdup), is_listed=holdup.why not in refusals.values())
        for name, reason in refusals.items():
            yield Risk(f"refused {name} {now().date()}", f"{name} is paused: {reason}")
        yield from self._of_messages()
        yield from self._of_disk()

    def _is_near(self, deadline: datetime, start: datetime) -> bool:
        lead = timedelta(hours=self.season.config.alerts.warn_hours)
        return shortly_before(deadline, lead, start) <= now() < deadline

    def _of_query(self, state: QueryState) -> Iterator[Risk]:
        query, deadline = state.query, state.deadline

        def risk(kind: str, event: str) -> Risk:
            text = f"{state.subject} {event}"
            is_listed = kind != "missed" and state.name != "undelivered"
            return Risk(f"{kind} {query.id} {deadline}", text, query.target, is_listed)

        if state.is_cancelled:
            return
        if not state.is_live:
            if not state.has_left:
                yield risk("missed", f"was missed: {state.obstacle or 'the daemon was down or overloaded'}")
        elif not self._is_near(deadline, query.received):
            return
        elif stuck := [each for each in state.messages if each.state == "queued" and each.attempts]:
            yield risk("stuck", f"is stuck in the outbox: {stuck[-1].detail}")
        elif not state.has_left and (state.obstacle or state.now.time >= state.scoring_cutoff):
            yield risk("at risk", f"is at risk: {state.obstacle or state.reason or 'it has not left yet'}")

    def _of_target(self, record: TargetRecord) -> Iterator[Risk]:
        if not record.deadline or record.cancelled or not self._is_near(record.deadline, record.created):
            return
        about = f"{record.id}, due {in_utc(record.deadline)},"
        if record.listed and self.season.config.answers.send == "mail":
            text = f"{about} is on the CASP list, but its query hasn't come, so it won't be answered"
            yield Risk(f"no query {record.id} {record.deadline}", text, record.id)
        elif not self.season.summaries[record.id].models:
            yield Risk(f"no model {record.id} {record.deadline}", f"{about} has no model yet", record.id)

    def _of_messages(self) -> Iterator[Risk]:
        for message in self.store.messages.values():
            if message.state == "failed" and message.query:
                text = (
                    f"The {message.kind} for {message.target} to {message.to} was refused: {message.detail}"
                )
                # The mails of one answer fail together, and make one alert.
                alert_id = f"failed {message.query} {message.kind} {message.created:%F %H} {message.attempts}"
                yield Risk(alert_id, text, message.target, is_listed=False)

    def _of_disk(self) -> Iterator[Risk]:
        config = self.season.config
        free = shutil.disk_usage(config.data).free / MEGABYTE
        if free < config.alerts.min_free_mb:
            yield Risk(f"disk {now().date()}", f"Only {free:,.0f} MB are free for {config.data}")


def _of_holdup(holdup: Holdup) -> Risk:
    """Work that keeps stopping and starting raises one alert an hour at most."""
    text = f"{holdup.what} is held up, since {in_utc(holdup.since)}: {holdup.why}"
    return Risk(f"held up {holdup.what} {holdup.since:%F %H}", text, holdup.target)


def webhook_body(server: str, alert: Alert) -> bytes:
    """Chat services show `text`, in which they would take `<...>` for a link or a call to everyone."""
    text = alert.text.replace("<", "‹").replace(">", "›")
    body = {"text": f"[{server}] {text}", "target": alert.target, "time": alert.raised.isoformat()}
    return json.dumps(body).encode()
