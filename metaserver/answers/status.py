"""How the season stands: what `metaserver status`, the outbox page and the metrics show."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from metaserver.answers.desk import Desk
from metaserver.store.jobs import HealthRecord
from metaserver.store.queries import Query
from metaserver.store.records import State, TargetRecord, now


@dataclass(frozen=True)
class QueryStatus:
    id: str
    kind: str
    target: str
    pool: str
    reply_to: str
    source: str
    received: datetime
    deadline: datetime
    state: str  # waiting, queued, undelivered, written, provisional, answered, missed or cancelled
    last_sent: datetime | None
    problem: str | None


@dataclass(frozen=True)
class TargetStatus:
    id: str
    state: State
    deadline: datetime | None
    models: int
    awaited: list[str]  # the partners whose jobs are active


@dataclass(frozen=True)
class ServiceStatus:
    name: str
    status: str
    last_contact: datetime | None
    last_error: str | None
    jobs: dict[str, int]  # by state


@dataclass(frozen=True)
class Status:
    time: datetime
    send: str
    targets: list[TargetStatus]
    queries: list[QueryStatus]
    partners: list[ServiceStatus]
    services: list[ServiceStatus]
    letters: dict[str, int]  # by state
    risks: list[str]  # what needs the operator now
    skipped: dict[str, str]  # rows of the CASP list, with the reason


def status_of(desk: Desk) -> Status:
    return Status(
        time=now(),
        send=desk.season.config.answers.send,
        targets=[_target(desk, record) for record in desk.season.records.values()],
        queries=[query_status(desk, query) for query in desk.register.queries.values()],
        partners=[
            _service(report.name, report.health, Counter(job.state for job in report.jobs))
            for report in desk.collector.partners()
        ],
        services=[_service(name, health, Counter()) for name, health in desk.services().items()],
        letters=Counter(letter.state for letter in desk.register.letters.values()),
        risks=[risk.text for risk in desk.risks() if not risk.is_past],
        skipped=desk.follower.skipped if desk.follower else {},
    )


def query_status(desk: Desk, query: Query) -> QueryStatus:
    letters = desk.register.answers_to(query)
    return QueryStatus(
        **query.model_dump(include={"id", "kind", "target", "pool", "reply_to", "source", "received"}),
        deadline=desk.answering.timetable(query).deadline,
        state=_query_state(desk, query, {letter.state for letter in letters}),
        last_sent=max((each.sent for each in letters if each.sent and each.state == "sent"), default=None),
        problem=desk.answering.problems.get(query.id),
    )


def _query_state(desk: Desk, query: Query, letters: set[str]) -> str:
    target = desk.season.records.get(query.target)
    if target and target.cancelled:
        return "cancelled"
    if "queued" in letters:
        return "queued"
    if desk.answering.is_live(query) and desk.register.undelivered(query):
        return "undelivered"
    if "sent" in letters:
        return "provisional" if desk.answering.may_improve(query) else "answered"
    if "written" in letters:
        return "written"
    return "waiting" if desk.answering.is_live(query) else "missed"


def _target(desk: Desk, record: TargetRecord) -> TargetStatus:
    awaited = [job.partner for job in desk.collector.jobs_of(record.id) if job.is_active]
    return TargetStatus(
        record.id, record.state, record.deadline, desk.season.summaries[record.id].models, awaited
    )


def _service(name: str, health: HealthRecord, jobs: Counter) -> ServiceStatus:
    return ServiceStatus(name, health.status, health.last_contact, health.refused or health.last_error, jobs)
