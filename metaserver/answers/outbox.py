"""Sends the queued messages, and tries again until each has left or is too late."""

from __future__ import annotations

import asyncio
import json
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from metaserver.answers.state import QueryState, deadline_of
from metaserver.config.alerts import AlertsSection
from metaserver.config.mail import MailSection
from metaserver.contract.failures import CredentialsRefused
from metaserver.errors import Conflict, MetaserverError, NotFound, StoreError
from metaserver.net.errors import NetworkError, Rejected
from metaserver.net.http import HttpClient, HttpSettings
from metaserver.net.smtp import Mailer
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.clock import monotonic, now
from metaserver.runtime.health import Health
from metaserver.runtime.reasons import one_line
from metaserver.runtime.scheduler import Poller
from metaserver.season.season import Season
from metaserver.store.database import DamagedFile
from metaserver.store.outbox import Message, OutboxStore
from metaserver.store.queries import Query

log = logging.getLogger(__name__)
CHANNELS = {"mail": "the mail server", "webhook": "the webhook", "disk": "the dry run's folder"}
TICK = 1  # seconds between checks of a queue; a new message starts one at once
GRACE = 1.5  # seconds that a message in flight gets when the daemon stops
ID_PREFIX = "letter"  # of Message-IDs. Bounces of mails that earlier versions sent quote it too.
QUOTED_ID = re.compile(ID_PREFIX.encode() + rb"([0-9a-f]{24})@")


def mail_content(
    mail: MailSection, message: Message, text: str, attachments: Mapping[str, str] | None = None
) -> bytes:
    # A header's parser would decode `=?...?=` in a partner's words into anything, line breaks included.
    draft = Mailer(mail).compose(message.to, message.subject.replace("=?", "= ?"), text)
    # The id stays the same on every attempt, so a receiver can tell a repeat, and a bounce quotes it.
    domain = str(draft["From"]).rpartition("@")[2]
    draft.replace_header("Message-ID", f"<{ID_PREFIX}{message.id}@{domain}>")
    draft["Auto-Submitted"] = "auto-generated"
    for name, content in (attachments or {}).items():
        draft.add_attachment(content.encode(), "application", "octet-stream", filename=name)
    return bytes(draft)


def messages_quoted_in(content: bytes) -> list[str]:
    return [message_id.decode() for message_id in QUOTED_ID.findall(content)]


class Outbox:
    """A message is marked as sent only afterwards. A crash in between repeats it, under the same id."""

    def __init__(self, season: Season, store: OutboxStore, state_of: Callable[[Query], QueryState]) -> None:
        self.season, self.store, self._state_of = season, store, state_of
        self.health = {name: Health(words, Backoff()) for name, words in CHANNELS.items()}
        # One for each channel, so that the webhook can report that the mail server is down.
        self._pollers: dict[str, Poller] = {}
        self._is_stopping = False

    def start(self) -> None:
        for channel, words in CHANNELS.items():
            drain = partial(self._drain, channel)
            self._pollers[channel] = self.season.scheduler.every(f"The queue for {words}", TICK, drain)
        self.store.on_queued = lambda message: self._pollers[message.channel].run_soon()

    async def stop(self) -> None:
        self._is_stopping = True
        await asyncio.gather(*(poller.stop(GRACE) for poller in self._pollers.values()))

    def try_again(self) -> None:
        for health in self.health.values():
            health.try_again()
        for poller in self._pollers.values():
            poller.run_soon()

    def message(self, message_id: str) -> Message:
        if message_id not in self.store.messages:
            raise NotFound(f"the outbox has no message {message_id!r}")
        return self.store.messages[message_id]

    async def retry(self, message_id: str) -> Message:
        message = self.message(message_id)
        too_late = self.why_not_again(message)
        reason = too_late or await self._why_outdated(message)
        if reason and not too_late and message.state != "sent":
            await self._update(message, state="superseded", detail=reason)
            reason += "; a new answer takes its place"
        if reason:
            raise Conflict(f"this message can't be sent again: {reason}")
        await self._update(message, state="queued")
        self.try_again()
        return self.message(message_id)

    def why_not_again(self, message: Message) -> str | None:
        if message.kind == "answer" and (state := self._state(message)):
            newest = [each.id for each in state.messages if each.part == message.part][-1]
            if newest != message.id or message.state == "superseded":
                return "a newer answer has replaced it"
        return self._why_too_late(message)

    def _state(self, message: Message) -> QueryState | None:
        query = self.store.queries.get(message.query or "")
        return self._state_of(query) if query else None

    def _why_too_late(self, message: Message) -> str | None:
        if not message.query:
            return None
        return state.why_too_late if (state := self._state(message)) else "its query is lost"

    async def _why_outdated(self, message: Message) -> str | None:
        """An answer may have waited for hours, while the operator took a model out."""
        if message.kind != "answer" or not (state := self._state(message)):
            return None
        if message.models is None:
            return "an earlier version wrote it, without listing its models"
        try:
            pool = (await self.season.open(state.query.pool)).pool
        except MetaserverError:
            return None  # an answer that can't be checked is better than none
        ranked = {pool.models[position].prediction.number for position in pool.names}
        return None if ranked.issuperset(message.models) else "a model in it has been excluded or replaced"

    async def _drain(self, channel: str) -> None:
        health, work = self.health[channel], f"Delivery to {CHANNELS[channel]}"
        for message in self.store.queued(channel):
            if reason := self._why_too_late(message):
                self.store.put(replace(message, state="expired", detail=reason))
        while not self._is_stopping and health.is_ready and (waiting := self._waiting(channel)):
            await self._attempt(min(waiting, key=self._priority), health)
        if health.obstacle and self._waiting(channel):
            self.season.holdups.report(work, health.obstacle)
        else:
            self.season.holdups.clear(work)

    def _waiting(self, channel: str) -> list[Message]:
        on_hold = channel == "mail" and self.season.config.answers.send != "mail"
        return [message for message in self.store.queued(channel) if not (on_hold and message.query)]

    def _priority(self, message: Message) -> tuple[int, int, datetime]:
        """Messages that keep failing go last. In a backlog, every answer's first model goes first."""
        query = self.store.queries.get(message.query or "")
        deadline = query and deadline_of(query, self.season.records.get(query.target))
        return message.attempts, message.part or 1, deadline or message.created

    async def _attempt(self, message: Message, health: Health) -> None:
        outdated = await self._why_outdated(message)
        if self.store.messages[message.id].state != "queued":
            return  # a newer answer came meanwhile
        if reason := self._why_too_late(message) or outdated:
            await self._update(
                message, state="superseded" if reason == outdated else "expired", detail=reason
            )
            return
        attempts, started = message.attempts + 1, monotonic()
        try:
            await self._deliver(message, await self.store.content(message))
        except DamagedFile as error:  # an answer is then written again
            state = "superseded" if message.kind == "answer" else "failed"
            await self._update(message, state=state, detail=one_line(error), attempts=attempts)
        except Rejected as error:
            await self._update(message, state="failed", detail=one_line(error), attempts=attempts)
        except (NetworkError, CredentialsRefused, StoreError, OSError) as error:
            # A refused login is tried again too: the password's file may be mended before the deadline.
            answers = self.season.config.answers
            health.backoff.first, health.backoff.longest = answers.retry_interval, answers.max_retry_interval
            health.failed(str(error))
            await self._update(message, detail=one_line(error), attempts=attempts)
        else:
            health.answered(monotonic() - started)
            state = "written" if message.channel == "disk" else "sent"
            await self._update(message, state=state, detail="", attempts=attempts, sent=now())
            log.info("%s %s to %s: %s", state.capitalize(), message.kind, message.to, message.subject)

    async def _deliver(self, message: Message, content: bytes) -> None:
        config = self.season.config
        if message.channel == "mail":
            await Mailer(config.mail).send(message.to, content)
        elif message.channel == "webhook":
            await call_webhook(config.alerts, content)
        else:
            await in_own_thread(_write, config.data / "outbox", message, content)

    async def _update(self, message: Message, **changes: Any) -> None:
        await self.store.record(replace(self.store.messages[message.id], **changes))


async def call_webhook(alerts: AlertsSection, content: bytes) -> None:
    if alerts.webhook is None:
        raise Rejected("alerts.webhook is no longer set")
    address = alerts.webhook.reveal()
    async with aclosing(HttpClient(HttpSettings(timeout=30, proxy=alerts.proxy), own=[address])) as http:
        await http.request("POST", address, json=json.loads(content))


def _write(folder: Path, message: Message, content: bytes) -> None:
    folder.mkdir(exist_ok=True)
    kind = f"{message.kind}{message.part or ''}"
    name = f"{message.target}-{message.created:%Y%m%dT%H%M%S}-{kind}-{message.id[:6]}.eml"
    (folder / name).write_bytes(content)
