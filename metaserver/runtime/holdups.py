"""Work that is held up. Any part reports its own; `status`, the pages and the alerts read them here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime

from metaserver.runtime.clock import monotonic, now
from metaserver.runtime.reasons import one_line

OVERDUE_SECONDS = 60


@dataclass(frozen=True)
class Holdup:
    what: str  # it completes "... is held up", and identifies the hold-up
    why: str  # it may name hosts and paths, so it is for the operator only
    since: datetime
    target: str | None = None


class Holdups:
    def __init__(self) -> None:
        self._current: dict[str, tuple[Holdup, float]] = {}  # with its start on the monotonic clock

    def report(self, what: str, why: BaseException | str, target: str | None = None) -> None:
        """A repeated report brings the reason up to date, and keeps the start."""
        holdup, start = self._current.get(what) or (Holdup(what, "", now(), target), monotonic())
        self._current[what] = replace(holdup, why=one_line(why)), start

    def clear(self, what: str) -> None:
        self._current.pop(what, None)

    def clear_target(self, target: str) -> None:
        self._current = {what: each for what, each in self._current.items() if each[0].target != target}

    def overdue(self) -> list[Holdup]:
        """Those that have lasted for over a minute, oldest first."""
        latest_start = monotonic() - OVERDUE_SECONDS
        return [holdup for holdup, start in list(self._current.values()) if start < latest_start]
