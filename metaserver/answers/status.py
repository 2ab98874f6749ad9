"""The season's status: what `metaserver status`, the outbox page and the metrics show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from metaserver.answers.service import QueryService
from metaserver.answers.state import Name, QueryState
from metaserver.runtime.clock import now
from metaserver.runtime.health import HealthRecord
from metaserver.runtime.holdups import Holdup
from metaserver.store.records import State, TargetRecord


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
    state: Name
    last_sent: datetime | None
    problem: str | None  # why its last step failed
    reason: str | None  # why it has no answer yet


@dataclass(frozen=True)
class TargetStatus:
    id: str
    state: State
    deadline: datetime | None
    models: int
    awaited: list[str]  # the partners whose jobs are active, unless they are paused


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
    letters: dict[str, int]  # the outbox's messages, by state
    risks: list[str]  # what needs the operator now, the hold-ups included
    holdups: list[Holdup]  # work that has been held up for over a minute
    skipped: dict[str, str]  # rows of the CASP list, with the reason


def status_of(service: QueryService) -> Status:
    states = service.states()
    return Status(
        time=now(),
        send=service.season.config.answers.send,
        targets=[_target(service, record) for record in service.season.records.values()],
        queries=[query_status(state) for state in states],
        partners=[
            replace(
                _health(report.name, report.health, Counter(job.state for job in report.jobs)),
                status=report.status,
            )
            for report in service.collector.partners()
        ],
        services=[_health(name, health, Counter()) for name, health in service.services().items()],
        letters=Counter(message.state for message in service.store.messages.values()),
        risks=[*_undelivered(states), *(risk.text for risk in service.risks(states) if risk.is_listed)],
        holdups=service.season.holdups.overdue(),
        skipped=service.follower.skipped if service.follower else {},
    )


def query_status(state: QueryState) -> QueryStatus:
    return QueryStatus(
        **state.query.model_dump(include={"id", "kind", "target", "pool", "reply_to", "source", "received"}),
        deadline=state.deadline,
        state=state.name,
        last_sent=state.last_sent,
        problem=state.target.failure,
        reason=state.reason,
    )


def _undelivered(states: Sequence[QueryState]) -> list[str]:
    """A refusal or a bounce has had its alert, but needs the operator until an answer gets through."""
    return [
        f"{state.subject} is undelivered: {state.obstacle}" for state in states if state.name == "undelivered"
    ]


def _target(service: QueryService, record: TargetRecord) -> TargetStatus:
    collector = service.collector
    active = [job.partner for job in collector.jobs_of(record.id) if job.is_active]
    awaited = [partner for partner in active if not collector.is_paused(partner)]
    return TargetStatus(
        record.id, record.state, record.deadline, service.season.summaries[record.id].models, awaited
    )


def _health(name: str, health: HealthRecord, jobs: Counter) -> ServiceStatus:
    return ServiceStatus(name, health.status, health.last_contact, health.refused or health.last_error, jobs)
