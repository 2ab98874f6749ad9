"""Looks for what puts a deadline at risk, while there is time to act."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from metaserver.answers.answering import Answering
from metaserver.answers.register import Register
from metaserver.answers.timetable import shortly_before
from metaserver.net.http import MEGABYTE
from metaserver.season.season import Season
from metaserver.store.jobs import HealthRecord
from metaserver.store.outbox import Letter
from metaserver.store.queries import Query
from metaserver.store.records import TargetRecord, now
from metaserver.wording import in_utc

LONG_OUTAGE = timedelta(hours=1)


@dataclass(frozen=True)
class Risk:
    id: str
    text: str
    target: str | None = None
    is_past: bool = False  # it has happened, and can no longer be averted


def has_left(letter: Letter, send: str) -> bool:
    return letter.state == "sent" or (letter.state == "written" and send == "dry-run")


class Watch:
    def __init__(self, season: Season, register: Register, answering: Answering) -> None:
        self.season, self.register, self.answering = season, register, answering

    def risks(self, services: dict[str, HealthRecord]) -> Iterator[Risk]:
        queried = {query.pool for query in self.register.queries.values()}
        for query in self.register.queries.values():
            yield from self._of_query(query)
        for record in self.season.records.values():
            if record.id not in queried:
                yield from self._of_target(record)
        for name, health in services.items():
            yield from _of_service(name, health)
        yield from self._of_letters()
        yield from self._of_disk()

    def _is_near(self, deadline: datetime, start: datetime) -> bool:
        lead = timedelta(hours=self.season.config.alerts.warn_hours)
        return shortly_before(deadline, lead, start) <= now() < deadline

    def _of_query(self, query: Query) -> Iterator[Risk]:
        target, times = self.season.records.get(query.target), self.answering.timetable(query)
        if target and target.cancelled:
            return
        if now() < times.deadline and not self._is_near(times.deadline, query.received):
            return
        letters, send = self.register.answers_to(query), self.season.config.answers.send
        left = any(has_left(letter, send) for letter in letters)
        about = f"{query.kind} answer for {query.target}, due {in_utc(times.deadline)},"
        if now() >= times.deadline:
            if not left and not any(letter.state == "written" for letter in letters):
                cause = self._obstacle(query, letters) or "the daemon was down or overloaded"
                text = f"The {about} was missed: {cause}"
                yield Risk(f"missed {query.id} {times.deadline}", text, query.target, is_past=True)
        elif stuck := [each for each in letters if each.state == "queued" and each.attempts]:
            text = f"The {about} is stuck in the outbox: {self._obstacle(query, stuck)}"
            yield Risk(f"stuck {query.id} {times.deadline}", text, query.target)
        elif not left and (obstacle := self._obstacle(query, letters) or self._slowness(query)):
            yield Risk(
                f"at risk {query.id} {times.deadline}", f"The {about} is at risk: {obstacle}", query.target
            )

    def _obstacle(self, query: Query, letters: list[Letter]) -> str | None:
        summary = self.season.summaries.get(query.pool)
        if self.season.config.answers.send == "off":
            return 'answers.send is "off"'
        if problem := next((each.detail for each in reversed(letters) if each.detail), None):
            return problem
        if problem := self.answering.problems.get(query.id) or self.season.damaged.get(query.pool):
            return problem
        return None if summary and summary.models else "no model has come"

    def _slowness(self, query: Query) -> str | None:
        return "it hasn't left yet" if now() >= self.answering.timetable(query).hurry else None

    def _of_target(self, record: TargetRecord) -> Iterator[Risk]:
        if not record.deadline or record.cancelled or not self._is_near(record.deadline, record.created):
            return
        about = f"{record.id}, due {in_utc(record.deadline)},"
        if record.listed and self.season.config.answers.send == "mail":
            text = f"{about} is on the CASP list, but its query hasn't come, so it won't be answered"
            yield Risk(f"no query {record.id} {record.deadline}", text, record.id)
        elif not self.season.summaries[record.id].models:
            yield Risk(f"no model {record.id} {record.deadline}", f"{about} has no model yet", record.id)

    def _of_letters(self) -> Iterator[Risk]:
        for letter in self.register.letters.values():
            if letter.state == "failed" and letter.query:
                text = f"The {letter.kind} for {letter.target} to {letter.to} was refused: {letter.detail}"
                # The mails of one answer fail together, and make one alert.
                trouble = f"failed {letter.query} {letter.kind} {letter.created:%F %H} {letter.attempts}"
                yield Risk(trouble, text, letter.target, is_past=True)

    def _of_disk(self) -> Iterator[Risk]:
        config = self.season.config
        free = shutil.disk_usage(config.data).free / MEGABYTE
        if free < config.alerts.min_free_mb:
            yield Risk(f"disk {now().date()}", f"Only {free:,.0f} MB are free for {config.data}")


def _of_service(name: str, health: HealthRecord) -> Iterator[Risk]:
    if health.status == "refused":
        yield Risk(f"refused {name} {now().date()}", f"{name} is paused: {health.refused}")
    elif health.status == "down" and health.down_since and now() - health.down_since > LONG_OUTAGE:
        text = f"{name} has been unavailable since {in_utc(health.down_since)}: {health.last_error}"
        yield Risk(f"down {name} {health.down_since}", text)
