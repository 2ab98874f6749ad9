"""How partners and plugins are doing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median
from typing import TYPE_CHECKING, Any

from metaserver.registry import Registry
from metaserver.runtime.clock import now
from metaserver.store.jobs import HealthRecord, JobRecord, JobState
from metaserver.web.privacy import reason_for

if TYPE_CHECKING:
    from metaserver.collection.collector import PartnerReport

LONG_CALL = timedelta(seconds=3)


@dataclass(frozen=True)
class JobRow:
    """A job without its token and ticket, which would let a reader pose as the partner."""

    target: str
    partner: str
    state: JobState
    awaited: bool
    paused: bool  # it is active, but its partner isn't called
    detail: str
    models: int
    submitted: datetime | None
    ended: datetime | None


def job_of(job: JobRecord, signed_in: bool, is_partner_paused: bool = False) -> JobRow:
    detail, is_paused = reason_for(signed_in, job.detail), job.is_active and is_partner_paused
    return JobRow(
        job.target,
        job.partner,
        job.state,
        job.is_active and not is_paused,
        is_paused,
        detail,
        job.models,
        job.submitted,
        job.ended,
    )


@dataclass(frozen=True)
class PartnerRow:
    name: str
    kind: str
    status: str
    waiting_since: datetime | None  # the start of a long call that has yet to end
    health: HealthRecord
    median_response_seconds: float | None
    median_job_seconds: float | None  # from submitting to the last model
    job_states: dict[str, int]
    failed_jobs: list[JobRow]

    @property
    def next_try(self) -> datetime | None:
        """Once that time has passed, the try is under way or there is nothing to ask."""
        moment = self.health.next_try
        return moment if self.status == "down" and moment and moment > now() else None


def partner_row(report: PartnerReport, signed_in: bool) -> PartnerRow:
    reasons = {"last_error": report.health.last_error, "refused": report.health.refused}
    health = report.health.model_copy(
        update={name: reason_for(signed_in, reason) for name, reason in reasons.items() if reason}
    )
    durations = [
        (job.ended - job.submitted).total_seconds()
        for job in report.jobs
        if job.state == "done" and job.submitted and job.ended
    ]
    return PartnerRow(
        name=report.name,
        kind=report.kind,
        status=report.status,
        waiting_since=report.waiting_since
        if report.waiting_since and now() - report.waiting_since > LONG_CALL
        else None,
        health=health,
        median_response_seconds=median(health.response_times) if health.response_times else None,
        median_job_seconds=median(durations) if durations else None,
        job_states=dict(Counter(job.state for job in report.jobs)),
        failed_jobs=[job_of(job, signed_in) for job in report.jobs if job.state in ("failed", "expired")],
    )


@dataclass(frozen=True)
class PluginRow:
    kind: str
    name: str
    provider: str
    description: str
    parameters: dict[str, Any] | None  # a method's, as a JSON schema


@dataclass(frozen=True)
class PluginFailure:
    plugin: str
    target: str | None  # None if it failed to load
    reason: str


@dataclass(frozen=True)
class Plugins:
    plugins: list[PluginRow]
    failures: list[PluginFailure]


def plugins_of(registry: Registry, by_target: Mapping[str, Mapping[str, str]]) -> Plugins:
    """`by_target` is target -> plugin -> reason."""
    rows = [
        PluginRow(
            table.kind,
            name,
            table.providers[name],
            plugin.description,
            plugin.parameters.model_json_schema() if table is registry.methods else None,
        )
        for table in registry.tables()
        for name, plugin in table.items()
    ]
    failures = [PluginFailure(provider, None, reason) for provider, reason in registry.failures.items()]
    for target_id, reasons in by_target.items():
        failures += [PluginFailure(plugin, target_id, reason) for plugin, reason in reasons.items()]
    return Plugins(rows, failures)
