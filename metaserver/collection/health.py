"""Whether a partner or the mailbox may be called now, given how its last calls went."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Callable
from datetime import timedelta

from metaserver.collection.pacing import backoff_delay
from metaserver.collection.reasons import one_line
from metaserver.contract.failures import CredentialsRefused, TryLater
from metaserver.contract.partner import PartnerSettings
from metaserver.contract.secrets import scrubbed
from metaserver.errors import MetaserverError
from metaserver.store.jobs import HealthRecord
from metaserver.store.records import now

log = logging.getLogger(__name__)

RESPONSE_TIMES_KEPT = 20


class Health:
    """Logs a change of state, and stays quiet while the state lasts."""

    def __init__(self, name: str, record: HealthRecord, on_change: Callable[[], None]) -> None:
        self.name, self.record = name, record
        self._on_change = on_change
        self._failures = 0
        record.refused = None  # a restart may have brought new credentials

    @property
    def is_ready(self) -> bool:
        record = self.record
        return not (record.paused or record.refused or (record.next_try and record.next_try > now()))

    def answered(self, seconds: float) -> None:
        record = self.record
        record.last_contact = now()
        record.response_times = [*record.response_times, round(seconds, 3)][-RESPONSE_TIMES_KEPT:]
        # A call that began before a failure doesn't end the break that the partner has asked for.
        if self.is_ready:
            if record.down_since:
                log.info("%s answers again", self.name)
                self._on_change()
            record.down_since = record.next_try = None
            self._failures = 0

    def failed(self, error: TryLater | CredentialsRefused, settings: PartnerSettings) -> None:
        record, reason = self.record, self.erred(error)
        if isinstance(error, CredentialsRefused):
            if not record.refused:
                log.error("%s is paused until it is resumed or the config reloaded: %s", self.name, reason)
            record.refused = reason
            return
        self._failures += self.is_ready  # calls that fail together count once
        # Being asked to wait once is a rate limit, not an outage.
        if not record.down_since and (self._failures > 1 or not error.retry_after):
            log.warning("%s is unavailable and will be tried again: %s", self.name, reason)
            record.down_since = now()
        delay = error.retry_after or backoff_delay(
            max(self._failures, 1), settings.backoff, settings.max_backoff
        )
        record.next_try = max(now() + timedelta(seconds=delay), record.next_try or now())

    def erred(self, error: BaseException | str) -> str:
        """Remember an error, and return it as one safe line. An unexpected one is logged in full, once."""
        reason = one_line(error)
        if not isinstance(error, str | MetaserverError) and reason != self.record.last_error:
            log.error("%s: %s", self.name, scrubbed("".join(traceback.format_exception(error))))
        self.record.last_error, self.record.last_error_at = reason, now()
        self._on_change()
        return reason

    def pause(self) -> None:
        self.record.paused = True
        self._on_change()

    def resume(self) -> None:
        self.record.paused = False
        self.try_again()

    def try_again(self) -> None:
        self.record.refused = self.record.next_try = None
        self._failures = 0
        self._on_change()
