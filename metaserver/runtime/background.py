"""Work that goes on beside the event loop."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from concurrent.futures import Future
from functools import wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

log = logging.getLogger(__name__)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
MOST_IDLE_THREADS = 16

_idle: list[SimpleQueue[Callable[[], None]]] = []  # each waiting thread's queue


async def in_own_thread(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Like `asyncio.to_thread`, for calls that may wait long: they use up no pool and delay no shutdown."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    # Starting a thread holds up the event loop until that thread has had a turn, so idle ones are kept.
    try:
        calls = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=[calls := SimpleQueue()], daemon=True).start()
    calls.put(run)
    return await asyncio.wrap_future(future)


def _serve(calls: SimpleQueue[Callable[[], None]]) -> None:
    calls.get()()
    while len(_idle) < MOST_IDLE_THREADS:
        _idle.append(calls)
        calls.get()()


def uninterrupted(
    method: Callable[Arguments, Awaitable[Result]],
) -> Callable[Arguments, Coroutine[Any, Any, Result]]:
    """Let it finish even if its caller gives up, since the thread that writes for it will."""

    @wraps(method)
    async def shielded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        task = asyncio.ensure_future(method(*args, **kwargs))
        # Reading a failure keeps asyncio from logging it when no one is left to await it.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)

    return shielded


class CoalescingTasks:
    """Jobs that never overlap with themselves. Requests during a run merge into one more run."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[None]] = {}
        self._requested: dict[Hashable, Callable[[], Awaitable[object]]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def request(self, key: Hashable, job: Callable[[], Awaitable[object]]) -> None:
        self._requested[key] = job
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._repeat(key))

    async def finished(self) -> None:
        while self._running:
            await asyncio.wait(self._running.values())

    def cancel(self) -> None:
        self._requested.clear()
        for task in self._running.values():
            task.cancel()

    async def _repeat(self, key: Hashable) -> None:
        try:
            while job := self._requested.pop(key, None):
                try:
                    await job()
                except Exception:
                    log.exception("A background job failed")
        finally:
            del self._running[key]
