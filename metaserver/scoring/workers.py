"""Runs plugin code in supervised processes, so that a crash or a hang costs the plugin and not the daemon."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from metaserver.config.scoring import ScoringConfig
from metaserver.errors import MetaserverError, PluginFailed
from metaserver.registry import BUILT_IN, describe
from metaserver.scoring.runners import Lane, Result, Task, all_cores

BUILT_IN_TIMEOUT = 1800.0  # their first call may have to compile a kernel on a busy machine
CHECK_INTERVAL = 0.05
BULK_NICENESS = 10
COPIES_OF_INPUT = 6  # a call may hold this many, besides its allowance of memory


class Worker:
    """One process, one call at a time."""

    def __init__(self, lane: Lane) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, lane), daemon=True)
        self._process.start()
        theirs.close()
        self.last_used = time.monotonic()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def run(self, task: Task[Result], timeout: float, memory: int) -> Result:
        message = pickle.dumps(task.call, pickle.HIGHEST_PROTOCOL)
        try:
            self._connection.send_bytes(message)
            self._await_reply(task.plugin, timeout, memory + COPIES_OF_INPUT * len(message))
            succeeded, outcome = self._connection.recv()
        except (EOFError, OSError, psutil.Error) as error:
            self.stop()
            raise PluginFailed(
                task.plugin, f"its process died (exit code {self._process.exitcode})"
            ) from error
        self.last_used = time.monotonic()
        if not succeeded:
            raise outcome
        return outcome

    def stop(self) -> None:
        self._process.kill()
        self._process.join(1)

    def _await_reply(self, plugin: str, timeout: float, memory: int) -> None:
        deadline = time.monotonic() + timeout
        while not self._connection.poll(CHECK_INTERVAL):
            if time.monotonic() > deadline:
                reason = f"it gave no answer within {timeout:g} seconds"
            elif psutil.Process(self._process.pid).memory_info().rss > memory:
                reason = f"it took more than {memory >> 20} MB of memory"
            else:
                continue
            self.stop()
            raise PluginFailed(plugin, reason)


class Workers:
    """Each provider of plugins has its own workers in each lane, so a hang holds up no one else."""

    def __init__(self, config: ScoringConfig) -> None:
        self.config = config
        self.width = config.threads or all_cores()
        self._queues: dict[tuple[str, Lane], ThreadPoolExecutor] = {}
        self._idle: dict[Worker, tuple[str, Lane]] = {}
        self._busy: set[Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, task: Task[Result]) -> Future[Result]:
        key = task.provider, task.lane
        with self._lock:
            if self._closed:
                raise CancelledError
            if key not in self._queues:
                self._queues[key] = ThreadPoolExecutor(self._size(*key), f"{task.lane} worker")
            return self._queues[key].submit(self._run, task)

    def retire_idle(self, seconds: float) -> None:
        """Free the memory of workers that no one is waiting on. Those that keep pages quick stay."""
        with self._lock:
            for worker, (provider, lane) in list(self._idle.items()):
                if (provider != BUILT_IN or lane == "bulk") and time.monotonic() - worker.last_used > seconds:
                    del self._idle[worker]
                    worker.stop()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for queue in self._queues.values():
                queue.shutdown(wait=False, cancel_futures=True)
            for worker in [*self._idle, *self._busy]:
                worker.stop()

    def _size(self, provider: str, lane: Lane) -> int:
        if lane == "bulk":
            return self.width
        # Built-ins answer at once, so a second worker would only add its start-up time.
        return 1 if provider == BUILT_IN else 4

    def _run(self, task: Task[Result]) -> Result:
        worker = self._hire((task.provider, task.lane))
        timeout = BUILT_IN_TIMEOUT if task.provider == BUILT_IN else self.config.plugin_timeout
        try:
            return worker.run(task, timeout, self.config.plugin_memory_mb << 20)
        except PluginFailed:
            if self._closed:
                raise CancelledError from None
            raise
        finally:
            with self._lock:
                self._busy.remove(worker)
                self._idle[worker] = task.provider, task.lane

    def _hire(self, key: tuple[str, Lane]) -> Worker:
        with self._lock:
            if self._closed:
                raise CancelledError
            self._idle = {worker: its_key for worker, its_key in self._idle.items() if worker.is_alive}
            worker = next((worker for worker in reversed(self._idle) if self._idle[worker] == key), None)
            worker = worker or Worker(key[1])
            self._idle.pop(worker, None)
            self._busy.add(worker)
            return worker


def _serve(connection: Connection, lane: Lane) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the daemon, which then stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if lane == "bulk":
        os.nice(BULK_NICENESS)
    with suppress(EOFError, OSError):
        while True:
            connection.send(_outcome(connection))


def _outcome(connection: Connection) -> tuple[bool, Any]:
    call = connection.recv()
    try:
        return True, call()
    except MetaserverError as error:
        return False, error
    except Exception as error:  # it may not survive pickling
        return False, RuntimeError(describe(error))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)
