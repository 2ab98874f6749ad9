"""Moves targets from collecting to answered and closed, and back if a deadline is put back."""

from __future__ import annotations

import logging
from contextlib import suppress
from datetime import datetime, timedelta

from metaserver.answers.answering import Answering
from metaserver.answers.register import Register
from metaserver.collection.collector import Collector
from metaserver.errors import StoreError
from metaserver.season.season import Season
from metaserver.store.records import State, TargetRecord, now

log = logging.getLogger(__name__)
TIME_TO_GET_JOBS = timedelta(seconds=2)  # even a past target gets some, for CASP's archives


async def move_targets(
    season: Season, collector: Collector, register: Register, answering: Answering
) -> None:
    sent = {each.query for each in register.letters.values() if (each.kind, each.state) == ("answer", "sent")}
    answered = {register.queries[query_id].pool for query_id in sent if query_id}
    queried = {query.pool for query in register.queries.values() if answering.is_live(query)}
    for target_id in list(season.records):
        record = season.records[target_id]
        if record.state == "evaluated" or target_id in season.damaged:
            continue
        is_polled = record.is_open and any(job.is_active for job in collector.jobs_of(target_id))
        is_awaited = is_polled or target_id in queried
        open_time = timedelta(days=season.config.targets.open_days)
        state = next_state(record, now(), open_time, is_awaited, target_id in answered)
        if state != record.state:
            with suppress(StoreError):  # it is due again at the next look
                await season.update_target(target_id, state=state)
                log.info("%s is %s", target_id, state)


def next_state(
    record: TargetRecord, moment: datetime, open_time: timedelta, is_awaited: bool, is_answered: bool
) -> State:
    """`is_awaited` tells whether a partner's job or a query is still running."""
    end = record.closes or record.deadline
    if end is None and record.is_open:
        end = record.created + open_time
    is_new = record.is_open and moment < record.created + TIME_TO_GET_JOBS
    if record.cancelled or not (is_awaited or is_new or (end and moment < end)):
        return "closed"
    return "answered" if is_answered else "collecting"
