"""Sends the queued letters, and tries again until each has left or is too late."""

from __future__ import annotations

import asyncio
import json
import logging
from contextlib import aclosing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from metaserver.answers.register import Register
from metaserver.answers.timetable import deadline_of
from metaserver.config.alerts import AlertsSection
from metaserver.contract.failures import CredentialsRefused
from metaserver.errors import Conflict, NotFound, StoreError
from metaserver.net.errors import NetworkError, Rejected
from metaserver.net.http import HttpClient, HttpSettings
from metaserver.net.smtp import Mailer
from metaserver.runtime.background import CoalescingTasks, in_own_thread
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.health import Health
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.outbox import Letter
from metaserver.store.records import now

log = logging.getLogger(__name__)
CHANNELS = {"mail": "the mail server", "webhook": "the webhook", "disk": "the dry run's folder"}
GRACE = 1.5  # seconds that a letter in flight gets when the daemon stops


class Outbox:
    """A letter is marked as sent only afterwards. A crash in between repeats it, under the same id."""

    def __init__(self, season: Season, register: Register) -> None:
        self.season, self.register = season, register
        self.health = {name: Health(words, Backoff()) for name, words in CHANNELS.items()}
        # One for each channel, so that the webhook can tell of the mail server.
        self._lanes = CoalescingTasks()
        self._in_flight: set[str] = set()
        self._stopping = False

    async def dispatch(self) -> None:
        for letter in self.register.queued():
            if letter.id not in self._in_flight and (reason := self._why_too_late(letter)):
                await self._update(letter, state="expired", detail=reason)
        for channel in {letter.channel for letter in self.register.queued()}:
            self._lanes.request(channel, partial(self._drain, channel))

    def try_again(self) -> None:
        for health in self.health.values():
            health.try_again()

    async def stop(self) -> None:
        self._stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE):
                while self._lanes.busy:
                    await asyncio.sleep(0.02)
        self._lanes.cancel()

    def letter(self, letter_id: str) -> Letter:
        if letter_id not in self.register.letters:
            raise NotFound(f"the outbox has no letter {letter_id!r}")
        return self.register.letters[letter_id]

    async def retry(self, letter_id: str) -> Letter:
        letter = self.letter(letter_id)
        if reason := self.why_not_again(letter):
            raise Conflict(f"this letter can't be sent again: {reason}")
        self.try_again()
        await self._update(letter, state="queued")
        return self.letter(letter_id)

    def why_not_again(self, letter: Letter) -> str | None:
        if letter.kind == "answer" and letter.query:
            answers = self.register.answers_to(self.register.queries[letter.query])
            if [each.id for each in answers if each.part == letter.part][-1] != letter.id:
                return "a newer answer has replaced it"
        return self._why_too_late(letter)

    def _deadline(self, letter: Letter) -> datetime | None:
        query = self.register.queries.get(letter.query or "")
        return deadline_of(query, self.season.records.get(query.target)) if query else None

    def _why_too_late(self, letter: Letter) -> str | None:
        if not (deadline := self._deadline(letter)):
            return None
        target = self.season.records.get(letter.target or "")
        if target and target.cancelled:
            return "the target was cancelled"
        return "the deadline has passed" if deadline <= now() else None

    def _next(self, channel: str) -> Letter | None:
        if self._stopping or not self.health[channel].is_ready:
            return None
        on_hold = channel == "mail" and self.season.config.answers.send != "mail"
        waiting = [
            letter
            for letter in self.register.queued()
            if letter.channel == channel and not (on_hold and letter.query) and not self._why_too_late(letter)
        ]
        return min(waiting, key=self._place_in_line, default=None)

    def _place_in_line(self, letter: Letter) -> tuple[int, int, datetime]:
        """One that keeps failing can't starve the others, and in a backlog every first model goes first."""
        return letter.attempts, letter.part or 1, self._deadline(letter) or letter.created

    async def _drain(self, channel: str) -> None:
        while letter := self._next(channel):
            self._in_flight.add(letter.id)
            try:
                await self._attempt(letter, self.health[channel])
            finally:
                self._in_flight.discard(letter.id)

    async def _attempt(self, letter: Letter, health: Health) -> None:
        attempts, started = letter.attempts + 1, now()
        try:
            await self._deliver(letter, await self.register.content(letter))
        except Rejected as error:
            await self._update(letter, state="failed", detail=one_line(error), attempts=attempts)
        except (NetworkError, CredentialsRefused, StoreError, OSError) as error:
            # A refused login is tried again too: the password's file may be mended before the deadline.
            answers = self.season.config.answers
            health.backoff.first, health.backoff.longest = answers.retry_interval, answers.max_retry_interval
            health.failed(str(error))
            await self._update(letter, detail=one_line(error), attempts=attempts)
        else:
            health.answered((now() - started).total_seconds())
            state = "written" if letter.channel == "disk" else "sent"
            await self._update(letter, state=state, detail="", attempts=attempts, sent=now())
            log.info("%s %s to %s: %s", state.capitalize(), letter.kind, letter.to, letter.subject)

    async def _deliver(self, letter: Letter, content: bytes) -> None:
        config = self.season.config
        if letter.channel == "mail":
            await Mailer(config.mail).send(letter.to, content)
        elif letter.channel == "webhook":
            await call_webhook(config.alerts, content)
        else:
            await in_own_thread(_write, config.data / "outbox", letter, content)

    async def _update(self, letter: Letter, **changes: Any) -> None:
        await self.register.record(self.register.letters[letter.id].model_copy(update=changes))


async def call_webhook(alerts: AlertsSection, content: bytes) -> None:
    if alerts.webhook is None:
        raise Rejected("alerts.webhook is no longer set")
    address = alerts.webhook.reveal()
    async with aclosing(HttpClient(HttpSettings(timeout=30, proxy=alerts.proxy))) as http:
        http.own([address])
        await http.request("POST", address, json=json.loads(content))


def _write(folder: Path, letter: Letter, content: bytes) -> None:
    folder.mkdir(exist_ok=True)
    name = f"{letter.target}-{letter.created:%Y%m%dT%H%M%S}-{letter.kind}{letter.part or ''}-{letter.id[:6]}"
    (folder / f"{name}.eml").write_bytes(content)
