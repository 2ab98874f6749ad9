"""What follows from a stored query and the clock. Nothing here has a side effect, so downtime skips nothing.

All times are in UTC, where every day has 24 hours.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal, get_args

from metaserver.config.answers import AnswersSection, Cameo, Casp, Organiser, Weekday
from metaserver.store.outbox import Message
from metaserver.store.queries import Progress, Query, SentPart
from metaserver.store.records import State, TargetRecord
from metaserver.wording import in_utc, some_of

Name = Literal[
    "waiting", "queued", "undelivered", "written", "provisional", "answered", "missed", "cancelled"
]
Action = Literal["acknowledge", "fetch", "answer"]
TIME_TO_GET_JOBS = timedelta(seconds=2)  # even a past target gets some, for CASP's archives
REFUSED = ("failed", "bounced")  # such a mail goes again with the next answer, or when it is retried
NEVER_LEFT = ("superseded", "expired")  # such a mail is written again at once


def expiry(organiser: Casp | Cameo, kind: str, received: datetime) -> datetime:
    """The deadline by the organiser's own rule."""
    received = received.astimezone(UTC)
    if isinstance(organiser, Casp):
        return received + timedelta(hours=organiser.qa_hours if kind == "QA" else organiser.hours)
    days_ahead = (get_args(Weekday).index(organiser.deadline_day) - received.weekday()) % 7
    closing = datetime.combine(received.date() + timedelta(days_ahead), organiser.deadline_time, UTC)
    return closing if closing > received else closing + timedelta(weeks=1)


def deadline_of(query: Query, target: TargetRecord | None) -> datetime:
    """The earlier of the query's and the target's, unless the list has since extended the target's."""
    if target is None:
        return query.expires
    if query.kind == "QA":
        stated = target.qa_deadline
        return min(query.expires, stated) if stated and stated > query.received else query.expires
    if target.deadline is None:
        return query.expires
    return target.deadline if target.extended else min(query.expires, target.deadline)


def shortly_before(deadline: datetime, lead: timedelta, start: datetime) -> datetime:
    """`lead` before the deadline, but no sooner than halfway there: partners need their time too."""
    return deadline - max(min(lead, (deadline - start) / 2), timedelta(0))


def halfway(start: datetime, end: datetime) -> datetime:
    return start + (end - start) / 2


@dataclass(frozen=True)
class TargetFacts:
    """What a query's state depends on, of its target and its pool."""

    record: TargetRecord | None  # a QA query's target may be unknown
    models: int = 0
    awaited: Sequence[str] = ()  # the partners whose jobs are active
    has_jobs: bool = False
    failure: str | None = None  # why the last step towards an answer failed
    is_removed: bool = False  # the target, or a QA query's pool


@dataclass(frozen=True)
class Moment:
    """The time of day is for deadlines. The intervals are monotonic, so setting the clock delays nothing."""

    time: datetime
    since_query: timedelta
    since_answer: timedelta = timedelta(0)  # or since the last check that found nothing new to send
    since_model: timedelta = timedelta(0)  # since the pool last grew or shrank


@dataclass(frozen=True)
class QueryState:
    query: Query
    target: TargetFacts
    messages: Sequence[Message]  # the mails of its answers, oldest first
    now: Moment
    answers: AnswersSection

    @cached_property
    def deadline(self) -> datetime:
        return deadline_of(self.query, self.target.record)

    @property
    def final(self) -> datetime:
        """When the last answer is due."""
        margin = timedelta(minutes=self.answers.margin_minutes)
        return shortly_before(self.deadline, margin, self.query.received)

    @property
    def scoring_cutoff(self) -> datetime:
        """From then on, models whose pairs are pending are left out."""
        return halfway(self.final, self.deadline)

    @property
    def subject(self) -> str:
        """Of a sentence about its answer."""
        return f"The {self.query.kind} answer for {self.query.target}, due {in_utc(self.deadline)},"

    @property
    def organiser(self) -> Organiser:
        return getattr(self.answers, self.query.organiser)

    @property
    def is_cancelled(self) -> bool:
        return self.target.is_removed or bool(self.target.record and self.target.record.cancelled)

    @property
    def why_too_late(self) -> str | None:
        if self.is_cancelled:
            return f"the target was {'removed' if self.target.is_removed else 'cancelled'}"
        return "the deadline has passed" if self.deadline <= self.now.time else None

    @property
    def is_live(self) -> bool:
        return self.why_too_late is None

    @property
    def is_answered(self) -> bool:
        """Whether the mail server has taken an answer."""
        return self._has("sent")

    @property
    def has_left(self) -> bool:
        """The same, but a dry run counts what it wrote while it lasts, or once nothing can be sent."""
        is_dry_run = self.answers.send == "dry-run" or not self.is_live
        return self.is_answered or (is_dry_run and self._has("written"))

    @property
    def name(self) -> Name:
        if self.is_cancelled:
            return "cancelled"
        if self._has("queued"):
            return "queued"
        if self.is_live and self._parts_in(REFUSED):
            return "undelivered"
        if self.is_answered:
            return "provisional" if self._may_improve else "answered"
        if self._has("written"):
            return "written"
        return "waiting" if self.is_live else "missed"

    @cached_property
    def progress(self) -> Progress:
        """What a dry run wrote doesn't count as sent."""
        dry_run, progress = self.answers.send == "dry-run", self.query.progress
        return progress if progress.dry_run == dry_run else Progress(dry_run=dry_run)

    @property
    def delivered(self) -> dict[int, SentPart]:
        """The parts of the answer that have arrived or are on their way."""
        lost = self._parts_in(REFUSED + NEVER_LEFT)
        return {number: part for number, part in self.progress.parts.items() if number not in lost}

    @property
    def action(self) -> Action | None:
        """What is to be done now."""
        if not self.is_live:
            return None
        if self.answers.send != "off" and self.organiser.acknowledge and not self.progress.acknowledged:
            return "acknowledge"
        if self._is_answer_due:
            return "answer"
        return "fetch" if self._is_fetch_due else None

    @property
    def obstacle(self) -> str | None:
        """What keeps an answer from leaving, and won't go away with time alone."""
        if self.answers.send == "off":
            return 'answers.send is "off"'
        if failure := next((each.detail for each in reversed(self._newest.values()) if each.detail), None):
            return failure
        return self.target.failure or (None if self.target.models else "no model has come")

    @property
    def reason(self) -> str | None:
        """Why a query that is still open has no answer yet."""
        if not self.is_live or self.has_left:
            return None
        if self.obstacle or self.progress.parts:
            return self.obstacle
        if self.query.kind == "QA" and not self.query.members:
            return "its archive is being fetched"
        if self._is_answer_due:
            return "the models are being scored"
        if self.target.awaited:
            return f"waiting for {some_of(self.target.awaited)}, until {in_utc(self._latest_first_answer)}"
        return f"waiting for more models, until none has come for {self.answers.provisional_minutes:g} min"

    @property
    def why_not_now(self) -> str | None:
        """Why the operator can't have it answered at once."""
        if self.why_too_late or self.answers.send == "off":
            return self.why_too_late or self.obstacle
        return None if self.target.models else "no model has come"

    @property
    def last_sent(self) -> datetime | None:
        return max((each.sent for each in self.messages if each.sent and each.state == "sent"), default=None)

    def _has(self, state: str) -> bool:
        return any(message.state == state for message in self.messages)

    @cached_property
    def _newest(self) -> dict[int | None, Message]:
        return {message.part: message for message in self.messages}

    def _parts_in(self, states: Sequence[str]) -> set[int]:
        """A mail whose record was lost counts as superseded."""
        found = {number: message.state for number, message in self._newest.items()}
        return {number for number in self.progress.parts if found.get(number, "superseded") in states}

    @property
    def _may_improve(self) -> bool:
        """Whether an answer that has been given can be followed by a better one."""
        is_over = not self.is_live or self.progress.final_for == self.deadline
        return self.query.kind == "TS" and self.organiser.provisional and not is_over

    @property
    def _provisional_wait(self) -> timedelta:
        return timedelta(minutes=self.answers.provisional_minutes)

    @property
    def _latest_first_answer(self) -> datetime:
        provisional = self.now.time + self._provisional_wait - self.now.since_query
        return min(provisional, self.final) if self._may_improve else self.final

    @property
    def _is_fetch_due(self) -> bool:
        """An archive may be corrected, with or without another query."""
        query = self.query
        if query.fetched and query.fetched < self.final <= self.now.time:
            return True
        return bool(query.archive) and (not query.members or query.fetched_for < query.repeats)

    @property
    def _is_answer_due(self) -> bool:
        if self.answers.send == "off" or (self.query.kind == "QA" and not self.query.members):
            return False
        is_final = self.now.time >= self.final
        if self.progress.is_requested and self.target.models:
            return True
        if self._parts_in(NEVER_LEFT) or (not self.progress.answered and self.query.kind == "QA"):
            return True
        if not self.progress.answered:
            return is_final or (self.target.models > 0 and self._has_waited_enough)
        if self._may_improve:
            return is_final or self.now.since_answer >= timedelta(minutes=self.answers.resend_minutes)
        return is_final and self.progress.final_for != self.deadline and bool(self._parts_in(REFUSED))

    @property
    def _has_waited_enough(self) -> bool:
        """For the first answer."""
        target, now = self.target, self.now
        if self._may_improve and now.since_query >= self._provisional_wait:
            return True
        if target.awaited or target.has_jobs:
            return not target.awaited
        if now.since_query < TIME_TO_GET_JOBS:
            return False
        # No partner will say that all models are in, so an only answer waits for them to stop coming.
        is_complete = target.models == self.query.models_at_start or now.since_model >= self._provisional_wait
        return self._may_improve or is_complete


def target_state(
    record: TargetRecord, moment: datetime, open_time: timedelta, is_awaited: bool, is_answered: bool
) -> State:
    """`is_awaited` tells whether a partner's job or a query is still running."""
    end = record.closes or record.deadline
    if end is None and record.is_open:
        end = record.created + open_time
    is_new = record.is_open and moment < record.created + TIME_TO_GET_JOBS
    if record.cancelled or record.closed_by_operator or not (is_awaited or is_new or (end and moment < end)):
        return "evaluated" if record.state == "evaluated" else "closed"
    return "answered" if is_answered else "collecting"
