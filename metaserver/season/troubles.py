"""The plugins that have failed on a target. Each rests a while before it is tried again."""

from __future__ import annotations

import logging
import time
from collections.abc import Hashable

from metaserver.errors import PluginFailed

log = logging.getLogger(__name__)
REST_SECONDS = 300


class Troubles:
    def __init__(self, target_id: str) -> None:
        self.target_id = target_id
        self._failures: dict[Hashable, tuple[PluginFailed, float]] = {}

    def note(self, work: Hashable, failure: PluginFailed) -> None:
        if work not in self._failures:
            log.warning("%s: %s", self.target_id, failure)
        self._failures[work] = PluginFailed(failure.plugin, failure.reason), time.monotonic()

    def clear(self, work: Hashable) -> None:
        if earlier := self._failures.pop(work, None):
            log.info("%s: plugin %s works again", self.target_id, earlier[0].plugin)

    def check(self, work: Hashable) -> None:
        """Raise this work's failure again while it rests."""
        if work in self._failures:
            failure, when = self._failures[work]
            if time.monotonic() - when < REST_SECONDS:
                raise PluginFailed(failure.plugin, failure.reason)

    def reasons(self) -> dict[str, str]:
        """Plugin name -> what went wrong."""
        return {failure.plugin: failure.reason for failure, _ in self._failures.values()}
