"""Whether a partner or another service may be called now, given how its last calls went."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Callable
from datetime import timedelta
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from metaserver.contract.secrets import scrubbed
from metaserver.errors import MetaserverError
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.clock import now
from metaserver.runtime.reasons import one_line

log = logging.getLogger(__name__)

RESPONSE_TIMES_KEPT = 20


class HealthRecord(BaseModel):
    paused: bool = False  # by the operator
    refused: str | None = None  # why its credentials don't work
    down_since: AwareDatetime | None = None
    next_try: AwareDatetime | None = None
    last_contact: AwareDatetime | None = None
    last_error: str | None = None
    last_error_at: AwareDatetime | None = None
    response_times: list[float] = []  # seconds that the latest calls took

    @property
    def status(self) -> Literal["paused", "refused", "down", "up", "untried"]:
        if self.paused:
            return "paused"
        if self.refused:
            return "refused"
        if self.down_since:
            return "down"
        return "up" if self.last_contact else "untried"


class Health:
    """Logs a change of state, and stays quiet while the state lasts."""

    def __init__(
        self,
        name: str,
        backoff: Backoff,
        record: HealthRecord | None = None,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.name, self.backoff = name, backoff
        self.record = record = record or HealthRecord()
        self._on_change = on_change
        record.refused = None  # a restart may have brought new credentials
        if record.next_try and record.next_try > now():
            # The clock may have been set back since the failure.
            backoff.failed((record.next_try - max(now(), record.last_error_at or now())).total_seconds())

    @property
    def is_ready(self) -> bool:
        return not (self.record.paused or self.record.refused or self.backoff.is_waiting)

    @property
    def obstacle(self) -> str | None:
        """Why its calls don't get through. The operator's own pause is no obstacle."""
        record = self.record
        if record.paused:
            return None
        return record.refused or (record.last_error if self.backoff.failures else None)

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
            self.backoff.reset()

    def failed(self, error: BaseException | str) -> None:
        """Back off, for as long as the error's `retry_after` says if it has one."""
        record, reason = self.record, self.erred(error)
        retry_after = getattr(error, "retry_after", None) or None
        self.backoff.failed(retry_after)
        # Being asked to wait once is a rate limit, not an outage.
        if not record.down_since and (self.backoff.failures > 1 or not retry_after):
            log.warning("%s is unavailable and will be tried again: %s", self.name, reason)
            record.down_since = now()
        record.next_try = now() + timedelta(seconds=self.backoff.remaining)

    def refused(self, error: BaseException) -> None:
        """Its credentials don't work, so stop calling it."""
        reason = self.erred(error)
        if not self.record.refused:
            log.error("%s is paused until it is resumed or the config reloaded: %s", self.name, reason)
        self.record.refused = reason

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
        self.backoff.reset()
        self._on_change()
