"""The daemon's handle on a season's correspondence: the target list, queries, answers and alerts."""

from __future__ import annotations

from contextlib import suppress

from metaserver.answers.alerts import Alerts
from metaserver.answers.answering import Answering
from metaserver.answers.incoming import Incoming
from metaserver.answers.life_cycle import move_targets
from metaserver.answers.outbox import Outbox
from metaserver.answers.reception import Reception
from metaserver.answers.register import Register
from metaserver.answers.watch import Risk, Watch
from metaserver.collection.collector import Collector
from metaserver.collection.target_list.follower import ListFollower
from metaserver.errors import StoreError
from metaserver.runtime.background import CoalescingTasks
from metaserver.season.season import Season
from metaserver.store.jobs import HealthRecord
from metaserver.store.outbox import OutboxStore

TICK = 0.25  # seconds between looks at what is to be sent
REVIEW_INTERVAL = 1


class Desk:
    def __init__(self, season: Season, collector: Collector) -> None:
        self.season, self.collector = season, collector
        self.register = Register(OutboxStore(season.catalogue.database))
        self.alerts = Alerts(season, self.register)
        self.reception = Reception(season, self.register, self.alerts)
        self.answering = Answering(season, collector, self.register, self.alerts)
        self.outbox = Outbox(season, self.register)
        self.follower: ListFollower | None = None
        self._watch = Watch(season, self.register, self.answering)
        self._chores = CoalescingTasks()
        self._stopping = False

    async def start(self) -> None:
        """Call it before the collector starts, or a query in the mailbox would be passed over."""
        await self.register.load()
        await self.reload()
        incoming = Incoming(self.season, self.register, self.reception, self.alerts)
        handlers = self.collector.mailbox.handlers
        # A bounced answer may hold a job's token, in the name of the model that it credits.
        handlers[:] = [incoming.take_reply, incoming.take_query, *handlers, incoming.take_complaint]
        self.season.scheduler.every("Answering", TICK, self._tick)
        self.season.scheduler.every("Checking deadlines", REVIEW_INTERVAL, self._review_soon)

    async def reload(self) -> None:
        """Follow `season.config`."""
        casp = self.season.config.targets.casp
        if casp != (self.follower and self.follower.casp):
            await self._stop_following()
            self.follower = ListFollower(self.season, casp) if casp else None
        self.outbox.try_again()

    async def stop(self) -> None:
        self._stopping = True
        self._chores.cancel()
        self.answering.stop()
        await self._stop_following()
        await self.outbox.stop()
        await self._save()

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

    def risks(self) -> list[Risk]:
        watched = {f"Partner {report.name}": report.health for report in self.collector.partners()}
        watched |= {f"The {name}": health for name, health in self.services().items()}
        return list(self._watch.risks(watched))

    async def _tick(self) -> None:
        if self._stopping:
            return
        self.answering.dispatch()
        self._chores.request(Outbox, self.outbox.dispatch)

    async def _review_soon(self) -> None:
        if not self._stopping:
            self._chores.request(Watch, self._review)
            self._chores.request(move_targets, self._move_targets)

    async def _review(self) -> None:
        for risk in self.risks():
            await self.alerts.raise_once(risk.id, risk.text, risk.target)
        await self._save()

    async def _move_targets(self) -> None:
        await move_targets(self.season, self.collector, self.register, self.answering)

    async def _save(self) -> None:
        with suppress(StoreError):  # it stays in memory until the disk has room
            await self.register.save()

    async def _stop_following(self) -> None:
        if follower := self.follower:
            self.follower = None
            await follower.close()
