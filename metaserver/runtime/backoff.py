"""How long to wait after a failure."""

from __future__ import annotations

import random
from dataclasses import dataclass

from metaserver.runtime.clock import monotonic


@dataclass(slots=True)
class Backoff:
    """The wait doubles from `first` to `longest` seconds. Jitter takes off up to half, to spread retries."""

    first: float = 10
    longest: float = 900
    failures: int = 0  # in a row
    until: float = 0  # on the monotonic clock

    @property
    def remaining(self) -> float:
        return max(0, self.until - monotonic())

    @property
    def is_waiting(self) -> bool:
        return self.remaining > 0

    def failed(self, wait: float | None = None) -> None:
        """`wait` replaces the usual one. Calls that fail together count once, and shorten no wait."""
        self.failures += not self.is_waiting or not self.failures
        if wait is None:
            wait = min(self.longest, self.first * 2 ** min(self.failures - 1, 32)) * random.uniform(0.5, 1)
        self.until = max(self.until, monotonic() + wait)

    def reset(self) -> None:
        self.failures, self.until = 0, 0
