"""Processes for a command's own work in Python. Unlike `multiprocessing`, loky needs no guard in a script."""

from __future__ import annotations

import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from typing import Any

from metaserver.errors import InputError
from metaserver.scoring.runners import Result, Task


class ProcessPool:
    """Each process has its own executor, so that its death costs one task. It works again after `close`."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._threads: ThreadPoolExecutor | None = None
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._started: list[Any] = []

    def submit(self, task: Task[Result]) -> Future[Result]:
        self._threads = self._threads or ThreadPoolExecutor(self.width, "process")
        return self._threads.submit(self._run, task)

    def in_order(self, calls: Iterable[Callable[[], Result]], activity: str) -> Iterator[Result]:
        """Their results. Only a few calls exist at a time, which bounds memory."""
        running: deque[Future[Result]] = deque()
        for call in calls:
            running.append(self.submit(Task(call, activity)))
            if len(running) > 2 * self.width:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        while self._started:
            self._started.pop().shutdown(kill_workers=True)
        self._threads, self._idle = None, queue.SimpleQueue()

    def _run(self, task: Task[Result]) -> Result:
        from loky import ProcessPoolExecutor

        idle = self._idle
        try:
            process = idle.get_nowait()
        except queue.Empty:
            self._started.append(process := ProcessPoolExecutor(1, env={"OPENBLAS_NUM_THREADS": "1"}))
        finished = process.submit(task.call)
        if isinstance(error := finished.exception(), BrokenExecutor):
            raise InputError(f"its process died while {task.plugin}") from error
        idle.put(process)
        return finished.result()
