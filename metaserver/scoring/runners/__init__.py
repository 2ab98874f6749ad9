"""Where plugin code runs: `Threads` for commands, `workers` for the daemon, `dask_cluster` for many hosts."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, Literal, Protocol, TypeVar

from metaserver.hookspecs import Need, Target
from metaserver.registry import BUILT_IN

Result = TypeVar("Result")
Label = TypeVar("Label")

# Separate queues, so that a ranking never waits for pairs, nor a small target for a large one.
Priority = Literal["instant", "quick", "bulk"]
QUICK_WORK = 8_000_000  # pairs times residues: about half a second of superposition search
PAE_CELLS_AT_ONCE = 12_000_000  # while a score file is read, a cell takes about 20 bytes


def priority_for(pairs: int, residues: int) -> Priority:
    return "quick" if pairs * residues <= QUICK_WORK else "bulk"


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Task(Generic[Result]):
    """A pure call that can be pickled, such as a `partial` of a module's function."""

    call: Callable[[], Result]
    plugin: str  # whose failure it is if it hangs or crashes
    provider: str = BUILT_IN
    priority: Priority = "quick"
    is_block: bool = False  # much work on little data, and so worth sending to another machine
    holds_gil: bool = False  # so that running several in threads would only slow them all


class Runner(Protocol):
    width: int  # how many tasks it runs at once

    def submit(self, task: Task[Result]) -> Future[Result]: ...

    def close(self) -> None: ...


class Threads:
    """Runs tasks in this process. The kernels release the GIL, so threads use all cores."""

    def __init__(self, threads: int | None = None) -> None:
        self.width = threads or all_cores()
        self._executor = ThreadPoolExecutor(self.width, "scoring")

    def submit(self, task: Task[Result]) -> Future[Result]:
        return Inline().submit(task) if task.holds_gil else self._executor.submit(task.call)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class Inline:
    """Runs each task at once, in the caller's thread: for a process that is itself one of several."""

    width = 1

    def submit(self, task: Task[Result]) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(task.call())
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        pass


def tasks_at_once(runner: Runner, target: Target, needs: Collection[Need]) -> int:
    """Enough to keep the runner busy, unless that would hold many large PAE matrices."""
    most = max(1, PAE_CELLS_AT_ONCE // target.length**2) if "pae" in needs else runner.width + 1
    return min(most, runner.width + 1)


def side_by_side(runner: Runner, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Jobs that each give the runner tasks. While one waits for its last task, the others keep it busy."""
    if runner.width == 1 or len(jobs) < 2:
        return [job() for job in jobs]
    threads = ThreadPoolExecutor(len(jobs), "job")
    try:
        return [started.result() for started in list(map(threads.submit, jobs))]
    finally:
        threads.shutdown(wait=False)  # an interruption must not wait for them


def run_all(
    runner: Runner, tasks: Iterable[tuple[Label, Task[Any]]], at_once: int | None = None
) -> Iterator[tuple[Label, Future[Any]]]:
    """Yield tasks as they finish. Few exist at a time, which bounds memory and shares the runner."""
    waiting = iter(tasks)
    running: dict[Future[Any], Label] = {}
    try:
        while True:
            for label, task in islice(waiting, max(0, (at_once or runner.width + 1) - len(running))):
                running[runner.submit(task)] = label
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()
