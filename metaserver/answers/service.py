"""Starts and stops the parts that deal with queries, answers, alerts and CASP's target list."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from metaserver.answers.alerts import Alerts, Risk
from metaserver.answers.answering import Answering
from metaserver.answers.intake import QueryIntake
from metaserver.answers.outbox import Outbox
from metaserver.answers.replies import Replies
from metaserver.answers.state import QueryState, target_state
from metaserver.collection.collector import Collector
from metaserver.collection.target_list.follower import ListFollower
from metaserver.errors import NotFound, StoreError
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.clock import now
from metaserver.runtime.health import HealthRecord
from metaserver.runtime.scheduler import Poller
from metaserver.season.season import Season
from metaserver.store.catalogue import unreadable_rows
from metaserver.store.outbox import OutboxStore

log = logging.getLogger(__name__)
TICK = 0.25  # seconds between checks of what is due
REVIEW_INTERVAL = 1


class QueryService:
    def __init__(self, season: Season, collector: Collector) -> None:
        self.season, self.collector = season, collector
        self.store = OutboxStore(season.catalogue.database, season.holdups)
        self.alerts = Alerts(season, self.store)
        self.intake = QueryIntake(season, self.store, self.alerts)
        self.replies = Replies(season, self.store, self.alerts)
        self.answering = Answering(season, collector, self.store, self.alerts)
        self.state_of = self.answering.state_of
        self.outbox = Outbox(season, self.store, self.state_of)
        self.follower: ListFollower | None = None
        self._pollers: list[Poller] = []

    async def start(self) -> None:
        """Load the store first, and start the collector, or no query would know whom it waits for."""
        for row in await in_own_thread(unreadable_rows, self.season.catalogue.database):
            text = f"A damaged row of the catalogue was set aside: {row.name} in the table {row.source}"
            await self.alerts.raise_once(f"unreadable row {row.id}", text)
        await self.reload()
        self.outbox.start()
        every = self.season.scheduler.every
        self._pollers = [
            every("Answering", TICK, self.answering.dispatch),
            every("Raising alerts", REVIEW_INTERVAL, self._raise_alerts),
            every("Closing and reopening targets", REVIEW_INTERVAL, self._update_target_states),
        ]

    async def reload(self) -> None:
        """Follow `season.config`."""
        casp = self.season.config.targets.casp
        if casp != (self.follower and self.follower.casp):
            await self._stop_following()
            self.follower = ListFollower(self.season, casp) if casp else None
        self.outbox.try_again()

    async def stop(self) -> None:
        for poller in self._pollers:
            await poller.stop()
        self.answering.stop()
        await self._stop_following()
        await self.outbox.stop()
        await self.store.try_save()

    def states(self) -> list[QueryState]:
        return [self.state_of(query) for query in self.store.queries.values()]

    def services(self) -> dict[str, HealthRecord]:
        """The health of what the daemon depends on, apart from partners."""
        config = self.season.config
        in_use = {
            "CASP list": self.follower and self.follower.health,
            "mailbox": config.mail.imap and self.collector.mailbox.health,
            "mail server": config.mail.smtp and self.outbox.health["mail"],
            "webhook": config.alerts.webhook and self.outbox.health["webhook"],
        }
        return {name: health.record for name, health in in_use.items() if health}

    def risks(self, states: Sequence[QueryState]) -> list[Risk]:
        services = {f"Partner {name}": health for name, health in self.collector.health().items()}
        services |= {f"The {name}": health for name, health in self.services().items()}
        return list(self.alerts.risks(states, services))

    async def _raise_alerts(self) -> None:
        states = self.answering.unfinished()
        for risk in self.risks(states):
            await self.alerts.raise_once(risk.id, risk.text, risk.target)
        for state in states:
            self.answering.finish(state)  # only now, so that a missed deadline has had its alert
        await self.store.try_save()

    async def _update_target_states(self) -> None:
        season, states = self.season, self.answering.unfinished()
        answered = {state.query.pool for state in states if state.is_answered}
        queried = {state.query.pool for state in states if state.is_live}
        open_time = timedelta(days=season.config.targets.open_days)
        for target_id in list(season.records):
            if not (record := season.records.get(target_id)) or target_id in season.damaged:
                continue
            is_polled = record.is_open and any(job.is_active for job in self.collector.jobs_of(target_id))
            state = target_state(
                record, now(), open_time, is_polled or target_id in queried, target_id in answered
            )
            if state != record.state:
                with suppress(StoreError, NotFound):  # it is due again at the next check, if it still exists
                    await season.update_target(target_id, state=state)
                    log.info("%s is %s", target_id, state)

    async def _stop_following(self) -> None:
        if follower := self.follower:
            self.follower = None
            await follower.close()
