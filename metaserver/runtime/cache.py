"""Results that all viewers share, so that two hundred of them cost about the same as one."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from metaserver.errors import MetaserverError, describe

log = logging.getLogger(__name__)
Value = TypeVar("Value")
MOST_KEPT = 128


@dataclass(frozen=True)
class Latest(Generic[Value]):
    """Neither field is set until the work has ended for the first time."""

    value: Value | None = None
    error: str | None = None


@dataclass(frozen=True)
class Timeouts:
    """Seconds to wait from the start of the work, by what there is to show in its place."""

    without_previous: float
    with_previous: float


@dataclass
class _Work:
    revision: Any  # what it was worked out from
    task: asyncio.Task[Any]
    started: float


class ResultCache:
    def __init__(self, on_late_result: Callable[[], None] = lambda: None) -> None:
        self._on_late_result = on_late_result
        self._work: dict[Hashable, _Work] = {}
        self._latest: dict[Hashable, Latest[Any]] = {}
        self._missed: set[Hashable] = set()

    async def result(
        self,
        key: Hashable,
        revision: Any,
        compute: Callable[[], Awaitable[Value]],
        accepts: Callable[[Any], bool] = lambda earlier: False,
    ) -> Value:
        """Wait for the work on this revision, or on an earlier one that `accepts`. A failure isn't kept."""
        work = self._recall(key)
        if work is None or not (work.revision == revision or accepts(work.revision)):
            work = self._start(key, revision, compute)
        return await asyncio.shield(work.task)

    async def latest(
        self,
        key: Hashable,
        revision: Any,
        compute: Callable[[], Awaitable[Value]],
        timeouts: Timeouts,
    ) -> Latest[Value]:
        """The newest result there is, once the work has had its time.

        Work never overlaps with itself. If it is late, `on_late_result` is called when it ends.
        """

        async def keep_result() -> None:
            latest = await _value_or_error(compute)
            if key in self._work:
                self._latest[key] = latest
            if key in self._missed:
                self._missed.remove(key)
                self._on_late_result()

        seconds = timeouts.with_previous if key in self._latest else timeouts.without_previous
        for _ in ("the work under way", "its successor"):
            work = self._recall(key)
            if work is None or (work.task.done() and work.revision != revision):
                work = self._start(key, revision, keep_result)
            if not work.task.done() and (left := work.started + seconds - time.monotonic()) > 0:
                await asyncio.wait([work.task], timeout=left)
            if not work.task.done():
                self._missed.add(key)
                break
            if work.revision == revision:
                break
        return self._latest.get(key, Latest())

    def _recall(self, key: Hashable) -> _Work | None:
        if work := self._work.pop(key, None):
            self._work[key] = work
        return work

    def _start(self, key: Hashable, revision: Any, compute: Callable[[], Awaitable[Any]]) -> _Work:
        work = self._work[key] = _Work(revision, asyncio.ensure_future(compute()), time.monotonic())
        work.task.add_done_callback(lambda _: self._forget_if_failed(key, work))
        for stale in list(self._work)[:-MOST_KEPT]:
            del self._work[stale]
            self._latest.pop(stale, None)
        return work

    def _forget_if_failed(self, key: Hashable, work: _Work) -> None:
        if (work.task.cancelled() or work.task.exception()) and self._work.get(key) is work:
            del self._work[key]


async def _value_or_error(compute: Callable[[], Awaitable[Value]]) -> Latest[Value]:
    try:
        return Latest(await compute())
    except MetaserverError as error:
        return Latest(error=str(error))
    except Exception as error:
        log.exception("Part of a page failed")
        return Latest(error=describe(error))
