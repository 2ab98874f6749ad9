"""When a query must be answered. All times are in UTC, where every day has 24 hours."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import get_args

from metaserver.config.answers import AnswersSection, Cameo, Casp, Weekday
from metaserver.store.queries import Query
from metaserver.store.records import TargetRecord


def expiry(organiser: Casp | Cameo, kind: str, received: datetime) -> datetime:
    """The deadline by the organiser's own rule."""
    received = received.astimezone(UTC)
    if isinstance(organiser, Casp):
        return received + timedelta(hours=organiser.qa_hours if kind == "QA" else organiser.hours)
    days_ahead = (get_args(Weekday).index(organiser.deadline_day) - received.weekday()) % 7
    closing = datetime.combine(received.date() + timedelta(days_ahead), organiser.deadline_time, UTC)
    return closing if closing > received else closing + timedelta(weeks=1)


def deadline_of(query: Query, target: TargetRecord | None) -> datetime:
    """The earlier of the query's and the target's, unless the list has since put the target's back."""
    if target is None:
        return query.expires
    if query.kind == "QA":
        stated = target.qa_deadline
        return min(query.expires, stated) if stated and stated > query.received else query.expires
    if target.deadline is None:
        return query.expires
    return target.deadline if target.extended else min(query.expires, target.deadline)


@dataclass(frozen=True)
class Timetable:
    provisional: datetime  # the first answer waits no longer for the slower partners
    final: datetime  # no improvement is sent after this one
    hurry: datetime  # from now on, models whose pairs are pending are left out
    deadline: datetime

    @classmethod
    def of(cls, query: Query, target: TargetRecord | None, answers: AnswersSection) -> Timetable:
        deadline = deadline_of(query, target)
        final = shortly_before(deadline, timedelta(minutes=answers.margin_minutes), query.received)
        provisional = min(final, query.received + timedelta(minutes=answers.provisional_minutes))
        return cls(provisional, final, halfway(final, deadline), deadline)


def shortly_before(deadline: datetime, lead: timedelta, start: datetime) -> datetime:
    """`lead` before the deadline, but no sooner than halfway there: partners need their time too."""
    return deadline - max(min(lead, (deadline - start) / 2), timedelta(0))


def halfway(start: datetime, end: datetime) -> datetime:
    return start + (end - start) / 2
