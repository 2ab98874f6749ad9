"""One supervised process: it runs a call at a time, within a deadline and an allowance of memory."""

from __future__ import annotations

import copyreg
import io
import multiprocessing
import os
import pickle
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from metaserver.config.scoring import ScoringConfig
from metaserver.errors import MetaserverError, PluginFailed, describe
from metaserver.registry import BUILT_IN, Registry
from metaserver.runtime.orphans import kill_when_closed
from metaserver.scoring.runners import Priority, Result, Task

START_TIMEOUT = 300.0  # for Python and our own imports, which don't count against a plugin
BUILT_IN_TIMEOUT = 1800.0  # their first call may have to compile a kernel on a busy machine
BUILT_IN_MEMORY_MB = 4096
CHECK_INTERVAL = 0.05
BULK_NICENESS = 10
LARGEST_INLINE_ARRAY = 1 << 20  # bytes
COPIES_OF_INPUT = 6  # a call may hold this many, besides its allowance of memory


class PluginHung(PluginFailed):
    """Unlike other failures, it is slow to look into: every trial may take as long again."""


def allowance(config: ScoringConfig, provider: str) -> tuple[float, int]:
    """Seconds and bytes for one call. Reining in an added plugin must not starve the built-ins."""
    if provider == BUILT_IN:
        return BUILT_IN_TIMEOUT, max(config.plugin_memory_mb, BUILT_IN_MEMORY_MB) << 20
    return config.plugin_timeout, config.plugin_memory_mb << 20


class Worker:
    def __init__(self, priority: Priority) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, priority), daemon=True)
        self._process.start()
        theirs.close()
        assert self._process.pid
        self._pid = self._process.pid
        self._stopping = threading.Lock()
        self.is_stopped = False
        self.last_used = time.monotonic()

    @property
    def is_alive(self) -> bool:
        return not self.is_stopped and self._process.is_alive()

    def run(self, task: Task[Result], timeout: float, memory: int) -> Result:
        message, arrays = _pickled(task)
        memory += COPIES_OF_INPUT * (len(message) + sum(map(len, arrays)))
        try:
            self._connection.send((message, list(map(len, arrays))))
            for array in arrays:
                self._connection.send_bytes(array)
            self._reply(task.plugin, START_TIMEOUT, memory)
            result, problem = self._reply(task.plugin, timeout, memory)
        except (EOFError, OSError, psutil.Error) as error:
            self.stop()
            raise PluginFailed(task.plugin, _cause_of_death(self._process.exitcode)) from error
        self.last_used = time.monotonic()
        if problem:
            raise problem if isinstance(problem, MetaserverError) else PluginFailed(task.plugin, problem)
        return result

    def stop(self) -> None:
        """Kill it, with any program that a plugin has started."""
        with self._stopping:
            if not self.is_stopped:
                self.is_stopped = True
                with suppress(OSError):
                    os.killpg(self._pid, signal.SIGKILL)
                self._process.kill()
                self._process.join(1)

    def _reply(self, plugin: str, timeout: float, memory: int) -> Any:
        deadline = time.monotonic() + timeout
        while not self._connection.poll(CHECK_INTERVAL):
            if time.monotonic() > deadline:
                self.stop()
                raise PluginHung(plugin, f"it gave no answer within {timeout:g} seconds")
            if psutil.Process(self._pid).memory_info().rss > memory:
                self.stop()
                raise PluginFailed(plugin, f"it took more than {memory >> 20} MB of memory")
        return self._connection.recv()


def _pickled(task: Task[Any]) -> tuple[bytes, list[memoryview]]:
    """With a registry that imports no one else's plugins, so that they can't spoil this process.

    Large arrays are sent apart, since copying them would hold the GIL.
    """
    message, arrays = io.BytesIO(), []

    def is_inline(buffer: pickle.PickleBuffer) -> bool:
        if is_large := (raw := buffer.raw()).nbytes > LARGEST_INLINE_ARRAY:
            arrays.append(raw)
        return not is_large

    pickler = pickle.Pickler(message, pickle.HIGHEST_PROTOCOL, buffer_callback=is_inline)
    pickler.dispatch_table = copyreg.dispatch_table | {
        Registry: lambda registry: registry.confined_to(task.provider).__reduce__()
    }
    pickler.dump(task.call)
    return message.getvalue(), arrays


def _cause_of_death(exit_code: int | None) -> str:
    cause = signal.strsignal(-exit_code) if exit_code and exit_code < 0 else f"exit code {exit_code}"
    return f"its process died ({cause})"


def _serve(connection: Connection, priority: Priority) -> None:
    os.setpgid(0, 0)  # a group to be killed as one, which Ctrl-C does not reach
    _die_with_parent()
    with suppress(OSError):  # if the machine runs out of memory, Linux picks this process and not the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    if priority == "bulk":
        os.nice(BULK_NICENESS)
    with suppress(EOFError, OSError):
        while True:
            connection.send(_outcome(connection))


def _outcome(connection: Connection) -> tuple[Any, MetaserverError | str | None]:
    message, sizes = connection.recv()
    arrays = list(map(bytearray, sizes))
    for array in arrays:
        connection.recv_bytes_into(array)
    call = pickle.loads(message, buffers=arrays)
    connection.send("started")
    try:
        return call(), None
    except MetaserverError as error:
        return None, error
    except Exception as error:  # it may not survive pickling
        return None, describe(error)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    kill_when_closed(parent.sentinel, -os.getpid())

    def watch() -> None:
        parent.join()
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
