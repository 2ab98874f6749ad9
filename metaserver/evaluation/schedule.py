"""Which of the daemon's targets are due to be evaluated, and how long each waits after an attempt."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from metaserver.errors import InputError
from metaserver.evaluation.outcome import CORRECT, Outcome
from metaserver.runtime.backoff import Backoff
from metaserver.season.season import Season
from metaserver.store.records import TargetRecord

FIRST_RETRY = 30  # seconds after an outage or a full disk


class Schedule:
    def __init__(self, season: Season) -> None:
        self._season = season
        self._attempts: dict[str, tuple[Hashable, Backoff]] = {}  # by target: its inputs then, and its wait
        self._to_repeat: set[str] = set()

    def is_due(self, record: TargetRecord, outcome: Outcome | None, has_failed: bool) -> bool:
        summary, attempt = self._season.summaries[record.id], self._attempts.get(record.id)
        if record.cancelled or not summary.models:
            return False
        if record.id in self._to_repeat or not (outcome or attempt):
            return True  # its file may hold a truth whose outcome is lost
        if attempt and attempt[0] == self._inputs(record) and attempt[1].is_waiting:
            return False
        if outcome is None:
            return not record.is_open or bool(record.pdb_codes) or has_failed
        lacks_native = bool(record.pdb_codes) and CORRECT not in outcome.truth
        is_stale = outcome.pool_digest != summary.pool_digest or outcome.is_outdated(self._season.registry)
        return record.state == "closed" or is_stale or lacks_native or has_failed

    def begin(self, record: TargetRecord) -> Backoff:
        """Returns the wait, for `end`."""
        longest = self._season.config.evaluation.retry_hours * 3600
        _, backoff = self._attempts.get(record.id, (None, Backoff(FIRST_RETRY)))
        backoff.longest, backoff.until = longest, 0
        self._attempts[record.id] = self._inputs(record), backoff
        self._to_repeat.discard(record.id)
        return backoff

    def end(self, backoff: Backoff, error: Exception | None = None) -> None:
        """Only a failure that may pass is tried again sooner than `retry_hours`."""
        if error is None:
            backoff.reset()
        backoff.failed(backoff.longest if error is None or isinstance(error, InputError) else None)

    def repeat(self, target_ids: Iterable[str]) -> None:
        self._to_repeat.update(target_ids)

    def forget(self, target_id: str) -> None:
        self._attempts.pop(target_id, None)

    def _inputs(self, record: TargetRecord) -> Hashable:
        summary = self._season.summaries[record.id]
        return record.state == "closed", record.pdb_codes, summary.models, summary.pool_digest
