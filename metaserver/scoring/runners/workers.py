"""Runs plugin code in supervised processes, so that a crash or a hang costs the plugin and not the daemon."""

from __future__ import annotations

import threading
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from metaserver.config.scoring import ScoringConfig
from metaserver.errors import PluginFailed
from metaserver.registry import BUILT_IN
from metaserver.scoring.runners import Priority, Result, Task, all_cores
from metaserver.scoring.runners.process import Worker, allowance

ADDED_PLUGIN_WORKERS = 2


class Workers:
    """Each added plugin has its own queue at each priority, so a hang holds up no one else.

    Only plugins of one provider ever share a process.
    """

    def __init__(self, config: ScoringConfig) -> None:
        self.config = config
        self.width = config.threads or all_cores()
        self._queues: dict[tuple[str, Priority], ThreadPoolExecutor] = {}
        self._idle: dict[Worker, tuple[str, Priority]] = {}
        self._busy: set[Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, task: Task[Result]) -> Future[Result]:
        key = (BUILT_IN if task.provider == BUILT_IN else f"{task.provider}/{task.plugin}"), task.priority
        with self._lock:
            if self._closed:
                raise CancelledError
            if key not in self._queues:
                self._queues[key] = ThreadPoolExecutor(self._size(task), f"{task.priority} worker")
            return self._queues[key].submit(self._run, task)

    def retire_idle(self, seconds: float) -> None:
        """Free the memory of workers that no one is waiting on. Those that keep pages quick stay."""
        with self._lock:
            for worker, (provider, priority) in list(self._idle.items()):
                if (
                    provider != BUILT_IN or priority == "bulk"
                ) and time.monotonic() - worker.last_used > seconds:
                    del self._idle[worker]
                    worker.stop()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for queue in self._queues.values():
                queue.shutdown(wait=False, cancel_futures=True)
            for worker in [*self._idle, *self._busy]:
                worker.stop()

    def _size(self, task: Task[Result]) -> int:
        if task.priority == "bulk":
            return self.width
        # Built-ins answer at once, so a second worker would only add its start-up time.
        return 1 if task.provider == BUILT_IN else ADDED_PLUGIN_WORKERS

    def _run(self, task: Task[Result]) -> Result:
        worker = self._take_worker((task.provider, task.priority))
        try:
            return worker.run(task, *allowance(self.config, task.provider))
        except PluginFailed:
            if self._closed:
                raise CancelledError from None
            raise
        finally:
            with self._lock:
                self._busy.remove(worker)
                self._idle[worker] = task.provider, task.priority

    def _take_worker(self, key: tuple[str, Priority]) -> Worker:
        with self._lock:
            if self._closed:
                raise CancelledError
            self._idle = {worker: its_key for worker, its_key in self._idle.items() if worker.is_alive}
            worker = next((worker for worker in reversed(self._idle) if self._idle[worker] == key), None)
            worker = worker or Worker(key[1])
            self._idle.pop(worker, None)
            self._busy.add(worker)
            return worker
