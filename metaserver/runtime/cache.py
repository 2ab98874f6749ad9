"""Results that all callers share, so that two hundred of them cost about the same as one."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from metaserver.errors import MetaserverError, describe
from metaserver.runtime.lru import LruDict

log = logging.getLogger(__name__)
Value = TypeVar("Value")


@dataclass(frozen=True)
class Latest(Generic[Value]):
    """Neither field is set until the work has ended for the first time."""

    value: Value | None = None
    error: str | None = None


@dataclass(frozen=True)
class Timeouts:
    """Seconds to wait from the start of the work, by whether there is a previous result to show."""

    without_previous: float
    with_previous: float


@dataclass
class _Run:
    revision: Any  # of what it is computed from
    task: asyncio.Task[Any]
    started: float
    previous: Latest[Any] | None = None
    is_late: bool = False
    successor: tuple[Any, Callable[[], Awaitable[Any]]] | None = None  # the newest revision that waits


class ResultCache:
    """One run for each key and revision. A run goes on when its callers give up, and a failure isn't kept."""

    def __init__(self, size: int = 128, on_late_result: Callable[[], None] = lambda: None) -> None:
        self._on_late_result = on_late_result
        self._runs: LruDict[Hashable, _Run] = LruDict(size)

    async def result(
        self,
        key: Hashable,
        revision: Any,
        compute: Callable[[], Awaitable[Value]],
        accepts: Callable[[Any], bool] = lambda cached_revision: False,
    ) -> Value:
        """The result for this revision, or for another that the caller `accepts`."""
        run = self._runs.recall(key)
        if run is None or not (run.revision == revision or accepts(run.revision)):
            run = self._start(key, revision, compute)
        return await asyncio.shield(run.task)

    async def at_least(self, key: Hashable, revision: Any, compute: Callable[[], Awaitable[Value]]) -> Value:
        """The result for this revision or a greater one.

        Runs never overlap, and only the newest waiting revision gets one, so slow work builds no backlog.
        """
        while (run := self._runs.get(key)) and run.revision < revision and not run.task.done():
            if run.successor is None or run.successor[0] < revision:
                run.successor = revision, compute
            await asyncio.wait([run.task])
            revision, compute = run.successor
        return await self.result(key, revision, compute, lambda cached: cached > revision)

    async def latest(
        self, key: Hashable, revision: Any, compute: Callable[[], Awaitable[Value]], timeouts: Timeouts
    ) -> Latest[Value]:
        """The newest result there is, once the work has had its time. An error is a result too.

        Runs never overlap. If one is late, `on_late_result` is called when it ends.
        """
        run = self._runs.recall(key)
        has_previous = run is not None and (run.task.done() or run.previous is not None)
        seconds = timeouts.with_previous if has_previous else timeouts.without_previous
        for _ in ("the run under way", "its successor"):
            run = self._runs.get(key)
            if run is None or (run.task.done() and run.revision != revision):
                previous = run.task.result() if run else None
                run = self._start(key, revision, lambda: _value_or_error(compute))
                run.previous = previous
            if not run.task.done() and (left := run.started + seconds - time.monotonic()) > 0:
                await asyncio.wait([run.task], timeout=left)
            if not run.task.done():
                run.is_late = True
                return run.previous or Latest()
            if run.revision == revision:
                break
        assert run
        return run.task.result()

    def _start(self, key: Hashable, revision: Any, compute: Callable[[], Awaitable[Any]]) -> _Run:
        run = self._runs[key] = _Run(revision, asyncio.ensure_future(compute()), time.monotonic())
        run.task.add_done_callback(lambda _: self._finish(key, run))
        return run

    def _finish(self, key: Hashable, run: _Run) -> None:
        run.previous = None
        if (run.task.cancelled() or run.task.exception()) and self._runs.get(key) is run:
            del self._runs[key]
        if run.is_late:
            self._on_late_result()


async def _value_or_error(compute: Callable[[], Awaitable[Value]]) -> Latest[Value]:
    try:
        return Latest(await compute())
    except MetaserverError as error:
        return Latest(error=str(error))
    except Exception as error:
        log.exception("Part of a page failed")
        return Latest(error=describe(error))
