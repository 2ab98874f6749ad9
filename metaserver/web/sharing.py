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
class Outcome(Generic[Value]):
    """Neither field is set until the work has ended for the first time."""

    value: Value | None = None
    trouble: str | None = None


@dataclass(frozen=True)
class Patience:
    """Seconds to wait from the start of the work, by what there is to show in its place."""

    with_nothing: float
    with_older: float


@dataclass
class _Work:
    basis: Any  # what it was worked out from
    task: asyncio.Task[Any]
    started: float


class Shared:
    def __init__(self, on_late_result: Callable[[], None] = lambda: None) -> None:
        self._on_late_result = on_late_result
        self._work: dict[Hashable, _Work] = {}
        self._outcomes: dict[Hashable, Outcome[Any]] = {}
        self._missed: set[Hashable] = set()

    async def result(
        self,
        key: Hashable,
        basis: Any,
        compute: Callable[[], Awaitable[Value]],
        will_do: Callable[[Any], bool] = lambda earlier_basis: False,
    ) -> Value:
        """Wait for the work on this basis, or on an earlier one that `will_do`. A failure isn't kept."""
        work = self._recall(key)
        if work is None or not (work.basis == basis or will_do(work.basis)):
            work = self._start(key, basis, compute)
        return await asyncio.shield(work.task)

    async def latest(
        self,
        key: Hashable,
        basis: Any,
        compute: Callable[[], Awaitable[Value]],
        patience: Patience,
    ) -> Outcome[Value]:
        """The newest outcome there is, once the work has had its time.

        Work never overlaps with itself. If it is late, `on_late_result` is called when it ends.
        """

        async def keep_outcome() -> None:
            outcome = await _outcome_of(compute)
            if key in self._work:
                self._outcomes[key] = outcome
            if key in self._missed:
                self._missed.remove(key)
                self._on_late_result()

        seconds = patience.with_older if key in self._outcomes else patience.with_nothing
        for _ in ("the work under way", "its successor"):
            work = self._recall(key)
            if work is None or (work.task.done() and work.basis != basis):
                work = self._start(key, basis, keep_outcome)
            if not work.task.done() and (left := work.started + seconds - time.monotonic()) > 0:
                await asyncio.wait([work.task], timeout=left)
            if not work.task.done():
                self._missed.add(key)
                break
            if work.basis == basis:
                break
        return self._outcomes.get(key, Outcome())

    def _recall(self, key: Hashable) -> _Work | None:
        if work := self._work.pop(key, None):
            self._work[key] = work
        return work

    def _start(self, key: Hashable, basis: Any, compute: Callable[[], Awaitable[Any]]) -> _Work:
        work = self._work[key] = _Work(basis, asyncio.ensure_future(compute()), time.monotonic())
        work.task.add_done_callback(lambda _: self._forget_if_failed(key, work))
        for stale in list(self._work)[:-MOST_KEPT]:
            del self._work[stale]
            self._outcomes.pop(stale, None)
        return work

    def _forget_if_failed(self, key: Hashable, work: _Work) -> None:
        if (work.task.cancelled() or work.task.exception()) and self._work.get(key) is work:
            del self._work[key]


async def _outcome_of(compute: Callable[[], Awaitable[Value]]) -> Outcome[Value]:
    try:
        return Outcome(await compute())
    except MetaserverError as error:
        return Outcome(trouble=str(error))
    except Exception as error:
        log.exception("Part of a page failed")
        return Outcome(trouble=describe(error))
