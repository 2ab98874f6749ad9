"""The season's status in Prometheus's text format."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from metaserver.answers.service import QueryService
from metaserver.answers.status import status_of
from metaserver.store.outbox import MessageState
from metaserver.store.records import State

UNANSWERED = ("waiting", "queued", "undelivered")


def metrics_text(service: QueryService) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(SeasonMetrics(service))
    return generate_latest(registry)


@dataclass(eq=False)
class SeasonMetrics(Collector):
    service: QueryService

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status, season = status_of(self.service), self.service.season
        states = Counter(target.state for target in status.targets)
        yield _by("state", "targets", "Targets.", {state: states[state] for state in get_args(State)})
        yield _single("models", "Models being ranked.", sum(target.models for target in status.targets))
        yield _single("damaged_targets", "Targets whose file won't open.", len(season.damaged))
        yield _by("state", "queries", "Queries.", Counter(query.state for query in status.queries))
        unanswered = [query for query in status.queries if query.state in UNANSWERED]
        deadlines = {query.pool: query.deadline.timestamp() for query in unanswered}
        yield _by("target", "deadline_timestamp_seconds", "Deadlines that await an answer.", deadlines)
        letters = {state: status.letters.get(state, 0) for state in get_args(MessageState)}
        yield _by("state", "letters", "Messages in the outbox.", letters)
        yield _single("risks", "Problems that need the operator now.", len(status.risks))
        yield _single("holdups", "Work that has been held up for over a minute.", len(status.holdups))
        yield _single("alerts", "Alerts raised so far.", len(self.service.store.alerts))
        for label, services in (("partner", status.partners), ("service", status.services)):
            up = {each.name: each.status in ("up", "untried", "waiting") for each in services}
            yield _by(label, f"{label}_up", "0 while it is down, paused or refuses the credentials.", up)
        jobs = GaugeMetricFamily("metaserver_jobs", "Jobs at partners.", labels=["partner", "state"])
        for partner in status.partners:
            for state, count in partner.jobs.items():
                jobs.add_metric([partner.name, state], count)
        yield jobs
        yield _single("disk_free_bytes", "Room for the data.", shutil.disk_usage(season.config.data).free)


def _single(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"metaserver_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"metaserver_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
