"""The plugins that have failed on a target. Each is tried again after a wait."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from metaserver.errors import PluginFailed
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.clock import monotonic
from metaserver.runtime.lru import LruDict

log = logging.getLogger(__name__)
# The wait follows the time that was lost: a plugin that raises is tried at once, and one that hangs seldom.
WAIT_PER_SECOND_LOST = 5
LONGEST_WAIT = 300
MOST_KEPT = 100


@dataclass(frozen=True)
class Failure:
    plugin: str
    reason: str
    backoff: Backoff


class PluginFailures:
    def __init__(self, target_id: str, on_change: Callable[[], None]) -> None:
        self.target_id, self._on_change = target_id, on_change
        self._failures: LruDict[Hashable, Failure] = LruDict(MOST_KEPT)

    @contextmanager
    def attempt(self, work: Hashable) -> Iterator[None]:
        """Remember how the work inside ends. During the wait, its last failure is raised instead."""
        started = monotonic()
        if work in self._failures and self._failures[work].backoff.is_waiting:
            self.check(work)
        try:
            yield
        except PluginFailed as failure:
            wait = min(WAIT_PER_SECOND_LOST * (monotonic() - started), LONGEST_WAIT)
            self.note(work, failure, wait)
            raise
        self.clear(work)

    def note(self, work: Hashable, failure: PluginFailed, wait: float = 0) -> None:
        is_news = failure.plugin not in self.reasons()
        known = Failure(failure.plugin, failure.reason, Backoff())
        known.backoff.failed(wait)
        self._failures[work] = known
        if is_news:
            log.warning("%s: %s", self.target_id, failure)
            self._on_change()

    def clear(self, work: Hashable) -> None:
        if earlier := self._failures.pop(work, None):
            log.info("%s: plugin %s works again", self.target_id, earlier.plugin)
            self._on_change()

    def check(self, work: Hashable) -> None:
        """Raise this work's failure again, unless it has succeeded since."""
        if known := self._failures.get(work):
            raise PluginFailed(known.plugin, known.reason)

    def reasons(self) -> dict[str, str]:
        """Plugin name -> what went wrong."""
        return {known.plugin: known.reason for known in self._failures.values()}
